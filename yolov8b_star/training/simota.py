"""YOLOX's loss, whose SimOTA gives each fruit as many cells as its best overlaps add up to."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits, one_hot
from torchvision.ops import box_convert, box_iou

from yolov8b_star.training.batches import Batch

CENTRE_RADIUS, BEST_OVERLAPS = 1.5, 10
OVERLAP_COST, FAR_COST, BOX_GAIN = 3.0, 1e6, 5.0


@torch.no_grad()
def assign(boxes: Tensor, logits: Tensor, is_near: Tensor, truth: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """The cells that are to find a fruit, and which. `is_near` (fruit, cells) says which cells lie at each fruit."""
    cells = is_near.any(0).nonzero()[:, 0]
    if not len(cells):
        return cells, cells
    overlaps, chances = box_iou(truth, boxes[cells]), (logits[cells, :1].sigmoid() * logits[cells, 1:].sigmoid()).sqrt()
    wrong = binary_cross_entropy(*torch.broadcast_tensors(chances.nan_to_num(), classes[:, None]), reduction="none")
    costs = wrong.sum(2) - OVERLAP_COST * (overlaps + 1e-8).log() + FAR_COST * ~is_near[:, cells]
    most = min(BEST_OVERLAPS, len(cells))
    counts = overlaps.topk(most).values.sum(1).int().clamp(min=1)
    cheapest, is_wanted = costs.topk(most, largest=False).indices, torch.arange(most).to(counts) < counts[:, None]
    chosen = cheapest[is_wanted].unique()
    is_claimed = torch.zeros_like(is_near[:, cells]).scatter(1, cheapest, is_wanted)
    return cells[chosen], costs.masked_fill(~is_claimed, torch.inf)[:, chosen].argmin(0)


class SimOtaLoss:
    def __init__(self, _: nn.Module) -> None:
        pass

    def per_image(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        """Normalized by the number of cells that were given a fruit."""
        (boxes, logits), (centres, strides) = (each.mT for each in outputs[:2]), outputs[2:]
        boxes, is_object = box_convert(boxes, "cxcywh", "xyxy"), torch.zeros_like(logits[..., 0])
        total = 0 * boxes.sum()
        for image, (truth, numbers) in enumerate(batch.by_image(boxes.device)):
            classes, middles = one_hot(numbers, logits.shape[2] - 1).float(), (truth[:, :2] + truth[:, 2:]) / 2
            is_near = (middles[..., None] - centres).abs().amax(1) < CENTRE_RADIUS * strides
            cells, fruit = assign(boxes[image], logits[image], is_near, truth, classes)
            overlaps, is_object[image, cells] = box_iou(boxes[image, cells], truth[fruit]).diagonal(), 1
            wanted = classes[fruit] * overlaps.detach()[:, None]
            total = total + BOX_GAIN * (1 - overlaps**2).sum()
            total = total + binary_cross_entropy_with_logits(logits[image, cells, 1:], wanted, reduction="sum")
        total = total + binary_cross_entropy_with_logits(logits[..., 0], is_object, reduction="sum")
        return total / is_object.sum().clamp(min=1)
