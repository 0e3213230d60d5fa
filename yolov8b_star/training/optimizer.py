"""Muon for the weight matrices and AdamW for the rest, which reaches AdamW's accuracy in far fewer steps."""

import torch
from torch import Tensor, nn

WEIGHT_DECAY, MOMENTUM, MAX_GRADIENT = 0.05, 0.9, 10.0
MIN_MATRIX_SIDE = 16
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ADAM_STEP_SIZE = 0.2
"""The root mean square of a typical AdamW step over its rate. Muon's are scaled to it, so that they share a rate."""


class Optimizer:
    """torch's own Muon takes no convolutions, and works in bfloat16 even on CPUs where that is twenty times slower."""

    def __init__(self, model: nn.Module, precision: torch.dtype) -> None:
        self._precision = precision
        self._weights = [each for each in model.parameters() if each.requires_grad]
        self._momenta = {
            each: torch.zeros_like(each)
            for each in self._weights
            if each.ndim > 1 and min(each.shape[:2]) >= MIN_MATRIX_SIDE
        }
        others = [each for each in self._weights if each not in self._momenta]
        self._adam = torch.optim.AdamW(others, betas=(MOMENTUM, 0.99), weight_decay=0.0, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Use up the gradients. Ones that overflowed are dropped."""
        if torch.nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT).isfinite():
            self._adam.param_groups[0]["lr"] = rate
            self._adam.step()
            for weight, momentum in self._momenta.items():
                ahead = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
                direction = orthogonalize(ahead.flatten(1).to(self._precision))
                length = rate * ADAM_STEP_SIZE * max(direction.shape) ** 0.5
                weight.mul_(1 - rate * WEIGHT_DECAY).sub_(direction.reshape(weight.shape), alpha=length)
        for weight in self._weights:
            weight.grad = None


def orthogonalize(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near to one."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
