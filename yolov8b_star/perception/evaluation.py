"""A detector's boxes beside the labels of a data set."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolov8b_star.errors import HarvestError, UnreadableError, say_once
from yolov8b_star.images import read_rgb
from yolov8b_star.perception.dataset import Sample
from yolov8b_star.values import Array, Detections


class Comparison(NamedTuple):
    """The images that could be read, the boxes found in each, and the true ones."""

    images: list[Path]
    found: list[Detections]
    truth: list[Detections]


def readable(samples: Iterable[Sample]) -> Iterator[tuple[Sample, Array]]:
    """Each sample with its image. An unreadable one is named and skipped."""
    boxes = 0
    for sample in samples:
        try:
            rgb = read_rgb(sample.image)
        except UnreadableError as error:
            say_once(f"skipped {error}")
        else:
            boxes += len(sample.classes)
            yield sample, rgb
    if not boxes:
        raise HarvestError("no labelled image could be read; mend those named above")


def label_names(names: Sequence[str], labels: Sequence[str]) -> Sequence[str]:
    """What a detector with these labels calls each class of a data set. One with a single label has no choice."""
    if len(labels) == 1:
        return [labels[0]] * len(names)
    if unknown := set(names) - set(labels):
        raise HarvestError(f"the detector knows {', '.join(labels)}, not {min(unknown)}; train it on this data")
    return names


def compare(detect: Callable[[Array], Detections], samples: Iterable[Sample], names: Sequence[str]) -> Comparison:
    """Run a detector on samples whose classes have these names."""
    images, found, truth = [], [], []
    for sample, rgb in readable(samples):
        images.append(sample.image)
        found.append(detect(rgb))
        labels = tuple(names[number] for number in sample.classes)
        truth.append(Detections(sample.boxes_in(rgb), np.ones(len(labels)), labels))
    return Comparison(images, found, truth)
