"""The `detect` command."""

import json
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import Image
from tqdm import tqdm

from yolov8b_star import images
from yolov8b_star.cli.depth import Placer, find_depth_images
from yolov8b_star.config import load_config
from yolov8b_star.errors import HarvestError, UnreadableError
from yolov8b_star.files import find_files, new_folder
from yolov8b_star.lens import load_lens
from yolov8b_star.perception import videos
from yolov8b_star.perception.camera_messages import read_colour, read_frame, seconds
from yolov8b_star.perception.detector import Detector
from yolov8b_star.perception.drawing import draw_detections
from yolov8b_star.values import Array, Detections, Frame

BAG_SUFFIXES = (".mcap", ".db3", ".zstd")


def detect(arguments: Namespace) -> None:
    """List and draw the fruit in each image, video and bag. An unreadable file is named and skipped."""
    suffixes = images.SUFFIXES + videos.SUFFIXES + BAG_SUFFIXES
    files = [file for path in arguments.paths for file in find_files(path, suffixes, "images, videos or bags")]
    files = list(dict.fromkeys(_whole_bag(file, arguments.paths) for file in files))
    if (arguments.depth is None) != (arguments.camera_info is None):
        raise HarvestError("--depth and --camera-info go together; give both, or for a bag neither")
    depths = find_depth_images(files, arguments.depth) if arguments.depth else {}
    survey, files, skipped = _Survey(arguments), list(depths) or files, 0
    for file in files:
        try:
            if file.is_dir() or file.suffix.lower() in BAG_SUFFIXES:
                survey.add_bag(file)
            elif file.suffix.lower() in videos.SUFFIXES:
                survey.add_video(file)
            else:
                survey.add_image(file, depths.get(file))
        except UnreadableError as error:
            if len(files) == 1:
                raise
            print(f"skipped {error}", file=sys.stderr)
            skipped += 1
    if survey.drawn:
        print(f"Drawings are in {survey.folder}", file=sys.stderr)
    if skipped:
        raise HarvestError(f"{skipped} of {len(files)} files could not be read; they are named above")


def _whole_bag(file: Path, named: Sequence[Path]) -> Path:
    """A bag's folder stands for its parts, unless one was asked for by name."""
    is_part = file.suffix.lower() in BAG_SUFFIXES and file.with_name("metadata.yaml").is_file()
    return file.parent if is_part and file not in named else file


class _Survey:
    """Lists fruit on standard output, and draws them into a folder that is made when first needed."""

    def __init__(self, arguments: Namespace) -> None:
        options = {
            "detector.weights": arguments.weights and str(arguments.weights),
            "detector.device": arguments.device,
        }
        config = load_config(arguments.config, options | {"localizer.calibration": arguments.calibration})
        settings, self._arguments = config.detector, arguments
        min_score = settings.min_score if arguments.min_score is None else arguments.min_score
        self._lens = arguments.camera_info and load_lens(arguments.camera_info)
        self._placer = Placer(config)
        self._detector = Detector(settings.weights, min_score, device=settings.device, zoom=arguments.zoom)
        config.crop.require_classes(self._detector.labels)
        self._copies: Counter[str] = Counter()
        self.drawn = False

    @cached_property
    def folder(self) -> Path:
        return new_folder(self._arguments.out, "detect")

    def add_image(self, path: Path, depth: Path | None) -> None:
        rgb = images.read_rgb(path)
        found = self._detector(rgb)
        try:
            places = self._placer(Frame(0.0, rgb, images.read_depth(depth), self._lens), found) if depth else None
        except HarvestError as error:
            raise UnreadableError(f"{path}: {error}") from None
        Image.fromarray(draw_detections(rgb, found)).save(self._free_name(path.stem, ".jpg"), quality=90)
        self._list(path, found, places)

    def add_video(self, path: Path) -> None:
        video = videos.VideoReader(path)
        self._add_frames(path, ((time, rgb, None) for time, rgb in video), video.length, video.rate)

    def add_bag(self, path: Path) -> None:
        from yolov8b_star.perception.bags import Bag  # Its message types take a while to load.

        bag, unpaired = Bag(path, self._arguments.colour_topic, self._arguments.depth_topic), 0
        self._placer.require_camera(bag.camera_frame)

        def frames() -> Iterator[tuple[float, Array, Frame | None]]:
            nonlocal unpaired
            for colour, depth in bag:
                frame = depth and read_frame(colour, depth, bag.info)
                unpaired += bag.info is not None and not depth
                yield seconds(colour.header.stamp), frame.rgb if frame else read_colour(colour), frame

        self._add_frames(path, frames(), bag.length, bag.rate)
        if unpaired:
            print(
                f"{path}: {unpaired} of {bag.length} colour images have no depth image with their stamp, and so no "
                "positions; synchronize the streams in the camera's driver (RealSense: enable_sync:=true)",
                file=sys.stderr,
            )

    def _add_frames(
        self, path: Path, frames: Iterable[tuple[float, Array, Frame | None]], length: int, rate: float
    ) -> None:
        shown = tqdm(frames, path.name, length, leave=False, unit="frame", disable=sys.stdout.isatty() or None)
        with closing(videos.VideoWriter(self._free_name(path.absolute().stem, ".mp4"), rate)) as drawing:
            for number, (time, rgb, frame) in enumerate(shown):
                found = self._detector(rgb)
                self._list(path, found, frame and self._placer(frame, found), frame=number, time_s=round(time, 3))
                drawing.add(draw_detections(rgb, found))

    def _free_name(self, stem: str, suffix: str) -> Path:
        path = self.folder / f"{stem}{suffix}"
        while path.exists():
            self._copies[stem] += 1
            path = self.folder / f"{stem}-{self._copies[stem] + 1}{suffix}"
        self.drawn = True
        return path

    def _list(self, path: Path, found: Detections, places: list[dict[str, Any]] | None, **moment: float) -> None:
        rows = zip(found.boxes_xyxy.round(1).tolist(), found.scores.round(4).tolist(), found.labels, strict=True)
        fruits = [{"box_xyxy": box, "score": score, "label": label} for box, score, label in rows]
        for fruit, place in zip(fruits, places or [], strict=False):
            fruit |= place
        frame = {} if places is None else {"position_frame": self._placer.frame}
        if self._arguments.json:
            print(json.dumps({"image": str(path), **moment, **frame, "fruits": fruits}), flush=True)
            return
        placed = frame and f", {sum(bool(fruit['position_m']) for fruit in fruits)} placed in {self._placer.frame}"
        where = f"{path}, frame {moment['frame']}" if moment else path
        print(f"{where}: {len(fruits)} found{placed or ''}")
        for fruit in [] if moment else fruits:
            line = f"  {fruit['label']} {fruit['score']:.2f}  " + " ".join(f"{edge:6.0f}" for edge in fruit["box_xyxy"])
            if fruit.get("position_m"):
                line += "   at {:6.3f} {:6.3f} {:6.3f} m".format(*fruit["position_m"])
                line += f", {1000 * fruit['diameter_m']:3.0f} mm, {fruit['ripeness']:4.0%} ripe"
            print(line)
