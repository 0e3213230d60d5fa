"""The `eval` command."""

import json
from argparse import Namespace

from tqdm import tqdm

from yolov8b_star.perception.accuracy import SCORE_FLOOR, accuracy
from yolov8b_star.perception.dataset import DataSet
from yolov8b_star.perception.detector import Detector
from yolov8b_star.perception.evaluation import compare, label_names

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
