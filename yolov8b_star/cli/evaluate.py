"""The `eval` command."""

import json
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
from tqdm import tqdm

from yolov8b_star.perception.accuracy import SCORE_FLOOR, accuracy
from yolov8b_star.perception.dataset import DataSet, Sample
from yolov8b_star.perception.detector import Detector
from yolov8b_star.perception.evaluation import compare, label_names
from yolov8b_star.perception.noise import KINDS, LEVELS, add_noise
from yolov8b_star.values import Array, Detections

COLUMNS = {"boxes": "boxes", "precision": "precision", "recall": "recall", "map50": "mAP50", "map50_95": "mAP50-95"}


def evaluate(arguments: Namespace) -> None:
    """Print a detector's accuracy: in all, for each class and for each size."""
    data = DataSet(arguments.data)
    samples = data.read(arguments.split)
    detector = Detector(arguments.weights, SCORE_FLOOR, device=arguments.device, zoom=arguments.zoom)
    names = label_names(data.names, detector.labels)
    images, found, truth = compare(
        detector, tqdm(samples, "evaluating", unit="image", leave=False, disable=None), names
    )
    figures = {"images": len(images), **accuracy(found, truth)}
    if arguments.noise:
        figures["noise"] = _under_noise(detector, samples, names)
    if arguments.json:
        print(json.dumps(figures))
        return
    rows = [
        ("all", figures),
        *figures["classes"].items(),
        *((f"({size})", row) for size, row in figures["sizes"].items()),
    ]
    width = max(len(name) for name, _ in rows)
    print(" " * width + "".join(f"{title:>11}" for title in COLUMNS.values()))
    for name, row in rows:
        print(name.ljust(width) + "".join(f"{row[key]:11.{0 if key == 'boxes' else 3}f}" for key in COLUMNS))
    print(f"{len(images)} images. Precision and recall are at score {figures['best_score']}, where F1 is best.")
    if arguments.noise:
        print("\nmAP50 at noise level" + "".join(f"{level:8}" for level in LEVELS))
        for kind, scores in figures["noise"].items():
            print(f"{kind:20}" + "".join(f"{score:8.3f}" for score in scores.values()))


def _under_noise(detector: Detector, samples: Sequence[Sample], names: Sequence[str]) -> dict[str, dict[float, float]]:
    scores, random = dict[str, dict[float, float]](), np.random.default_rng(0)

    def detect(kind: str, level: float, rgb: Array) -> Detections:
        return detector(add_noise(rgb, kind, level, random))

    for kind, level in tqdm(list(product(KINDS, LEVELS)), "adding noise", leave=False, disable=None):
        _, found, truth = compare(partial(detect, kind, level), samples, names)
        scores.setdefault(kind, {})[level] = accuracy(found, truth)["map50"]
    return scores
