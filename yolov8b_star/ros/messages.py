"""The stages' values as standard messages, and back."""

import array
from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import Point, PoseStamped, TransformStamped
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from vision_msgs.msg import Detection3D, Detection3DArray

from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.perception.clouds import cloud_type, read_cloud
from yolov8b_star.ros.boxes import hypothesis
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import BASE_FRAME, Array, Forecast, Fruit, Tracks

REST_FIELDS = ("rest_x", "rest_y", "rest_z")


def _split(time: float) -> dict[str, int]:
    return dict(zip(("sec", "nanosec"), divmod(round(time * 1e9), 10**9), strict=True))


def header(time: float, frame: str = BASE_FRAME) -> Header:
    return Header(stamp=Time(**_split(time)), frame_id=frame)


def point(xyz: Array) -> Point:
    return Point(x=float(xyz[0]), y=float(xyz[1]), z=float(xyz[2]))


def transform_message(time: float, parent: str, child: str, parent_from_child: Array) -> TransformStamped:
    message = TransformStamped(header=header(time, parent), child_frame_id=child)
    shift, turn = message.transform.translation, message.transform.rotation
    shift.x, shift.y, shift.z = parent_from_child[:3, 3].tolist()
    turn.x, turn.y, turn.z, turn.w = Rotation.from_matrix(parent_from_child[:3, :3]).as_quat().tolist()
    return message


def read_aim(message: PoseStamped) -> tuple[Array, Array] | None:
    """A pose's position and its x axis, which rviz draws as the arrow; None if it is no pose."""
    at, turn = message.pose.position, message.pose.orientation
    values = np.array([at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w])
    if not np.isfinite(values).all() or np.linalg.norm(values[3:]) < 0.5:
        return None
    return values[:3], Rotation.from_quat(values[3:]).as_matrix()[:, 0]


def fruits_message(stamp: float, fruits: Sequence[Fruit], frame: str = BASE_FRAME) -> Detection3DArray:
    """Each fruit's own header says when it was last seen. Its results are `ripe` and `visible`, as shares."""
    message = Detection3DArray(header=header(stamp, frame))
    for fruit in fruits:
        results = [hypothesis("ripe", fruit.ripeness), hypothesis("visible", fruit.visible)]
        detection = Detection3D(header=header(fruit.seen_at, frame), id=str(fruit.track), results=results)
        detection.bbox.center.position = results[0].pose.pose.position = point(fruit.centre)
        detection.bbox.size.x = detection.bbox.size.y = detection.bbox.size.z = fruit.diameter
        results[0].pose.covariance.reshape(6, 6)[:3, :3] = fruit.covariance
        message.detections.append(detection)
    return message


def read_fruits(message: Detection3DArray) -> tuple[Fruit, ...]:
    fruits = []
    for detection in message.detections:
        (ripe, visible), at = detection.results, detection.bbox.center.position
        centre, covariance = np.array([at.x, at.y, at.z]), np.reshape(ripe.pose.covariance, (6, 6))[:3, :3]
        shares = (ripe.hypothesis.score, visible.hypothesis.score)
        fruits.append(
            Fruit(
                int(detection.id), centre, covariance, detection.bbox.size.x, *shares, seconds(detection.header.stamp)
            )
        )
    return tuple(fruits)


def cloud_message(stamp: float, points: Array, frame: str = BASE_FRAME, **extra: ArrayLike) -> PointCloud2:
    """Points with extra fields."""
    columns = {"x": points[:, 0], "y": points[:, 1], "z": points[:, 2], **extra}
    table = np.empty(len(points), cloud_type(list(columns)))
    fields = []
    for index, (name, values) in enumerate(columns.items()):
        table[name] = values
        fields.append(
            PointField(
                name=name,
                offset=4 * index,
                count=1,
                datatype=PointField.UINT32 if name == "track" else PointField.FLOAT32,
            )
        )
    layout = {
        "height": 1,
        "width": len(table),
        "point_step": table.itemsize,
        "row_step": table.nbytes,
        "is_dense": True,
    }
    return PointCloud2(header=header(stamp, frame), fields=fields, data=array.array("B", table.tobytes()), **layout)


def tracks_message(tracks: Tracks, frame: str = BASE_FRAME) -> PointCloud2:
    return cloud_message(tracks.stamp, tracks.points, frame, track=tracks.ids)


def forecast_message(forecast: Forecast, frame: str = BASE_FRAME) -> PointCloud2:
    count, steps = forecast.spread.shape
    rests = dict(zip(REST_FIELDS, np.repeat(forecast.resting, steps, axis=0).T, strict=True))
    fields = {"track": np.repeat(forecast.ids, steps), "ahead": np.tile(forecast.ahead, count)}
    return cloud_message(
        forecast.stamp, forecast.mean.reshape(-1, 3), frame, **fields, spread=forecast.spread.ravel(), **rests
    )


def read_forecast(message: PointCloud2) -> Forecast:
    points, table = read_cloud(message)
    ahead = np.unique(table["ahead"]).astype(float) if len(table) else np.zeros(1)
    rows, mean = table.reshape(-1, len(ahead)), points.reshape(-1, len(ahead), 3)
    has_rest = set(REST_FIELDS) <= {field.name for field in message.fields}
    rest = np.stack([rows[name][:, 0] for name in REST_FIELDS], axis=1, dtype=float) if has_rest else None
    ids, spread = rows["track"][:, 0].astype(int), rows["spread"].astype(float)
    return Forecast(seconds(message.header.stamp), ids, ahead, mean, spread, rest)


def trajectory_message(trajectory: Trajectory, joint_names: list[str]) -> JointTrajectory:
    """Stamped with the trajectory's first time."""
    delays = (Duration(**_split(time)) for time in (trajectory.times - trajectory.times[0]).tolist())
    rows = zip(trajectory.positions.tolist(), trajectory.velocities.tolist(), delays, strict=True)
    points = [JointTrajectoryPoint(positions=q, velocities=v, time_from_start=delay) for q, v, delay in rows]
    return JointTrajectory(header=header(float(trajectory.times[0])), joint_names=joint_names, points=points)
