"""Labelled images in the Ultralytics format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from yolov8b_star.errors import HarvestError, say_once
from yolov8b_star.files import find_files, read_text
from yolov8b_star.images import SUFFIXES
from yolov8b_star.values import Array
from yolov8b_star.yaml_files import read_yaml, validate

MAX_LABEL_BYTES, MAX_LIST_BYTES = 1_000_000, 100_000_000
MAX_CLASSES = 1000


class _Description(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: str = "."
    train: str | list[str] | None = None
    val: str | list[str] | None = None
    test: str | list[str] | None = None
    names: dict[int, str] | list[str]
    kpt_shape: list[int] | None = None


@dataclass(frozen=True)
class Sample:
    """An image's boxes (N, 4), as shares of its width and height, and their class numbers."""

    image: Path
    boxes_xyxy: Array
    classes: Array

    def boxes_in(self, rgb: Array) -> Array:
        """The boxes in the pixels of the image, at whatever scale."""
        return self.boxes_xyxy * (rgb.shape[1::-1] * 2)


class DataSet:
    """What a `data.yaml` describes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._description = validate(_Description, read_yaml(path, "data set"), path)
        if self._description.kpt_shape:
            raise HarvestError(f"{path}: has keypoints, which would be read as outlines; export it with boxes alone")
        names = self._description.names
        numbered = names if isinstance(names, dict) else dict(enumerate(names))
        if not numbered or sorted(numbered) != list(range(len(numbered))):
            raise HarvestError(f"{path}: number the names from 0, without gaps")
        self.names = [numbered[number] for number in sorted(numbered)]
        if len(self.names) > MAX_CLASSES or len(set(self.names)) < len(self.names):
            raise HarvestError(f"{path}: give each class a name of its own, and at most {MAX_CLASSES} classes")

    @property
    def checking_split(self) -> str:
        """The split by which training is watched."""
        return "val" if self._description.val else "train"

    def spread(self, split: str, count: int) -> list[Sample]:
        """Up to `count` samples, evenly from those with fruit and those without, and never none with fruit."""
        samples = sorted(self.read(split), key=lambda sample: not len(sample.classes))
        return samples[:: -(-len(samples) // count)]

    def read(self, split: str) -> list[Sample]:
        """The samples of one split. Empty label files are named on standard error."""
        entries = getattr(self._description, split)
        if not entries:
            raise HarvestError(f"{self.path}: has no {split} split; add `{split}: images/{split}`")
        images = [
            file for entry in ([entries] if isinstance(entries, str) else entries) for file in self._images(entry)
        ]
        samples = [_read_sample(image, len(self.names)) for image in images]
        empty = [str(_label_path(sample.image)) for sample in samples if not len(sample.classes)]
        if len(empty) == len(samples):
            first = f", from {empty[0]} on" if empty else ""
            raise HarvestError(f"{self.path}: every label file of the {split} split is empty{first}; label some fruit")
        if empty:
            more = f" and {len(empty) - 3} more" if len(empty) > 3 else ""
            say_once(f"empty, so taken to show no fruit: {', '.join(empty[:3])}{more}")
        return samples

    def _images(self, entry: str) -> list[Path]:
        beside, given, entry = self.path.absolute().parent, self._description.path, entry.replace("\\", "/")
        # `path` may be left over from another computer. Roboflow writes `../train/images` for a folder beside the file.
        places = [beside / given / entry, beside / entry, beside / entry.removeprefix("../")]
        path = next(filter(Path.exists, places), places[0])
        if path.suffix.lower() != ".txt":
            return find_files(path, SUFFIXES, "images")
        lines = (line.strip().replace("\\", "/") for line in read_text(path, "image list", MAX_LIST_BYTES).splitlines())
        return [file for line in lines if line for file in find_files(path.parent / line, SUFFIXES, "images")]


def _label_path(image: Path) -> Path:
    return Path("/labels/".join(str(image).rsplit("/images/", 1))).with_suffix(".txt")


def _read_sample(image: Path, class_count: int) -> Sample:
    path = _label_path(image)
    if not path.is_file():
        raise HarvestError(f"{path}: missing; add the labels of {image.name}, or an empty file if it shows no fruit")
    lines = enumerate(read_text(path, "label", MAX_LABEL_BYTES).splitlines(), 1)
    rows = [_read_box(line, class_count, f"{path}, line {number}") for number, line in lines if line.strip()]
    table = np.array(list(dict.fromkeys(rows))).reshape(-1, 5)
    return Sample(image, table[:, 1:].clip(0, 1), table[:, 0].astype(int))


def _read_box(line: str, class_count: int, place: str) -> Sequence[float]:
    """The class and corners of a box, or of the box round an outline of three or more points."""
    try:
        label, *numbers = map(float, line.replace(";", " ").replace(",", ".").split())
        if len(numbers) > 4 and len(numbers) % 2 == 0:
            low, high = np.percentile(np.reshape(numbers, (-1, 2)), (0, 100), axis=0)
            numbers = [*(low + high) / 2, *(high - low)]
        x, y, width, height = numbers
    except ValueError:
        raise HarvestError(f"{place}: expected `class x y width height`; found {line[:60]!r}") from None
    if label not in range(class_count):
        raise HarvestError(f"{place}: class {label:g} is not among the names; use 0 to {class_count - 1}")
    if not (0 <= x <= 1 and 0 <= y <= 1 and 0 < width <= 1.01 and 0 < height <= 1.01):
        raise HarvestError(f"{place}: box out of range; give a size above 0, and divide pixels by the image's size")
    return label, x - width / 2, y - height / 2, x + width / 2, y + height / 2
