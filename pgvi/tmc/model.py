"""The description of a triplet Markov chain: its factors, and what each of them reads.

The names that can be read at step t:

    x, y, z                   the observation, the label and the latent vector
    last_x, last_y, last_z    the same at t - 1, and zeros at the first step
    past                      the state of an RNN that has read the steps before t
    future                    the state of an RNN that has read the steps after t, backwards
    known                     the label where it is given, and zeros elsewhere
"""

import graphlib
from dataclasses import dataclass, field
from typing import NamedTuple

from pgvi.errors import InputError

_EARLIER = {"last_x", "last_y", "last_z", "past"}
# Only q may look ahead or ask which labels are given: p must be a distribution over sequences.
_OBSERVED = {"x", "known", "future"}
_READABLE = {
    "p_y": _EARLIER | {"x", "z"},
    "p_z": _EARLIER | {"x", "y"},
    "p_x": _EARLIER | {"y", "z"},
    "q_y": _EARLIER | {"x", "z", "future"},
    "q_z": _EARLIER | _OBSERVED | {"y"},
    "past": {"x", "y", "z"},
    "future": {"x", "known"},
}


class Factor(NamedTuple):
    """A categorical (for y) or diagonal Gaussian (for x and z) that a ReLU network computes.

    `reads` holds the names of its inputs, separated by spaces, and `hidden` its layers' sizes.
    """

    reads: str
    hidden: tuple[int, ...] = (25, 25)


class Memory(NamedTuple):
    """An RNN, state = tanh(affine(state, inputs)), whose inputs `reads` names."""

    reads: str
    size: int = 14


class Weights(NamedTuple):
    """How the training objective departs from the ELBO, which it is at these defaults.

    `beta` weighs all of the ELBO but the known labels' term. The penalties add log q(y) and
    log p(y) at the known labels, where the ELBO alone gives q(y) nothing to learn from. Training
    divides `q_penalty` by the share of the labels that is known. `latent_kl` weighs that term.
    """

    beta: float = 1.0
    q_penalty: float = 0.0
    p_penalty: float = 0.0
    latent_kl: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Model:
    """A generative model (Eq. 12-14) and its variational family (Eq. 15 and 16).

    Each step's variables are drawn in the order that their inputs imply: a `q_y` that reads z is
    Eq. 5, and a `q_z` that reads y is Eq. 6. Without `q_y`, labels are drawn from `p_y` (Eq. 9).
    Without `p_z` and `q_z` there is no z. Equal models share compiled code.
    """

    classes: int
    channels: int = 1
    latents: int = 1
    p_y: Factor
    p_x: Factor
    p_z: Factor | None = None
    q_y: Factor | None = None
    q_z: Factor | None = None
    past: Memory | None = None
    future: Memory | None = None
    weights: Weights = field(default_factory=Weights)

    def __post_init__(self) -> None:
        if min(self.classes, self.channels, self.latents) < 1:
            raise InputError("classes, channels and latents must each be at least 1")
        if (self.p_z is None) != (self.q_z is None):
            raise InputError("a model with z needs both p_z and q_z")
        for part in self.parts:
            allowed = _READABLE[part] & set(self.widths)
            if wrong := set(self.reads(part)) - allowed:
                raise InputError(
                    f"{part} cannot read {', '.join(sorted(wrong))}: in this model it can read "
                    f"{', '.join(sorted(allowed))}"
                )
        for factors in (self.generative, self.variational):
            self.in_order(factors)

    @property
    def parts(self) -> dict[str, Factor | Memory]:
        """The factors and memories that the model has, by name."""
        return {name: part for name in _READABLE if (part := getattr(self, name)) is not None}

    @property
    def widths(self) -> dict[str, int]:
        """The size of everything that can be read."""
        own = {"x": self.channels, "y": self.classes} | ({"z": self.latents} if self.p_z else {})
        last = {f"last_{name}": width for name, width in own.items()}
        states = {name: part.size for name, part in self.parts.items() if isinstance(part, Memory)}
        return own | last | states | {"known": self.classes}

    @property
    def generative(self) -> dict[str, str]:
        """The factor of p that draws each variable."""
        return {"x": "p_x", "y": "p_y"} | ({"z": "p_z"} if self.p_z else {})

    @property
    def variational(self) -> dict[str, str]:
        """The factor that draws each hidden variable under q."""
        return {"y": "q_y" if self.q_y else "p_y"} | ({"z": "q_z"} if self.q_z else {})

    @property
    def labels_form_chain(self) -> bool:
        """Whether y is a Markov chain given x and z: no memory carries older labels into p."""
        remembers = "y" in self.reads("past")
        return not (remembers and any("past" in self.reads(p) for p in self.generative.values()))

    @property
    def is_exact(self) -> bool:
        """Whether the likelihood and the posterior can be had with no sampling."""
        return self.labels_form_chain and self.p_z is None

    def reads(self, part: str) -> list[str]:
        """The inputs of a part; none if the model lacks it."""
        return self.parts[part].reads.split() if part in self.parts else []

    def in_order(self, factors: dict[str, str]) -> list[str]:
        """The variables of `factors`, each after those that it reads."""
        needs = {
            variable: [name for name in self.reads(part) if name in factors]
            for variable, part in factors.items()
        }
        try:
            return list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            circle = " and ".join(sorted({factors[variable] for variable in error.args[1]}))
            raise InputError(f"{circle} read each other's variable within one step") from None
