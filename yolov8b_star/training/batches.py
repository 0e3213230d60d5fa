"""Batches of crops from several data sets, and YOLOv8's loss on them."""

import itertools
import math
import mmap
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from ultralytics.utils.loss import v8DetectionLoss
from ultralytics.utils.ops import xywh2xyxy
from ultralytics.utils.tal import dist2bbox

from yolov8b_star.training.crops import CROP, Crops
from yolov8b_star.values import Array


class Batch(NamedTuple):
    """Images (N, H, W, 3) of uint8, and Ultralytics' targets for each run of `counts` images from one data set."""

    images: Array
    counts: list[int]
    targets: list[dict[str, Array]]

    def by_image(self, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
        """Each image's corner boxes in pixels, and their class numbers."""
        for count, targets in zip(self.counts, self.targets, strict=True):
            for own in (targets["batch_idx"] == image for image in range(count)):
                boxes = torch.tensor(xywh2xyxy(CROP * targets["bboxes"][own]), dtype=torch.float32, device=device)
                yield boxes, torch.tensor(targets["cls"][own], dtype=torch.long, device=device)


@dataclass(eq=False)
class Batches(torch.utils.data.IterableDataset):
    """Endless batches in which each source has its share. The seed is torch's, which differs between workers."""

    sources: Sequence[Crops]
    shares: Sequence[float]
    size: int
    one_class: bool

    def __iter__(self) -> Iterator[Batch]:
        random = np.random.default_rng(torch.initial_seed())
        ends = np.cumsum([0, *self.shares]) / sum(self.shares) * self.size
        while True:
            counts = np.diff(np.floor(ends + random.random())).astype(int)
            drawn = zip(self.sources, counts, strict=True)
            groups = [[source.draw(random) for _ in range(count)] for source, count in drawn if count]
            images = np.stack([crop for group in groups for crop, _, _ in group])
            yield Batch(images, [len(group) for group in groups], [self._targets(group) for group in groups])

    def from_workers(self, count: int) -> Iterator[Batch]:
        """Batches drawn by forked processes, which share the images. Each is valid until the next is taken."""
        # Pipes are too slow for a GPU, and torch's shared tensors need more of /dev/shm than a container has.
        shape, turns = (count, 2, self.size, CROP, CROP, 3), itertools.cycle(range(2))
        slots = np.ndarray(shape, np.uint8, mmap.mmap(-1, math.prod(shape)))

        def hand_over(batch: Batch) -> tuple[Any, ...]:
            slot = torch.utils.data.get_worker_info().id, next(turns)
            slots[slot] = batch.images
            return slot, batch.counts, batch.targets

        loader = torch.utils.data.DataLoader(
            self,
            batch_size=None,
            num_workers=count,
            prefetch_factor=1,  # A worker fills one slot while its other is read.
            collate_fn=hand_over,
            worker_init_fn=_start_worker,
            multiprocessing_context="fork",
        )
        return (Batch(slots[slot], counts, targets) for slot, counts, targets in loader)

    def _targets(self, group: Sequence[tuple[Array, Array, Array]]) -> dict[str, Array]:
        _, boxes, classes = zip(*group, strict=True)
        corners = np.concatenate(boxes) / CROP
        return {
            "batch_idx": np.repeat(np.arange(len(group)), [len(each) for each in boxes]),
            "cls": np.concatenate(classes) * (not self.one_class),
            "bboxes": np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]),
        }


def _start_worker(_: int) -> None:
    os.setpgid(0, 0)  # A signal to the whole job is for the trainer to answer.
    cv2.setNumThreads(0)


class Loss(v8DetectionLoss):
    """YOLOv8's loss, in full precision."""

    def __init__(self, network: torch.nn.Module, cells_per_fruit: int = 10) -> None:
        super().__init__(network, cells_per_fruit)
        # Ultralytics ranks anchors by overlap to the sixth power, which starves small and half-hidden fruit.
        self.assigner.beta = 3.0

    def per_image(self, outputs: dict[str, Tensor], batch: Batch) -> Tensor:
        """Normalized within each data set, or one with ten times the fruit would drown the others."""
        boxes, scores = (outputs[name].float().split(batch.counts) for name in ("boxes", "scores"))
        tensors = ({name: torch.from_numpy(values).float() for name, values in each.items()} for each in batch.targets)
        parts = zip(boxes, scores, tensors, strict=True)
        losses = [self({**outputs, "boxes": own, "scores": sure}, targets)[0] for own, sure, targets in parts]
        return torch.stack(losses).sum() / len(batch.images)

    def bbox_decode(self, anchors: Tensor, bins: Tensor) -> Tensor:
        """Ultralytics' own, but with the softmax across the anchors' axis, which a CPU does ten times as fast."""
        shares = bins.mT.unflatten(1, (4, -1)).softmax(2)
        return dist2bbox((shares * self.proj[:, None]).sum(2).mT, anchors, xywh=False)


class DualLoss:
    """YOLOv10's: the same loss on both heads, of which one may give a fruit only one cell."""

    def __init__(self, network: torch.nn.Module) -> None:
        self._losses = {"one2many": Loss(network), "one2one": Loss(network, cells_per_fruit=1)}

    def per_image(self, outputs: dict[str, dict[str, Tensor]], batch: Batch) -> Tensor:
        return torch.stack([loss.per_image(outputs[head], batch) for head, loss in self._losses.items()]).sum()
