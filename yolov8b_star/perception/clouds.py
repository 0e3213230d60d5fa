"""Reading the stack's own PointCloud2 messages, from rclpy or from a bag."""

from typing import Any

import numpy as np

from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.values import Array, Tracks


def cloud_type(names: list[str]) -> np.dtype:
    """Each field is float32 but for `track`, which is uint32."""
    return np.dtype([(name, "<u4" if name == "track" else "<f4") for name in names])


def read_cloud(message: Any) -> tuple[Array, Array]:
    """The points, and the table of all fields."""
    table = np.frombuffer(message.data, cloud_type([field.name for field in message.fields]))
    return np.stack([table["x"], table["y"], table["z"]], axis=1, dtype=float), table


def read_tracks(message: Any) -> Tracks:
    points, table = read_cloud(message)
    return Tracks(seconds(message.header.stamp), table["track"].astype(int), points)
