"""Saving an estimator, and loading it without running any code from the file."""

from typing import Any

import jax
import numpy as np
import scipy.sparse

import pgvi
from pgvi import checkpoint
from pgvi.data.output import PathLike
from pgvi.errors import InputError

KINDS = ("PartialMultiLabelClassifier", "SequenceLabeler", "ImageSegmenter")
_SPARSE = {"csr_array": scipy.sparse.csr_array, "csr_matrix": scipy.sparse.csr_matrix}


class Saveable:
    """Gives an estimator `save`, which stores its parameters and every member ending in `_`.

    Those members are made of dicts, lists, tuples, arrays, CSR matrices, strings, numbers and None.
    """

    def save(self: Any, path: PathLike) -> None:
        """Write the fitted estimator to one file, whole or not at all. `pgvi.load` opens it."""
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(self)
        arrays: list[np.ndarray] = []
        parameters, withheld = {}, {}
        for name, value in self.get_params(deep=False).items():
            if isinstance(value, np.random.RandomState | np.random.Generator):
                value = None  # the draws that it made are in the learnt state
            try:
                parameters[name] = _encode(value, arrays)
            except TypeError:
                withheld[name] = type(value).__name__
        learnt = {name: value for name, value in vars(self).items() if _is_learnt(name)}
        metadata = {
            "kind": next(cls.__name__ for cls in type(self).__mro__ if cls.__name__ in KINDS),
            "parameters": parameters,
            "withheld": withheld,
            "learnt": {name: _encode(value, arrays) for name, value in learnt.items()},
        }
        checkpoint.write_arrays(path, arrays, metadata)


def load(path: PathLike, **parameters: Any) -> Any:
    """The estimator that `save` wrote to `path`.

    A file holds no code, so a parameter that is code, such as your own Flax predictor, is passed
    in again: `pgvi.load(path, predictor=module)`.
    """
    arrays, metadata = checkpoint.read_arrays(path)
    try:
        kind, withheld = metadata["kind"], dict(metadata["withheld"])
        saved = {name: _decode(value, arrays) for name, value in metadata["parameters"].items()}
        learnt = {name: _decode(value, arrays) for name, value in metadata["learnt"].items()}
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or does not hold a pgvi estimator") from error
    estimator = getattr(pgvi, kind)() if kind in KINDS else None
    if estimator is None or not saved.keys() <= estimator.get_params(deep=False).keys():
        raise InputError(f"{path} was saved by a newer pgvi: upgrade pgvi")
    for name, class_name in withheld.items():
        if name not in parameters:
            raise InputError(
                f"{path} was trained with your own {name} (a {class_name}), and a file holds no "
                f"code: open it with pgvi.load(path, {name}=...)"
            )
    estimator.set_params(**saved | parameters)
    vars(estimator).update({name: value for name, value in learnt.items() if _is_learnt(name)})
    return estimator


def _is_learnt(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """`value` as JSON. Numeric arrays are appended to `arrays` and named by their position."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) is list:
        return [_encode(item, arrays) for item in value]
    if type(value) is tuple:
        return {"tuple": _encode(list(value), arrays)}
    if type(value) is dict:
        return {"dict": _encode([[key, item] for key, item in value.items()], arrays)}
    if type(value) in _SPARSE.values():
        parts = [value.data, value.indices, value.indptr, value.shape]
        return {type(value).__name__: _encode(parts, arrays)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return {"names": _encode([value.ravel().tolist(), value.dtype.kind, value.shape], arrays)}
    if isinstance(value, np.ndarray | jax.Array):
        arrays.append(np.asarray(value))
        return {"array": len(arrays) - 1}
    raise TypeError(f"cannot save a {type(value).__name__}")


def _decode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    [(tag, content)] = value.items()
    content = _decode(content, arrays)
    if tag == "array":
        return arrays[content]
    if tag == "names":
        names, kind, shape = content
        return np.array(names, dtype={"O": object, "U": str}[kind]).reshape(shape)
    if tag in _SPARSE:
        matrix = _SPARSE[tag](tuple(content[:3]), shape=content[3])
        matrix.check_format()  # SciPy's routines trust the indices
        return matrix
    return {"tuple": tuple, "dict": dict}[tag](content)
