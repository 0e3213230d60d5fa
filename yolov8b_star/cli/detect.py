"""The `detect` and `eval` commands."""

import json
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from yolov8b_star.bench.accuracy import accuracy
from yolov8b_star.errors import HarvestError
from yolov8b_star.files import new_folder
from yolov8b_star.perception.dataset import read_split
from yolov8b_star.perception.detector import MIN_SCORE, Detector
from yolov8b_star.perception.drawing import draw_detections
from yolov8b_star.perception.images import find_images, read_rgb
from yolov8b_star.values import Detections


def detect(arguments: Namespace) -> None:
    """List and draw the fruit in each image. An unreadable image is named and skipped."""
    images = [image for path in arguments.paths for image in find_images(path)]
    detector = Detector(arguments.weights, MIN_SCORE if arguments.min_score is None else arguments.min_score)
    folder, skipped = None, 0
    for image in images:
        try:
            rgb = read_rgb(image)
        except HarvestError as error:
            if len(images) == 1:
                raise
            print(f"skipped {error}", file=sys.stderr)
            skipped += 1
            continue
        folder = folder or new_folder(arguments.out, "detect")
        found = detector(rgb)
        Image.fromarray(draw_detections(rgb, found)).save(_free_name(folder, image.stem), quality=90)
        _list(image, found, arguments.json)
    if folder:
        print(f"Drawings are in {folder}", file=sys.stderr)
    if skipped:
        raise HarvestError(f"{skipped} of {len(images)} images could not be read; they are named above")


def _free_name(folder: Path, stem: str) -> Path:
    path, copy = folder / f"{stem}.jpg", 1
    while path.exists():
        copy += 1
        path = folder / f"{stem}-{copy}.jpg"
    return path


def _list(image: Path, found: Detections, as_json: bool) -> None:
    rows = list(zip(found.boxes_xyxy.round(1).tolist(), found.scores.round(4).tolist(), found.labels, strict=True))
    if as_json:
        fruits = [{"box_xyxy": box, "score": score, "label": label} for box, score, label in rows]
        print(json.dumps({"image": str(image), "fruits": fruits}), flush=True)
        return
    print(f"{image}: {len(rows)} found")
    for box, score, label in rows:
        print(f"  {label} {score:.2f}  " + " ".join(f"{edge:6.0f}" for edge in box))


def evaluate(arguments: Namespace) -> None:
    """Print a detector's accuracy. A detector with one class is scored on all boxes, whatever their names."""
    samples, names = read_split(arguments.data, arguments.split)
    detector = Detector(arguments.weights, min_score=0.001)
    if len(detector.labels) == 1:
        names = detector.labels * len(names)
    elif unknown := set(names) - set(detector.labels):
        raise HarvestError(
            f"the detector knows {', '.join(detector.labels)}, not {min(unknown)}; train it on this data"
        )
    found, truth = [], []
    for sample in tqdm(samples, "evaluating", unit="image", leave=False, disable=None):
        rgb = read_rgb(sample.image)
        boxes = detector(rgb)
        found.append(replace(boxes, boxes_xyxy=boxes.boxes_xyxy / np.tile(rgb.shape[1::-1], 2)))
        truth.append(
            Detections(sample.boxes_xyxy, np.ones(len(sample.classes)), tuple(names[n] for n in sample.classes))
        )
    figures = {"images": len(samples), **accuracy(found, truth)}
    print(json.dumps(figures) if arguments.json else "\n".join(f"{key:10}{value}" for key, value in figures.items()))
