"""Camera messages as arrays, without cv_bridge. They may come from rclpy or from a bag."""

from typing import Any

import cv2
import numpy as np

from yolov8b_star.errors import HarvestError
from yolov8b_star.lens import lens_of
from yolov8b_star.perception.frames import HOW_TO_ALIGN
from yolov8b_star.values import Array, Frame, Intrinsics

COLOUR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
}
DEPTH_ENCODINGS = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}
SLOP = 0.008
"""Colour and depth belong together within half a frame at 60 Hz."""


def seconds(stamp: Any) -> float:
    """Of a Time or a Duration."""
    return stamp.sec + stamp.nanosec * 1e-9


def _pixels(message: Any, kind: str, channels: int) -> Array:
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    if len(message.data) != message.height * message.step or message.step < message.width * channels * dtype.itemsize:
        raise HarvestError(
            f"a {message.width}x{message.height} {message.encoding} image has {len(message.data)} bytes; "
            "check the camera's driver"
        )
    strides = (message.step, channels * dtype.itemsize, dtype.itemsize)
    return np.ndarray((message.height, message.width, channels), dtype, message.data, 0, strides)


def read_colour(message: Any) -> Array:
    """H x W x 3 RGB."""
    if message.encoding not in COLOUR_ENCODINGS:
        raise HarvestError(
            f"colour is encoded as {message.encoding}; set the camera to one of {', '.join(COLOUR_ENCODINGS)}"
        )
    channels, conversion = COLOUR_ENCODINGS[message.encoding]
    pixels = np.require(_pixels(message, "u1", channels), requirements=["C", "W"])
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def read_depth(message: Any) -> Array:
    """Metres. Where there is no return, it has 0, NaN or infinity."""
    if message.encoding not in DEPTH_ENCODINGS:
        raise HarvestError(
            f"depth is encoded as {message.encoding}; set the camera to one of {', '.join(DEPTH_ENCODINGS)}"
        )
    kind, metres = DEPTH_ENCODINGS[message.encoding]
    return np.multiply(_pixels(message, kind, 1)[..., 0], np.float32(metres), dtype=np.float32)


def read_intrinsics(message: Any) -> Intrinsics:
    fields = {name: getattr(message, name) for name in ("width", "height", "k", "d", "distortion_model")}
    return lens_of(fields, "the camera's info")


def read_frame(colour: Any, depth: Any, info: Any) -> Frame:
    """Three messages as one frame."""
    if depth.header.frame_id != colour.header.frame_id:
        raise HarvestError(
            f"colour is in {colour.header.frame_id} but depth is in {depth.header.frame_id}; {HOW_TO_ALIGN}"
        )
    return Frame(seconds(colour.header.stamp), read_colour(colour), read_depth(depth), read_intrinsics(info))
