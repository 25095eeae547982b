"""What every command and experiment shares: one-line errors and a cache of compiled code."""

import contextlib
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

import platformdirs
from absl import app, flags, logging

from pgvi.cli import cluster
from pgvi.errors import DivergenceError, InputError


def run(main: Callable[[], object], program: str = "pgvi") -> None:
    """Call `main`. A user's mistake, a diverged run or Ctrl-C exits non-zero with one line."""
    use_compilation_cache()
    gc.set_threshold(100_000)  # importing, reading and tracing make many objects and few cycles
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot spell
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
    except RuntimeError as error:
        if not str(error).startswith("RESOURCE_EXHAUSTED"):  # JAX's word for it
            raise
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
        with cluster.joined_if(flags.FLAGS.spread), cluster.spread_if(flags.FLAGS.spread):
            main()

    if "spread" not in flags.FLAGS:
        flags.DEFINE_bool("spread", False, cluster.SPREAD_HELP, module_name=sys.argv[0])
    flags.FLAGS.set_default("verbosity", logging.WARNING)  # or JAX and matplotlib chatter

    run(lambda: app.run(start, flags_parser=parse), program)


def use_compilation_cache() -> None:
    """Keep every compiled program: in the user's cache folder, unless they have chosen another."""
    jax = sys.modules.get("jax")
    settings: dict[str, object] = {"jax_persistent_cache_min_compile_time_secs": 0.0}
    if not (jax and jax.config.jax_compilation_cache_dir):
        folder = platformdirs.user_cache_path("pgvi") / "compiled"
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # JAX runs what it finds there
            settings["jax_compilation_cache_dir"] = str(folder)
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
