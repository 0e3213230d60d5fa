"""A camera's frames, or the localizer's tracks, from a ROS 2 bag, read without ROS."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore

from yolov8b_star.errors import HarvestError, UnreadableError
from yolov8b_star.perception.camera_messages import DEPTH_ENCODINGS, SLOP, seconds
from yolov8b_star.perception.clouds import read_tracks
from yolov8b_star.values import Tracks

IMAGE, COMPRESSED, INFO = (f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo"))
BACKLOG = 30
"""How many later frames may be recorded before an image's partner."""
MAX_TRACK_FRAMES = 110_000
_TYPES = get_typestore(Stores.ROS2_JAZZY)


class Bag:
    """The colour images of one camera, each with its depth image if there is one. `info` is their CameraInfo."""

    def __init__(self, path: Path, colour_topic: str | None, depth_topic: str | None) -> None:
        self._path = path
        with _opened(self._path) as reader:
            topics = {
                name: topic
                for name, topic in reader.topics.items()
                if topic.msgtype in (IMAGE, COMPRESSED, INFO) and topic.msgcount
            }
            duration = reader.duration * 1e-9
            firsts = {name: next(_read(reader, [name]))[1] for name in topics}
        infos = {name: firsts.pop(name) for name, topic in topics.items() if topic.msgtype == INFO}
        depths = [name for name, image in firsts.items() if image.encoding in DEPTH_ENCODINGS]
        colours = [name for name in firsts if name not in depths]
        likely = [name for name in colours if not firsts[name].encoding.startswith("mono") and "fruits/" not in name]
        self._colour = self._choose("colour", colour_topic, colours, likely)
        self.camera_frame, self.length = firsts[self._colour].header.frame_id, topics[self._colour].msgcount
        alike = [name for name, each in (firsts | infos).items() if each.header.frame_id == self.camera_frame]
        self._depth, self.info = None, None
        if depths or depth_topic:
            self._depth = self._choose("depth", depth_topic, depths, [name for name in depths if name in alike])
            beside = [name for name in infos if self._colour.startswith(name.removesuffix("camera_info"))]
            if not (fitting := beside or [name for name in infos if name in alike]):
                raise UnreadableError(f"{path}: has no camera_info for {self._colour}; record that topic too")
            self.info = infos[max(fitting, key=len)]
            if "rect" in self._colour:  # Rectified images follow the projection matrix, and have no distortion.
                self.info.k, self.info.d = self.info.p.reshape(3, 4)[:, :3].ravel(), np.zeros(0)
        self.rate = self.length / max(duration, 1e-3)

    def __iter__(self) -> Iterator[tuple[Any, Any | None]]:
        waiting: deque[Any] = deque()
        depths: deque[Any] = deque(maxlen=2 * BACKLOG)

        def partner(colour: Any) -> Any | None:
            stamp = seconds(colour.header.stamp)
            return next((depth for depth in depths if abs(seconds(depth.header.stamp) - stamp) < SLOP), None)

        with _opened(self._path) as reader:
            for topic, image in _read(reader, [self._colour, self._depth]):
                (waiting if topic == self._colour else depths).append(image)
                while waiting and (not self._depth or len(waiting) > BACKLOG or partner(waiting[0])):
                    yield waiting[0], partner(waiting.popleft())
        yield from ((colour, partner(colour)) for colour in waiting)

    def _choose(self, what: str, wanted: str | None, topics: Sequence[str], likely: Sequence[str]) -> str:
        """The topic that was asked for, or the only likely one. A raw topic stands for its compressed twin."""
        if wanted:
            likely = [name for name in topics if name.strip("/") == wanted.strip("/")]
        choices = [name for name in (likely if wanted else likely or topics) if name.rpartition("/")[0] not in likely]
        if len(choices) != 1:
            advice = f"give --{what}-topic one of {', '.join(topics)}" if topics else "record the camera's topics"
            raise UnreadableError(f"{self._path}: has {len(choices) or 'no'} such {what} image topics; {advice}")
        return choices[0]


def recorded_tracks(path: Path) -> list[Tracks]:
    """The frames on a bag's `canopy/tracks` topic."""
    with _opened(path) as reader:
        topics = {name: topic.msgcount for name, topic in reader.topics.items() if name.endswith("canopy/tracks")}
        if len(topics) != 1:
            raise UnreadableError(f"{path}: has {len(topics) or 'no'} canopy/tracks topics; record one localizer's")
        if sum(topics.values()) > MAX_TRACK_FRAMES:
            raise UnreadableError(f"{path}: over the limit of {MAX_TRACK_FRAMES} frames of tracks; record less")
        return [read_tracks(message) for _, message in _read(reader, list(topics))]


def recorded(path: Path, names: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """The messages of these topics, in whatever namespace, each with the name that was asked for."""
    with _opened(path) as reader:
        asked = {topic: name for topic in reader.topics for name in names if topic.endswith(f"/{name.lstrip('/')}")}
        if asked:  # Asking for no topic would give them all.
            yield from ((asked[topic], message) for topic, message in _read(reader, list(asked)))


@contextmanager
def _opened(path: Path) -> Iterator[Reader]:
    try:
        with Reader(path) as reader:
            yield reader
    except HarvestError:
        raise
    except Exception as error:  # Each storage and compression library has errors of its own.
        raise UnreadableError(
            f"{path}: not a readable ROS 2 bag ({error}); copy it again, or mend it with "
            "`mcap recover` or `ros2 bag reindex`"
        ) from None


def _read(reader: Reader, topics: Sequence[str | None]) -> Iterator[tuple[str, Any]]:
    for connection, _, data in reader.messages([each for each in reader.connections if each.topic in topics]):
        message = _TYPES.deserialize_cdr(data, connection.msgtype)
        yield connection.topic, _unpacked(message) if connection.msgtype == COMPRESSED else message


def _unpacked(message: Any) -> SimpleNamespace:
    """A CompressedImage with the fields of an Image."""
    is_depth = "compressedDepth" in message.format  # Twelve bytes come before its PNG: a code and two floats.
    pixels = cv2.imdecode(message.data[12 * is_depth :], cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError(f"an image in the format {message.format} is no JPEG or PNG")
    if is_depth and message.format.startswith("32FC1"):
        scale, offset = np.frombuffer(message.data, "<f4", 2, 4)
        pixels = np.where(pixels > 0, scale / (pixels - offset), np.float32(0))
    channels = pixels.size // (pixels.shape[0] * pixels.shape[1])
    names = {"uint8": {1: "mono8", 3: "bgr8", 4: "bgra8"}, "uint16": {1: "16UC1"}, "float32": {1: "32FC1"}}
    layout = {"height": pixels.shape[0], "width": pixels.shape[1], "step": pixels.strides[0], "is_bigendian": False}
    encoding = names[pixels.dtype.name][channels]
    return SimpleNamespace(header=message.header, encoding=encoding, data=pixels.ravel().view(np.uint8), **layout)
