"""Detection accuracy against labelled images, by COCO's rules."""

from collections.abc import Sequence

import numpy as np

from yolov8b_star.values import Array, Detections

OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)


def overlap(first: Array, second: Array) -> Array:
    """Intersection over union (N, M) of two sets of corner boxes."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(0).prod(axis=2)
    first_area, second_area = ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second))
    return shared / (first_area[:, None] + second_area - shared)


def match(found: Array, truth: Array) -> Array:
    """Which boxes, best first, claim a true box of their own at each of OVERLAPS: (N, 10)."""
    hits = np.zeros((len(found), len(OVERLAPS)), bool)
    overlaps = overlap(found, truth)
    for level, needed in enumerate(OVERLAPS):
        free = np.ones(len(truth), bool)
        for index in np.flatnonzero((overlaps >= needed).any(axis=1)):
            best = np.argmax(overlaps[index] * free)
            if free[best] and overlaps[index, best] >= needed:
                hits[index, level], free[best] = True, False
    return hits


def accuracy(found: Sequence[Detections], truth: Sequence[Detections]) -> dict[str, float]:
    """Means over the true classes. Precision and recall are taken at each class's best F1 score."""
    labels = sorted({label for image in truth for label in image.labels})
    means = np.mean([_class_accuracy(found, truth, label) for label in labels], axis=0)
    return dict(zip(("precision", "recall", "map50", "map50_95"), means.round(4).tolist(), strict=True))


def _class_accuracy(found: Sequence[Detections], truth: Sequence[Detections], label: str) -> tuple[float, ...]:
    hits, scores, total = [], [], 0
    for guess, answer in zip(found, truth, strict=True):
        guessed, true = (np.array([name == label for name in image.labels], bool) for image in (guess, answer))
        hits.append(match(guess.boxes_xyxy[guessed], answer.boxes_xyxy[true]))
        scores.append(guess.scores[guessed])
        total += true.sum()
    correct = np.concatenate(hits)[np.argsort(-np.concatenate(scores), kind="stable")].cumsum(axis=0)
    if not len(correct):
        return 0.0, 0.0, 0.0, 0.0
    precision, recall = correct / np.arange(1, len(correct) + 1)[:, None], correct / total
    envelope = np.maximum.accumulate(precision[::-1], axis=0)[::-1]
    areas = [np.append(p, 0)[np.searchsorted(r, RECALLS)].mean() for p, r in zip(envelope.T, recall.T, strict=True)]
    best = np.argmax(correct[:, 0] / (np.arange(1, len(correct) + 1) + total))
    return precision[best, 0], recall[best, 0], areas[0], float(np.mean(areas))
