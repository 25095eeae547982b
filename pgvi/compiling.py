"""A `jax.jit` for programs that take longer to compile than to run."""

import functools
from collections.abc import Callable
from typing import Any

import jax

# On a CPU: fewer LLVM passes, and XLA's older code generator while it has one.
_HASTY_OPTIONS = {"xla_backend_optimization_level": 1, "xla_cpu_use_fusion_emitters": False}


class HastyJit:
    """`jax.jit(function, **options)`, compiled up to three times sooner and run a little slower.

    XLA takes options only for a whole program, so within another traced function this is the
    `plain` jit.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        functools.update_wrapper(self, function)
        self._jit = functools.partial(jax.jit, function, **options)
        self.plain = self._jit()

    @functools.cached_property
    def _hasty(self) -> Callable[..., Any]:
        return self._jit(compiler_options=_known_options())

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((arguments, named)))
        return (self.plain if traced else self._hasty)(*arguments, **named)


def hasty_jit(**options: Any) -> Callable[[Callable[..., Any]], HastyJit]:
    """`HastyJit` as a decorator."""
    return functools.partial(HastyJit, **options)


@functools.cache
def _known_options() -> dict[str, Any]:
    """XLA's options come and go between releases, and an unknown one is an error."""
    known: dict[str, Any] = {}
    for name, value in _HASTY_OPTIONS.items() if jax.default_backend() == "cpu" else ():
        try:
            jax.jit(lambda: (), compiler_options={name: value}).lower().compile()
        except (jax.errors.JaxRuntimeError, ValueError):
            continue
        known[name] = value
    return known
