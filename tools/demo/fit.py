"""The training loop that every stage shares. It is seeded by step, so a resumed run goes on as if never stopped."""

import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

Loss = Callable[[random.Random, float], torch.Tensor]  # of a new batch, given how far training has come


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised by Newton-Schulz (Jordan et al. 2024). PyTorch's own needs fast bf16."""

    def __init__(self, matrices: list[torch.Tensor], lr: float) -> None:
        super().__init__(matrices, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for weight in (w for w in group["params"] if w.grad is not None):
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.1)
            x = weight.grad.lerp(momentum, 0.9).flatten(1)
            tall = x.shape[0] > x.shape[1]
            x = (x.T if tall else x) / (x.norm() + 1e-12)
            for _ in range(5):
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            size = 0.2 * max(x.shape) ** 0.5  # as large as Adam's steps
            weight.mul_(1 - 0.02 * group["lr"]).sub_((x.T if tall else x).view_as(weight), alpha=group["lr"] * size)


def fit(model: torch.nn.Module, loss: Loss, steps: int, lr: float, path: Path) -> None:
    """Train model in place, from the state at path if there is one."""
    matrices: list[torch.Tensor] = []
    others: list[torch.Tensor] = []
    for name, weight in model.named_parameters():
        hidden = weight.ndim >= 2 and min(weight.flatten(1).shape) >= 8 and not name.endswith("shared.weight")
        (matrices if hidden else others).append(weight)
    optimizers = [Muon(matrices, lr), torch.optim.Adam(others, lr, betas=(0.9, 0.99))]
    parts: list[Any] = [model, *optimizers]
    first = 0
    if path.exists():
        first, states = torch.load(path)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    start, losses = time.monotonic(), []
    for step in range(first, steps):
        torch.manual_seed(step)
        value = loss(random.Random(f"{path.stem} {step}"), step / steps)
        model.zero_grad()
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = lr * min((step + 1) / 50, 1, (1 - step / steps) / 0.6)
            optimizer.step()
        losses.append(value.item())
        if len(losses) == 100 or step + 1 == steps:
            torch.save((step + 1, [part.state_dict() for part in parts]), path.with_suffix(".partial"))
            path.with_suffix(".partial").rename(path)
            mean, seconds, losses = sum(losses) / len(losses), time.monotonic() - start, []
            print(f"{path.stem}: step {step + 1} of {steps}, loss {mean:.4f}, {seconds:.0f} s", file=sys.stderr)
