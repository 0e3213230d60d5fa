"""Camera messages to arrays and back, without cv_bridge."""

import array

import cv2
import numpy as np
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from yolov8b_star.errors import HarvestError
from yolov8b_star.values import Array, Intrinsics

COLOUR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
}
DEPTH_ENCODINGS = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}


def _pixels(message: Image, kind: str, channels: int) -> Array:
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    if len(message.data) != message.height * message.step or message.step < message.width * channels * dtype.itemsize:
        raise HarvestError(
            f"a {message.width}x{message.height} {message.encoding} image has {len(message.data)} bytes; "
            "check the camera's driver"
        )
    strides = (message.step, channels * dtype.itemsize, dtype.itemsize)
    return np.ndarray((message.height, message.width, channels), dtype, message.data, 0, strides)


def read_colour(message: Image) -> Array:
    """H x W x 3 RGB."""
    if message.encoding not in COLOUR_ENCODINGS:
        raise HarvestError(
            f"colour is encoded as {message.encoding}; set the camera to one of {', '.join(COLOUR_ENCODINGS)}"
        )
    channels, conversion = COLOUR_ENCODINGS[message.encoding]
    pixels = np.ascontiguousarray(_pixels(message, "u1", channels))
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def read_depth(message: Image) -> Array:
    """Metres, with 0 for no return."""
    if message.encoding not in DEPTH_ENCODINGS:
        raise HarvestError(
            f"depth is encoded as {message.encoding}; set the camera to one of {', '.join(DEPTH_ENCODINGS)}"
        )
    kind, metres = DEPTH_ENCODINGS[message.encoding]
    depth = _pixels(message, kind, 1)[..., 0].astype(np.float32) * np.float32(metres)
    return np.nan_to_num(depth, copy=False, nan=0, posinf=0, neginf=0) if kind == "f4" else depth


def read_intrinsics(message: CameraInfo) -> Intrinsics:
    fx, _, cx, _, fy, cy = map(float, message.k[:6])
    if not (fx > 0 and fy > 0):
        raise HarvestError("the camera's info has no focal length; calibrate the camera's lens")
    return Intrinsics(message.width, message.height, fx, fy, cx, cy)


def image_message(header: Header, pixels: Array) -> Image:
    """RGB as rgb8, or depth in metres as 16UC1."""
    encoding = "rgb8"
    if pixels.ndim == 2:
        encoding, pixels = "16UC1", (pixels * 1000 + 0.5).astype("<u2")
    height, width = pixels.shape[:2]
    data = array.array("B", pixels.tobytes())
    return Image(header=header, height=height, width=width, encoding=encoding, step=len(data) // height, data=data)


def info_message(header: Header, camera: Intrinsics) -> CameraInfo:
    matrix = np.array([[camera.fx, 0, camera.cx, 0], [0, camera.fy, camera.cy, 0], [0, 0, 1, 0]])
    lens = {
        "distortion_model": "plumb_bob",
        "d": [0.0] * 5,
        "k": matrix[:, :3].ravel(),
        "r": np.eye(3).ravel(),
        "p": matrix.ravel(),
    }
    return CameraInfo(header=header, width=camera.width, height=camera.height, **lens)
