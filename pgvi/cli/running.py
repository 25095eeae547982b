"""What every command and experiment shares: one-line errors and a cache of compiled code."""

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

import platformdirs
from absl import app, flags

from pgvi.errors import DivergenceError, InputError

SPREAD_HELP = "split training over all devices that JAX sees"


def run(main: Callable[[], object], program: str = "pgvi") -> None:
    """Call `main`. A user's mistake, a diverged run or Ctrl-C exits non-zero with one line."""
    use_compilation_cache()
    try:
        main()
    except (flags.Error, app.UsageError) as error:
        _fail(program, str(error), 2)
    except (InputError, DivergenceError) as error:
        _fail(program, str(error), 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush fails
        sys.exit(141)
    except OSError as error:
        named = error.filename is not None and error.strerror
        _fail(program, f"{error.filename}: {error.strerror}" if named else str(error), 1)
    except MemoryError:
        _fail(program, "out of memory", 1)
    except KeyboardInterrupt:
        _fail(program, "interrupted", 130)


def run_with_flags(main: Callable[[], object], program: str) -> None:
    """Parse the absl flags that the program defines, `--help` included, then `run(main)`."""

    def parse(argv: Sequence[str]) -> list[str]:
        rest = flags.FLAGS(argv)
        if rest[1:]:
            raise app.UsageError(f"unexpected argument {rest[1]!r}: write flags as --name=value")
        return rest

    def start(_: Sequence[str]) -> None:
        with spread_if(flags.FLAGS.spread):
            main()

    if "spread" not in flags.FLAGS:
        flags.DEFINE_bool("spread", False, SPREAD_HELP, module_name=sys.argv[0])

    run(lambda: app.run(start, flags_parser=parse), program)


def spread_if(wanted: bool) -> contextlib.AbstractContextManager[None]:
    if not wanted:
        return contextlib.nullcontext()
    from pgvi.devices import spread

    return spread()


def use_compilation_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless the user has set up their own."""
    folder = platformdirs.user_cache_path("pgvi") / "compiled"
    jax = sys.modules.get("jax")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or (jax and jax.config.jax_compilation_cache_dir):
        return
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # JAX runs what it finds there
    except OSError:
        return
    settings = {
        "jax_compilation_cache_dir": str(folder),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }
    for name, value in settings.items():
        if name.upper() in os.environ:
            continue
        if jax:
            jax.config.update(name, value)
        else:
            os.environ[name.upper()] = str(value)


def _fail(program: str, message: str, status: int) -> NoReturn:
    print(f"{program}: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(status)
