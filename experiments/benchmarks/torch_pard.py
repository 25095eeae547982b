"""The peer for PARD's rows: the same model, bound and optimiser in PyTorch."""

import itertools
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

Rows = Float[Tensor, "rows features"]
Tags = Float[Tensor, "rows labels"]


class Network(nn.Module):
    """An MLP of features and labels. Two first layers spare the gradient of the features."""

    def __init__(self, features: int, labels: int, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.of_features = nn.Linear(features, hidden[0])
        self.of_labels = nn.Linear(labels, hidden[0], bias=False)
        bound = (features + labels) ** -0.5
        nn.init.uniform_(self.of_labels.weight, -bound, bound)
        sizes = itertools.pairwise((*hidden, labels))
        self.rest = nn.Sequential(*(m for pair in sizes for m in (nn.ReLU(True), nn.Linear(*pair))))

    def forward(self, features: Rows, labels: Tags) -> Tags:
        return self.rest(self.of_features(features) + self.of_labels(labels))


class Pard(nn.Module):
    def __init__(self, features: int, labels: int) -> None:
        super().__init__()
        self.inference = Network(features, labels, (256, 512, 256))
        self.generative = Network(features, labels, (256, 512))
        self.prediction = nn.Linear(features, labels)
        nn.init.zeros_(self.prediction.weight)
        nn.init.zeros_(self.prediction.bias)

    def forward(self, features: Rows, tags: Tags, alpha: float) -> Float[Tensor, ""]:
        """Minus the ELBO, averaged over the rows."""
        cross_entropy = functional.binary_cross_entropy_with_logits
        belief = self.inference(features, tags) + 2
        labels = tags * torch.sigmoid((belief + torch.rand_like(belief).logit(1e-7)) * 1.5)
        misfit = (1 - labels) * cross_entropy(
            self.generative(features, labels), tags, reduction="none"
        )
        mean, prior = tags * torch.sigmoid(belief), self.prediction(features)
        kl = (
            mean * (belief - prior)
            - tags * functional.softplus(belief)
            + functional.softplus(prior)
        )
        return (misfit + alpha * kl).sum() / len(tags)


def fused_adam(model: nn.Module, learning_rate: float) -> torch.optim.Adam:
    # Weights that only decay soon become denormal, which would slow PyTorch; XLA flushes them.
    torch.set_flush_denormal(True)
    return torch.optim.Adam(model.parameters(), learning_rate, weight_decay=1e-4, fused=True)


def train_epoch(
    loss: Any, optimizer: torch.optim.Adam, features: Rows, tags: Tags, alpha: float
) -> None:
    """One pass in full batches of 128."""
    order = torch.randperm(len(tags), device=tags.device)
    for rows in order[: len(order) // 128 * 128].split(128):
        optimizer.zero_grad()
        loss(features[rows], tags[rows], alpha).backward()
        optimizer.step()
