"""The peer for the chains' training row: d-mTMC, its objective and its optimiser in PyTorch."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

Windows = Float[Tensor, "steps windows width"]

_HIDDEN, _STATE = 25, 14


class Draw(NamedTuple):
    """What the objective needs of q, at one step or stacked over all."""

    x: Tensor
    known: Tensor  # one-hot, or zeros
    last_y: Tensor
    last_z: Tensor
    y: Tensor
    z: Tensor
    logits: Tensor
    mean: Tensor
    scale: Tensor


def _network(inputs: int, outputs: int) -> nn.Module:
    layers = nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU()
    return nn.Sequential(*layers, nn.Linear(_HIDDEN, outputs))


def _gaussian(outputs: Tensor) -> tuple[Tensor, Tensor]:
    mean, spread = outputs.chunk(2, -1)
    return mean, functional.softplus(spread) + 0.01


class Dmtmc(nn.Module):
    """Two classes, one channel and one latent dimension."""

    def __init__(self) -> None:
        super().__init__()
        self.p_y, self.p_z, self.p_x = _network(2, 2), _network(1, 2), _network(3, 2)
        self.q_y, self.q_z = _network(1 + _STATE, 2), _network(3 + _STATE, 2)
        self.memory = nn.RNNCell(4, _STATE)

    def loss_by_steps(self, signal: Windows, known: Windows) -> Tensor:
        """All networks and terms inside the loop, as the authors have them."""
        return torch.stack([self._loss(draw) for draw in self._draws(signal, known)]).mean()

    def loss_in_bulk(self, signal: Windows, known: Windows) -> Tensor:
        """Only q inside the loop, as pgvi has it."""
        return self._loss(Draw(*map(torch.stack, zip(*self._draws(signal, known), strict=True))))

    def _draws(self, signal: Windows, known: Windows) -> Iterator[Draw]:
        gumbels, normals = -torch.empty_like(known).exponential_().log(), torch.randn_like(signal)
        is_known = known.sum(-1, keepdim=True) > 0
        y, z, state = (torch.zeros(signal.shape[1], width) for width in (2, 1, _STATE))
        classes = torch.eye(2)
        for x, label, is_given, gumbel, normal in zip(
            signal, known, is_known, gumbels, normals, strict=True
        ):
            last_y, last_z = y, z
            logits = self.q_y(torch.cat([x, state], -1))
            soft = (logits + gumbel).softmax(-1)
            y = torch.where(is_given, label, classes[soft.argmax(-1)] + soft - soft.detach())
            mean, scale = _gaussian(self.q_z(torch.cat([x, y, state], -1)))
            z = torch.addcmul(mean, scale, normal)
            state = self.memory(torch.cat([x, y, z], -1), state)
            yield Draw(x, label, last_y, last_z, y, z, logits, mean, scale)

    def _loss(self, draw: Draw) -> Tensor:
        log_q, log_p = draw.logits.log_softmax(-1), self.p_y(draw.last_y).log_softmax(-1)
        is_hidden = 1 - draw.known.sum(-1, keepdim=True)
        labels = is_hidden * log_q.exp() * (log_q - log_p) - draw.known * (log_q + log_p)
        mean, scale = _gaussian(self.p_z(draw.last_z))
        ratio = draw.scale / scale
        latent_kl = (ratio**2 + ((draw.mean - mean) / scale) ** 2 - 1) / 2 - ratio.log()
        mean, scale = _gaussian(self.p_x(torch.cat([draw.y, draw.z], -1)))
        misfit = ((draw.x - mean) / scale) ** 2 / 2 + scale.log()
        return (labels.sum(-1, keepdim=True) + latent_kl + misfit).mean()


def update(model: Dmtmc, optimizer: torch.optim.Adam, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 10.0)
    optimizer.step()
