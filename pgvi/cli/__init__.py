"""The `pgvi` command."""
