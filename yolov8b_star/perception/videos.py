"""Video files, read and written a frame at a time."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2

from yolov8b_star.errors import HarvestError, UnreadableError
from yolov8b_star.values import Array

SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
MAX_WRITTEN_SIDE = 3840
MIN_READ_SHARE = 0.9
"""Some containers give only an estimate of their length."""


class VideoReader:
    """RGB frames, turned upright, with their times in seconds."""

    def __init__(self, path: Path) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._path, self._capture = path, cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.grab():
            raise UnreadableError(f"{path}: not a readable video; save it again as MP4 with H.264")
        self.rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.length = max(0, round(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))

    def __iter__(self) -> Iterator[tuple[float, Array]]:
        count, time, frame = 0, 0.0, self._capture.retrieve()[1]
        while frame is not None:
            count, time = count + 1, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield time, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            frame = self._capture.read()[1]
        if max(count, time * self.rate + 1) < MIN_READ_SHARE * self.length:
            raise UnreadableError(f"{self._path}: breaks off after {count} of {self.length} frames; copy it again")


class VideoWriter:
    """An MP4 file of the size of its first frame, which is readable once closed."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate, self._writer = path, round(min(max(rate, 1), 600), 2), cv2.VideoWriter()

    def add(self, rgb: Array) -> None:
        if not self._writer.isOpened():
            scale = min(1, MAX_WRITTEN_SIDE / max(rgb.shape))
            self._size = [max(2, int(side * scale / 2) * 2) for side in rgb.shape[1::-1]]
            if not self._writer.open(str(self._path), cv2.VideoWriter.fourcc(*"mp4v"), self._rate, self._size):
                raise HarvestError(f"{self._path}: could not be written; check the disk")
        self._writer.write(cv2.cvtColor(cv2.resize(rgb, self._size), cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        self._writer.release()
