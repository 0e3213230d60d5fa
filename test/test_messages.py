import json
from pathlib import Path

import numpy as np
import pytest
from ament_index_python.packages import get_package_share_directory
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image, JointState

from yolov8b_star.errors import HarvestError
from yolov8b_star.perception.arm_history import ArmHistory
from yolov8b_star.perception.camera_messages import read_colour, read_depth
from yolov8b_star.ros import boxes, messages
from yolov8b_star.values import Detections, Forecast, Fruit

UPSTREAM_HASHES = {
    "tf2_msgs/msg/TFMessage": "e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087",
    "vision_msgs/msg/Detection2DArray": "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968",
    "vision_msgs/msg/Detection3DArray": "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018",
    "control_msgs/action/FollowJointTrajectory": "738ebcb7a2d7cfa42f9f1001cc99ce3a4383d1cfe508015d9be8485e4b1c66f6",
    "control_msgs/action/GripperCommand": "e17c0e644eccf14bea84a0a93e0977182872c2eb7873ca6694900059b46dbc84",
    "control_msgs/action/ParallelGripperCommand": "adfd3c1ebe8abc38ebcc0e454b6423d291d4010dd5697d14eca5b9be4726ae18",
}


def over_the_wire(message):
    return deserialize_message(serialize_message(message), type(message))


def padded(pixels, encoding):
    rows = b"".join(row.tobytes() + b"\x07" * 4 for row in pixels)
    size = {"height": len(pixels), "width": pixels.shape[1], "step": len(rows) // len(pixels)}
    return Image(**size, encoding=encoding, is_bigendian=int(pixels.dtype.byteorder == ">"), data=rows)


@pytest.mark.parametrize(("name", "digest"), UPSTREAM_HASHES.items())
def test_the_generated_interfaces_are_the_ones_that_real_drivers_use(name, digest):
    package, kind = name.split("/", 1)
    hashes = json.loads(Path(get_package_share_directory(package), f"{kind}.json").read_text())["type_hashes"]
    assert {entry["type_name"]: entry["hash_string"] for entry in hashes}[name] == f"RIHS01_{digest}"


def test_every_colour_encoding_gives_the_same_rgb():
    rgb = np.random.default_rng(0).integers(256, size=(4, 5, 3), dtype=np.uint8)
    for encoding, channels in {"rgb8": [0, 1, 2], "bgr8": [2, 1, 0], "bgra8": [2, 1, 0, 0]}.items():
        assert np.array_equal(read_colour(padded(rgb[..., channels], encoding)), rgb)


def test_depth_takes_its_unit_from_its_encoding():
    for pixels, encoding in ((np.array([[1500, 0]], ">u2"), "16UC1"), (np.array([[1.5, 0]], "<f4"), "32FC1")):
        assert read_depth(padded(pixels, encoding))[0] == pytest.approx([1.5, 0])
    with pytest.raises(HarvestError, match="16UC1"):
        read_depth(padded(np.zeros((1, 1), np.uint8), "mono8"))


def test_joints_are_read_by_name_and_never_wrapped():
    history = ArmHistory(["a", "b"])
    assert history.add(JointState(name=["b"], position=[2.0]), False) is None
    assert "lacks a" in history.problem
    message = JointState(
        header=messages.header(5), name=["b", "x", "a"], position=[6.0, np.nan, 1.0], velocity=[np.nan]
    )
    assert history.add(message, False).joints.tolist() == [1, 6]
    assert history.add(JointState(header=messages.header(6), name=["finger"], position=[0.5]), False) is None
    assert (history.problem, history.positions["finger"]) == (None, 0.5)
    history.add(JointState(header=messages.header(7), name=["a", "b"], position=[3.0, 6.0]), False)
    assert history.at(5.5).joints.tolist() == [1.5, 6]
    assert history.at(7.1) is None


@pytest.mark.parametrize("count", [0, 3])
def test_values_survive_the_wire(count):
    random = np.random.default_rng(0)
    forecast = Forecast(
        12.5, np.arange(count) + 2**25, np.array([0, 0.5]), random.random((count, 2, 3)), random.random((count, 2))
    )
    again = messages.read_forecast(over_the_wire(messages.forecast_message(forecast)))
    assert (again.stamp, again.ids.tolist()) == (12.5, forecast.ids.tolist())
    assert np.append(again.mean, again.spread) == pytest.approx(np.append(forecast.mean, forecast.spread))

    fruits = [Fruit(n, random.random(3), random.random((3, 3)), 0.06, 0.9, 0.4, 12.25) for n in range(count)]
    assert repr(list(messages.read_fruits(over_the_wire(messages.fruits_message(12.5, fruits))))) == repr(fruits)

    found = Detections(np.tile([1.0, 2, 30, 50], (count, 1)), np.full(count, 0.5), ("fruit",) * count)
    assert repr(boxes.read_detections(over_the_wire(boxes.detections_message(messages.header(1), found)))) == repr(
        found
    )
