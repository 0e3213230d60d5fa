"""Arrays as camera messages. `perception.camera_messages` reads them."""

import array

import numpy as np
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from yolov8b_star.values import Array, Intrinsics


def image_message(header: Header, pixels: Array) -> Image:
    """RGB as rgb8, or depth in metres as 16UC1."""
    encoding = "rgb8"
    if pixels.ndim == 2:
        encoding, pixels = "16UC1", (pixels * 1000 + 0.5).astype("<u2")
    height, width = pixels.shape[:2]
    data = array.array("B", pixels.tobytes())
    return Image(header=header, height=height, width=width, encoding=encoding, step=len(data) // height, data=data)


def info_message(header: Header, camera: Intrinsics) -> CameraInfo:
    matrix = np.column_stack([camera.matrix, np.zeros(3)])
    lens = {
        "distortion_model": "plumb_bob",
        "d": [0.0] * 5,
        "k": matrix[:, :3].ravel(),
        "r": np.eye(3).ravel(),
        "p": matrix.ravel(),
    }
    return CameraInfo(header=header, width=camera.width, height=camera.height, **lens)
