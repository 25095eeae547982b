from pgvi.cli.main import main

main()
