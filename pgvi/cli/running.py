"""What every command and experiment shares: one-line errors, cached code and two flags."""

import atexit
import contextlib
import gc
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import platformdirs
from absl import app, flags, logging

import pgvi
from pgvi.cli import cluster
from pgvi.errors import DivergenceError, InputError

SPREAD_HELP = "split training over all devices, on this machine or on a cluster"
CHECKPOINT_HELP = "keep checkpoints in this folder, and go on from those that are there"


def run(main: Callable[[], object], program: str = "pgvi") -> None:
    """Call `main`. A user's mistake, a diverged run or Ctrl-C exits non-zero with one line."""
    _use_compilation_cache()
    gc.set_threshold(100_000)  # importing, reading and tracing make many objects and few cycles
    atexit.register(gc.freeze)  # and collecting them on the way out is time lost
    sys.unraisablehook = lambda _: None  # after a failed write, libraries fail to tidy up too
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
        with cluster.joined_if(flags.FLAGS.spread), training_as_told(flags.FLAGS):
            main()

    if "spread" not in flags.FLAGS:
        flags.DEFINE_bool("spread", False, SPREAD_HELP, module_name=sys.argv[0])
        flags.DEFINE_string("checkpoint", None, CHECKPOINT_HELP, module_name=sys.argv[0])
    logging.set_verbosity(logging.WARNING)  # or JAX and matplotlib chatter

    run(lambda: app.run(start, flags_parser=parse), program)


@contextlib.contextmanager
def training_as_told(options: Any) -> Iterator[None]:
    """Within this block, training follows the flags `--spread` and `--checkpoint`."""
    with contextlib.ExitStack() as stack:
        if options.spread:
            stack.enter_context(pgvi.spread())
        if options.checkpoint:
            stack.enter_context(pgvi.resumable(Path(options.checkpoint).expanduser()))
        yield


def _use_compilation_cache() -> None:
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
