"""Fruit and the planned path, as rviz draws them."""

from collections.abc import Sequence

from geometry_msgs.msg import Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from yolov8b_star.ros.messages import header, point
from yolov8b_star.values import Array, Fruit

RIPE, UNRIPE = ColorRGBA(r=1.0, g=0.4, b=0.1, a=1.0), ColorRGBA(r=0.5, g=0.8, b=0.2, a=1.0)
PATH = ColorRGBA(r=1.0, g=0.0, b=0.8, a=1.0)


def markers_message(fruits: Sequence[Fruit], min_ripeness: float, tool_path: Array | None) -> MarkerArray:
    """Replaces all earlier markers."""
    markers = [Marker(header=header(0.0), action=Marker.DELETEALL)]
    for fruit in fruits:
        size, colour = (
            Vector3(x=fruit.diameter, y=fruit.diameter, z=fruit.diameter),
            RIPE if fruit.ripeness >= min_ripeness else UNRIPE,
        )
        markers.append(
            Marker(header=header(0.0), ns="fruit", id=fruit.track, type=Marker.SPHERE, scale=size, color=colour)
        )
        markers[-1].pose.position = point(fruit.centre)
    if tool_path is not None:
        points = [point(xyz) for xyz in tool_path]
        markers.append(
            Marker(
                header=header(0.0), ns="path", type=Marker.LINE_STRIP, scale=Vector3(x=0.006), color=PATH, points=points
            )
        )
    return MarkerArray(markers=markers)
