"""`jax.jit` with XLA's options for a CPU: to compile sooner, or to run faster."""

import functools
from collections.abc import Callable
from typing import Any

import jax

Options = tuple[tuple[str, int | bool], ...]

# Fewer LLVM passes, and XLA's older code generator while it has one.
_HASTY: Options = (("xla_backend_optimization_level", 1), ("xla_cpu_use_fusion_emitters", False))
# The widest vectors, and an order of operations that reuses buffers while they are in the cache.
_THOROUGH: Options = (
    ("xla_cpu_prefer_vector_width", 512),
    ("xla_cpu_enable_concurrency_optimized_scheduler", False),
)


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
        return self._jit(compiler_options=_known(_HASTY))

    @functools.cached_property
    def thorough(self) -> Callable[..., Any]:
        """The same function compiled to run as fast as it can. It cannot be traced."""
        return self._jit(compiler_options=_known(_THOROUGH))

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((arguments, named)))
        return (self.plain if traced else self._hasty)(*arguments, **named)


def hasty_jit(**options: Any) -> Callable[[Callable[..., Any]], HastyJit]:
    """`HastyJit` as a decorator."""
    return functools.partial(HastyJit, **options)


@functools.cache
def _known(options: Options) -> dict[str, Any]:
    """XLA's options come and go between releases, and an unknown one is an error."""
    known: dict[str, Any] = {}
    for name, value in options if jax.default_backend() == "cpu" else ():
        try:
            jax.jit(lambda: (), compiler_options={name: value}).lower().compile()
        except (jax.errors.JaxRuntimeError, ValueError):
            continue
        known[name] = value
    return known
