"""The flags that both experiments take, and how their lists are read."""

import hashlib
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from pgvi.data.named import known_name
from pgvi.errors import InputError

ALL = "all"


class ChosenMethod(NamedTuple):
    function: Callable[..., Any]
    revision: str = ""  # the hash of a user's file


def define_shared_flags(*, dataset: str, methods: str, repeats: int, output_dir: str) -> None:
    """Define --dataset, --methods, --repeats, --seed, --reference and --output_dir.

    Call it under `if __name__ == "__main__"`, so that both experiments can be imported at once.
    """
    in_help: dict[str, Any] = {"module_name": sys.argv[0]}  # --help lists the program's own flags
    flags.DEFINE_list("dataset", dataset, "Data sets, separated by commas, or all.", **in_help)
    flags.DEFINE_list(
        "methods", methods, "Methods, or all. Give your own as FILE.py:FUNCTION.", **in_help
    )
    flags.DEFINE_integer("repeats", repeats, "Repeats of each run.", lower_bound=1, **in_help)
    flags.DEFINE_integer(
        "seed", 0, "Fixes every split, noise and fit.", 0, upper_bound=2**31 - 1, **in_help
    )
    flags.DEFINE_string(
        "reference", None, "The method that the report tests the others against.", **in_help
    )
    flags.DEFINE_string(
        "output_dir", output_dir, "Where results go; runs found there are not repeated.", **in_help
    )


def expand(flag: str, values: Sequence[str], everything: Sequence[str]) -> list[str]:
    """The items of a list flag, each once, with `everything` in the place of "all"."""
    items = [value.strip() for value in values if value.strip()]
    if not items:
        raise InputError(f"--{flag} is empty: give one value, or several separated by commas")
    groups = [everything if item.lower() == ALL else [item] for item in items]
    return list(dict.fromkeys(item for group in groups for item in group))


def numbers(
    flag: str, values: Sequence[str], everything: Sequence[float] = (), kind: type = float
) -> list[Any]:
    """The items of a list flag as numbers of the type `kind`, from 0 up."""
    parsed = []
    for item in expand(flag, values, [str(number) for number in everything] or [ALL]):
        try:
            number = kind(item)
        except ValueError:
            number = -1
        if not 0 <= number < float("inf"):
            noun = "a whole number" if kind is int else "a number"
            raise InputError(f"--{flag}: {item!r} is not {noun} from 0 up")
        parsed.append(number)
    return list(dict.fromkeys(parsed))


def choose_datasets(
    values: Sequence[str], names: Sequence[str], everything: Sequence[str] | None = None
) -> list[str]:
    """The data sets that --dataset names; "all" is `everything`, by default all of `names`."""
    items = expand("dataset", values, everything or names)
    return list(dict.fromkeys(known_name(item, names) for item in items))


def choose_methods(
    values: Sequence[str],
    built_in: Mapping[str, Callable[..., Any]],
    everything: Sequence[str] | None = None,
) -> dict[str, ChosenMethod]:
    """The methods that --methods names; "all" is `everything`, by default all of `built_in`."""
    chosen = {}
    for item in expand("methods", values, everything or list(built_in)):
        file, _, function = item.rpartition(":")
        if file:
            if function in built_in or function in chosen:
                raise InputError(f"--methods={item}: another method is called {function!r}")
            chosen[function] = _method_from_file(Path(file).expanduser(), function)
        elif (name := item.lower().replace("_", "-")) in _spellings(built_in):
            name = _spellings(built_in)[name]
            chosen[name] = ChosenMethod(built_in[name])
        else:
            raise InputError(
                f"unknown method {item!r}: choose from {', '.join(built_in)},"
                " or give your own as FILE.py:FUNCTION"
            )
    return chosen


def _spellings(names: Mapping[str, Any]) -> dict[str, str]:
    return {name.replace("_", "-"): name for name in names}


def _method_from_file(path: Path, function: str) -> ChosenMethod:
    if not path.is_file():
        raise InputError(f"--methods: there is no file {path}")
    source = path.read_bytes()
    revision = hashlib.sha256(source).hexdigest()[:12]
    module = types.ModuleType(f"method_{revision}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and Flax modules look their module up
    sys.path.append(str(path.resolve().parent))  # so that it can import its neighbours
    try:
        # Not `import`: its bytecode cache can outlive an edit, and the hash must name what ran.
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"cannot load {path}: {type(error).__name__}: {error}") from error
    if not callable(getattr(module, function, None)):
        raise InputError(f"--methods: {path} defines no function {function!r}")
    return ChosenMethod(getattr(module, function), revision)
