"""Fruit, keep-out boxes and the planned path, as rviz draws them."""

from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from yolov8b_star.config import Config
from yolov8b_star.planning.body import keep_out_boxes
from yolov8b_star.ros.messages import header, point
from yolov8b_star.values import Array, Fruit

RIPE, UNRIPE = ColorRGBA(r=1.0, g=0.4, b=0.1, a=1.0), ColorRGBA(r=0.5, g=0.8, b=0.2, a=1.0)
PATH, KEEP_OUT = ColorRGBA(r=1.0, g=0.0, b=0.8, a=1.0), ColorRGBA(r=1.0, g=0.9, b=0.0, a=0.4)


def markers_message(frame: str, fruits: Sequence[Fruit], tool_path: Array | None, config: Config) -> MarkerArray:
    """Replaces all earlier markers."""
    markers = [Marker(header=header(0.0, frame), action=Marker.DELETEALL)]

    def add(group: str, number: int, kind: int, sizes: Array, colour: ColorRGBA, centre: Array) -> None:
        scale = Vector3(**dict(zip("xyz", sizes.tolist(), strict=True)))
        markers.append(Marker(header=header(0.0, frame), ns=group, id=number, type=kind, scale=scale, color=colour))
        markers[-1].pose.position = point(centre)

    for fruit in fruits:
        colour = RIPE if fruit.ripeness >= config.harvest.min_ripeness else UNRIPE
        add("fruit", fruit.track, Marker.SPHERE, np.full(3, fruit.diameter), colour, fruit.centre)
    for number, (centre, half) in enumerate(keep_out_boxes(config.planner)):
        add("keep_out", number, Marker.CUBE, 2 * half, KEEP_OUT, centre)
    if tool_path is not None:
        add("path", 0, Marker.LINE_STRIP, np.array([0.006, 0, 0]), PATH, np.zeros(3))
        markers[-1].points = [point(xyz) for xyz in tool_path]
    return MarkerArray(markers=markers)
