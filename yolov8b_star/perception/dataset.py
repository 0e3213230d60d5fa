"""Labelled images in the Ultralytics format."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import read_text, read_yaml, validate
from yolov8b_star.perception.images import find_images
from yolov8b_star.values import Array

MAX_LABEL_BYTES = 1_000_000


class _Description(BaseModel):
    path: str = "."
    train: str | list[str] | None = None
    val: str | list[str] | None = None
    test: str | list[str] | None = None
    names: dict[int, str] | list[str]


@dataclass(frozen=True)
class Sample:
    """An image's boxes (N, 4), as shares of its width and height, and their class numbers."""

    image: Path
    boxes_xyxy: Array
    classes: Array


def read_split(data_yaml: Path, split: str) -> tuple[list[Sample], list[str]]:
    """The samples of one split, and the data set's class names."""
    description = validate(_Description, read_yaml(data_yaml, "data set"), data_yaml)
    numbered = description.names if isinstance(description.names, dict) else dict(enumerate(description.names))
    if not numbered or sorted(numbered) != list(range(len(numbered))):
        raise HarvestError(f"{data_yaml}: number the names from 0, without gaps")
    folders = getattr(description, split)
    if not folders:
        raise HarvestError(f"{data_yaml}: has no {split} split; add `{split}: images/{split}`")
    root = data_yaml.absolute().parent / description.path
    images = [
        file for name in ([folders] if isinstance(folders, str) else folders) for file in find_images(root / name)
    ]
    samples = [_read_sample(image, len(numbered)) for image in images]
    if not any(len(sample.classes) for sample in samples):
        raise HarvestError(f"{data_yaml}: every label file of the {split} split is empty; label some fruit")
    return samples, [numbered[number] for number in sorted(numbered)]


def _read_sample(image: Path, class_count: int) -> Sample:
    path = Path("/labels/".join(str(image).rsplit("/images/", 1))).with_suffix(".txt")
    if not path.is_file():
        raise HarvestError(f"{path}: missing; add the labels of {image.name}, or an empty file if it shows no fruit")
    rows = []
    for number, line in enumerate(read_text(path, "label", MAX_LABEL_BYTES).splitlines(), 1):
        if not line.strip():
            continue
        try:
            label, x, y, width, height = map(float, line.replace(";", " ").replace(",", ".").split())
        except ValueError:
            raise HarvestError(
                f"{path}, line {number}: expected `class x y width height`; found {line[:60]!r}"
            ) from None
        if label not in range(class_count):
            raise HarvestError(
                f"{path}, line {number}: class {label:g} is not among the names; use 0 to {class_count - 1}"
            )
        if not (0 <= x <= 1 and 0 <= y <= 1 and 0 < width <= 1.01 and 0 < height <= 1.01):
            raise HarvestError(
                f"{path}, line {number}: box out of range; divide pixels by the image's width and height"
            )
        rows.append((label, x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    table = np.array(rows).reshape(-1, 5)
    return Sample(image, table[:, 1:].clip(0, 1), table[:, 0].astype(int))
