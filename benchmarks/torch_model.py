"""The papers' ResNet-18 and SAM in PyTorch: the independent answer for tests and benchmarks."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from benchmarks.work import torch_names


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        plain = stride == 1
        self.shortcut_conv = (
            nn.Identity() if plain else nn.Conv2d(inputs, outputs, 1, 2, bias=False)
        )
        self.shortcut_bn = nn.Identity() if plain else nn.BatchNorm2d(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.bn2(self.conv2(functional.relu(self.bn1(self.conv1(x)), inplace=True)))
        return functional.relu(y + self.shortcut_bn(self.shortcut_conv(x)), inplace=True)


class ResNet18(nn.Module):
    """Takes normalised images, [batch, 3, side, side]."""

    def __init__(self, num_classes: int, width: int) -> None:
        super().__init__()
        self.stem_conv = nn.Conv2d(3, width, 3, 1, 1, bias=False)
        self.stem_bn = nn.BatchNorm2d(width)
        for stage in range(4):
            outputs = width << stage
            first = Block(outputs // 2, outputs, 2) if stage else Block(width, width, 1)
            self.add_module(f"block{stage}_0", first)
            self.add_module(f"block{stage}_1", Block(outputs, outputs, 1))
        self.head = nn.Linear(8 * width, num_classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.relu(self.stem_bn(self.stem_conv(x)), inplace=True)
        for block in self.children():
            if isinstance(block, Block):
                x = block(x)
        return self.head(x.mean((2, 3)))


def from_flax(variables: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in torch_names(variables).items()}


def load_flax(model: nn.Module, variables: Mapping[str, Any]) -> nn.Module:
    model.load_state_dict(model.state_dict() | from_flax(variables))
    return model


def train_step(
    model: nn.Module, optimizer: torch.optim.Optimizer, loss_fn: Callable, rho: float | None
) -> torch.Tensor:
    """One step of SGD, or of SAM with radius `rho`, on the loss that `loss_fn()` computes."""
    optimizer.zero_grad()
    loss = loss_fn()
    loss.backward()
    loss = loss.detach().clone()
    if rho is not None:
        weights = list(model.parameters())
        kept = [*weights, *(buffer for buffer in model.buffers() if buffer.ndim)]
        with torch.no_grad():
            before = torch._foreach_mul(kept, 1)
            grads = [weight.grad for weight in weights]
            norm = torch.stack(torch._foreach_norm(grads)).norm()
            torch._foreach_add_(weights, torch._foreach_mul(grads, rho / (norm + 1e-12)))
        optimizer.zero_grad()
        loss_fn().backward()
        with torch.no_grad():
            torch._foreach_copy_(kept, before)  # the weights, and the first pass's statistics
    optimizer.step()
    return loss
