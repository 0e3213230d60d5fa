"""The `detect` command."""

import json
import sys
from argparse import Namespace
from collections import Counter
from contextlib import closing
from functools import cached_property
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from yolov8b_star import images
from yolov8b_star.errors import HarvestError, UnreadableError
from yolov8b_star.files import find_files, new_folder
from yolov8b_star.perception import videos
from yolov8b_star.perception.detector import Detector
from yolov8b_star.perception.drawing import draw_detections
from yolov8b_star.values import MIN_SCORE, Detections


def detect(arguments: Namespace) -> None:
    """List and draw the fruit in each image and video. An unreadable file is named and skipped."""
    suffixes = images.SUFFIXES + videos.SUFFIXES
    files = [file for path in arguments.paths for file in find_files(path, suffixes, "images or videos")]
    min_score = MIN_SCORE if arguments.min_score is None else arguments.min_score
    detector = Detector(arguments.weights, min_score, device=arguments.device, zoom=arguments.zoom)
    survey = _Survey(detector, arguments.out, arguments.json)
    skipped = 0
    for file in files:
        try:
            (survey.add_video if file.suffix.lower() in videos.SUFFIXES else survey.add_image)(file)
        except UnreadableError as error:
            if len(files) == 1:
                raise
            print(f"skipped {error}", file=sys.stderr)
            skipped += 1
    if survey.drawn:
        print(f"Drawings are in {survey.folder}", file=sys.stderr)
    if skipped:
        raise HarvestError(f"{skipped} of {len(files)} files could not be read; they are named above")


class _Survey:
    """Lists fruit on standard output, and draws them into a folder that is made when first needed."""

    def __init__(self, detector: Detector, out: Path | None, as_json: bool) -> None:
        self._detector, self._out, self._as_json = detector, out, as_json
        self._copies: Counter[str] = Counter()
        self.drawn = False

    @cached_property
    def folder(self) -> Path:
        return new_folder(self._out, "detect")

    def add_image(self, path: Path) -> None:
        rgb = images.read_rgb(path)
        found = self._detector(rgb)
        Image.fromarray(draw_detections(rgb, found)).save(self._free_name(path.stem, ".jpg"), quality=90)
        self._list(path, found)

    def add_video(self, path: Path) -> None:
        video = videos.VideoReader(path)
        with closing(videos.VideoWriter(self._free_name(path.stem, ".mp4"), video.rate)) as drawing:
            frames = tqdm(
                video, path.name, video.length, leave=False, unit="frame", disable=sys.stdout.isatty() or None
            )
            for frame, (time, rgb) in enumerate(frames):
                found = self._detector(rgb)
                drawing.add(draw_detections(rgb, found))
                self._list(path, found, frame=frame, time_s=round(time, 3))

    def _free_name(self, stem: str, suffix: str) -> Path:
        path = self.folder / f"{stem}{suffix}"
        while path.exists():
            self._copies[stem] += 1
            path = self.folder / f"{stem}-{self._copies[stem] + 1}{suffix}"
        self.drawn = True
        return path

    def _list(self, path: Path, found: Detections, **moment: float) -> None:
        rows = list(zip(found.boxes_xyxy.round(1).tolist(), found.scores.round(4).tolist(), found.labels, strict=True))
        if self._as_json:
            fruits = [{"box_xyxy": box, "score": score, "label": label} for box, score, label in rows]
            print(json.dumps({"image": str(path), **moment, "fruits": fruits}), flush=True)
        elif moment:
            print(f"{path}, frame {moment['frame']}: {len(rows)} found")
        else:
            print(f"{path}: {len(rows)} found")
            for box, score, label in rows:
                print(f"  {label} {score:.2f}  " + " ".join(f"{edge:6.0f}" for edge in box))
