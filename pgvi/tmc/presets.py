"""The paper's models. Change one with `dataclasses.replace`.

With two classes and one channel the three deep ones each have about 4,900 parameters.
"""

from collections.abc import Callable

from pgvi.tmc.model import Factor, Memory, Model, Weights


def hmc(classes: int, channels: int = 1) -> Model:
    """The hidden Markov chain, p(y | last_y) p(x | y), with Gaussian observations."""
    return Model(
        classes=classes,
        channels=channels,
        p_y=Factor("last_y", ()),
        p_x=Factor("y", ()),
        q_y=Factor("x last_y future"),
        future=Memory("x known"),
    )


def pmc(classes: int, channels: int = 1) -> Model:
    """The pairwise Markov chain, p(y | last_y, last_x) p(x | y, last_y, last_x)."""
    return Model(
        classes=classes,
        channels=channels,
        p_y=Factor("last_y last_x"),
        p_x=Factor("y last_y last_x"),
        q_y=Factor("x last_x last_y future"),
        future=Memory("x known"),
    )


def vsl(classes: int, channels: int = 1, latents: int = 1) -> Model:
    """The variational sequential labeler (Eq. 7-10): q reads x in both directions; β is 0.1."""
    return Model(
        classes=classes,
        channels=channels,
        latents=latents,
        p_y=Factor("z", (41,)),
        p_z=Factor("last_x last_z", (41,)),
        p_x=Factor("z", (41,)),
        q_z=Factor("x past future", (41, 41)),
        past=Memory("x", 20),
        future=Memory("x", 20),
        weights=Weights(beta=0.1),
    )


def svrnn(classes: int, channels: int = 1, latents: int = 1) -> Model:
    """The semi-supervised variational RNN (Eq. 11), whose p and q share one memory."""
    hidden = (22, 22)
    return Model(
        classes=classes,
        channels=channels,
        latents=latents,
        p_y=Factor("past", hidden),
        p_z=Factor("y past", hidden),
        p_x=Factor("y z past", hidden),
        q_y=Factor("x past", hidden),
        q_z=Factor("x y past", hidden),
        past=Memory("x y z"),
        weights=Weights(q_penalty=1.0, p_penalty=1.0),
    )


def dmtmc(classes: int, channels: int = 1, latents: int = 1) -> Model:
    """The deep minimal triplet Markov chain (Eq. 17), with the authors' penalty on q(y)."""
    return Model(
        classes=classes,
        channels=channels,
        latents=latents,
        p_y=Factor("last_y"),
        p_z=Factor("last_z"),
        p_x=Factor("y z"),
        q_y=Factor("x past"),
        q_z=Factor("x y past"),
        past=Memory("x y z"),
        weights=Weights(q_penalty=1.0),
    )


PRESETS: dict[str, Callable[[int, int], Model]] = {
    "hmc": hmc,
    "pmc": pmc,
    "vsl": vsl,
    "svrnn": svrnn,
    "dmtmc": dmtmc,
}
