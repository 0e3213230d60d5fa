"""Detection accuracy against labelled images, by the rules of Ultralytics' validator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from yolov8b_star.values import Array, Detections

SCORE_FLOOR = 0.001
"""The `min_score` at which accuracy is measured."""
OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS, SCORES = np.linspace(0, 1, 101), np.linspace(0, 1, 1000)
SMOOTHING = 50
SIZES = {"small": (0, 32), "medium": (32, 96), "large": (96, np.inf)}
"""COCO's bands, by the root of a box's area in pixels."""


def overlap(first: Array, second: Array, of_smaller: bool = False) -> Array:
    """Intersection (N, M) of two sets of corner boxes, over their union or over the smaller box."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared, first_area, second_area = sides.clip(0).prod(axis=2), area(first)[:, None], area(second)
    return shared / (np.minimum(first_area, second_area) if of_smaller else first_area + second_area - shared)


def area(boxes: Array) -> Array:
    """Of each corner box."""
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)


def match(found: Detections, truth: Detections) -> Array:
    """The true box of its own class that each box claims, best first, at each of OVERLAPS: (N, 10), or -1."""
    alike = np.array(found.labels, str)[:, None] == np.array(truth.labels, str)
    overlaps, levels = overlap(found.boxes_xyxy, truth.boxes_xyxy) * alike, np.arange(len(OVERLAPS))
    claims, free = np.full((len(overlaps), len(levels)), -1), np.ones((len(levels), len(truth.labels)), bool)
    for index in np.flatnonzero((overlaps >= OVERLAPS[0]).any(axis=1)):
        offers = overlaps[index] * free
        best, won = offers.argmax(axis=1), offers.max(axis=1) >= OVERLAPS
        claims[index, won] = best[won]
        free[levels[won], best[won]] = False
    return claims


@dataclass(frozen=True)
class Matches:
    """The boxes of many images, best first, with `claims` as of `match`; and all the true boxes."""

    found: Detections
    claims: Array
    truth: Detections

    @classmethod
    def of(cls, found: Sequence[Detections], truth: Sequence[Detections]) -> "Matches":
        firsts = np.cumsum([0, *(len(image.labels) for image in truth[:-1])])
        each = [match(*pair) for pair in zip(found, truth, strict=True)]
        claims = np.vstack([np.where(own < 0, -1, own + first) for own, first in zip(each, firsts, strict=True)])
        joined = _join(found)
        order = np.argsort(-joined.scores, kind="stable")
        labels = tuple(joined.labels[index] for index in order)
        return cls(Detections(joined.boxes_xyxy[order], joined.scores[order], labels), claims[order], _join(truth))

    def curves(self, own: Array, wanted: Array) -> tuple[Array, Array, Array]:
        """Average precision at each of OVERLAPS, and precision and recall at each of SCORES.

        Only the `wanted` true boxes count, and only false boxes that the mask `own` marks.
        """
        hits, misses = np.append(wanted, False)[self.claims], (self.claims < 0) & own[:, None]
        counted = (hits | misses).any(axis=1)
        correct, false = hits[counted].cumsum(axis=0), misses[counted].cumsum(axis=0)
        if not counted.any():
            return np.zeros(len(OVERLAPS)), 0 * SCORES, 0 * SCORES
        precision, recall = correct / np.maximum(correct + false, 1), correct / wanted.sum()
        envelope = np.maximum.accumulate(precision[::-1], axis=0)[::-1]
        areas = [
            np.trapezoid(np.interp(RECALLS, [0, *r, r[-1], 1], [1, *p, 0, 0]), RECALLS)
            for p, r in zip(envelope.T, recall.T, strict=True)
        ]
        at, falling = -SCORES, -self.found.scores[counted]
        return np.array(areas), np.interp(at, falling, precision[:, 0], 1), np.interp(at, falling, recall[:, 0], 0)


def accuracy(found: Sequence[Detections], truth: Sequence[Detections]) -> dict[str, Any]:
    """Means over the true classes, then each class and each size. Precision and recall are at the best mean F1."""
    matches = Matches.of(found, truth)
    guessed, true = np.array(matches.found.labels, str), np.array(matches.truth.labels, str)
    labels = np.unique(true).tolist()
    by_class = {label: matches.curves(guessed == label, true == label) for label in labels}
    f1 = np.mean([2 * p * r / (p + r + 1e-16) for _, p, r in by_class.values()], axis=0)
    best = int(np.convolve(np.pad(f1, SMOOTHING, "edge"), np.ones(2 * SMOOTHING + 1), "valid").argmax())

    def figures(curves: Sequence[tuple[Array, Array, Array]], boxes: Array) -> dict[str, float]:
        means = np.mean([(p[best], r[best], areas[0], areas.mean()) for areas, p, r in curves], axis=0)
        named = zip(("precision", "recall", "map50", "map50_95"), means.round(4).tolist(), strict=True)
        return {"boxes": int(boxes.sum()), **dict(named)}

    sides, sizes = [np.sqrt(area(each.boxes_xyxy)) for each in (matches.found, matches.truth)], {}
    for name, (low, high) in SIZES.items():
        own, wanted = ((low <= side) & (side < high) for side in sides)
        if wanted.any():
            curves = [matches.curves(own & (guessed == each), wanted & (true == each)) for each in set(true[wanted])]
            sizes[name] = figures(curves, wanted)
    return {
        **figures(list(by_class.values()), np.ones(len(true))),
        "best_score": round(float(SCORES[best]), 3),
        "classes": {label: figures([by_class[label]], true == label) for label in labels},
        "sizes": sizes,
    }


def _join(images: Sequence[Detections]) -> Detections:
    boxes, scores = np.vstack([each.boxes_xyxy for each in images]), np.hstack([each.scores for each in images])
    return Detections(boxes, scores, tuple(label for each in images for label in each.labels))
