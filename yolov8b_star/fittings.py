"""A driver's URDF describes a bare arm. This fits it with the tool, the bin and a wrist camera."""

import xml.etree.ElementTree as ET

import numpy as np
from numpy.typing import ArrayLike

from yolov8b_star.arm import JOINT_COUNT, OWN_BASE, Arm
from yolov8b_star.config import HardwareConfig
from yolov8b_star.errors import HarvestError
from yolov8b_star.profiles import RobotProfile
from yolov8b_star.shapes import ENVELOPE
from yolov8b_star.values import CameraMount

BIN_SIZE = np.array([0.42, 0.32, 0.21])
CAMERA_RADIUS = 0.05


def fitted_arm(urdf: str, robot: RobotProfile, hardware: HardwareConfig) -> Arm:
    """The arm as it stands. Nothing is guessed: the URDF or the config must say where the tool ends and the bin is."""
    try:
        root = ET.fromstring(urdf)
    except ET.ParseError as error:
        raise HarvestError(f"the URDF cannot be read ({error}); check it with `check_urdf`") from None
    links = {link.get("name") for link in root.findall("link")}
    for key in ("base_frame", "flange_frame"):
        if getattr(robot, key) not in links:
            raise HarvestError(f"the URDF has no link {getattr(robot, key)}; mend {key} in the robot's profile")
    for link, key, meaning in (
        ("tool_tip", "tool_length", "the distance from the flange to the cup's lip"),
        ("bin_rim", "bin_rim", f"the middle of the bin's opening, as [x, y, z] in {robot.base_frame}"),
    ):
        if link in links and getattr(hardware, key):
            raise HarvestError(f"both the URDF's link {link} and hardware.{key} are given; leave one out")
        if link not in links and not getattr(hardware, key):
            raise HarvestError(f"the URDF has no link {link}; in a config, set hardware.{key} to {meaning}")
    _weld(root, robot.base_frame, OWN_BASE, (0, 0, 0))
    if length := hardware.tool_length:
        tool = _weld(root, robot.flange_frame, "tool_tip", (0, 0, length))
        _envelop(tool, (0, 0, -length / 2), "cylinder", radius=hardware.tool_radius, length=length)
    if hardware.bin_rim:
        crate = _weld(root, robot.base_frame, "bin_rim", hardware.bin_rim)
        _envelop(crate, (0, 0, -BIN_SIZE[2] / 2), "box", size=BIN_SIZE)
    return Arm(ET.tostring(root, encoding="unicode"))


def planned_arm(arm: Arm, camera: CameraMount | None) -> Arm:
    """The same arm for the planner, with room for a camera on it, and for all that the last joint swings round."""
    root = ET.fromstring(arm.urdf)
    if camera and 0 < arm.links[camera.link][0] <= JOINT_COUNT:
        housing = _weld(root, camera.link, "harvest_camera", camera.link_from_camera[:3, 3])
        _envelop(housing, (0, 0, 0), "sphere", radius=CAMERA_RADIUS)
    return Arm(ET.tostring(root, encoding="unicode"), swept=True)


def _text(values: ArrayLike) -> str:
    return " ".join(map(str, np.ravel(values).tolist()))


def _weld(root: ET.Element, parent: str, child: str, xyz: ArrayLike) -> ET.Element:
    joint = ET.SubElement(root, "joint", name=f"{parent}-{child}", type="fixed")
    ET.SubElement(joint, "parent", link=parent)
    ET.SubElement(joint, "child", link=child)
    ET.SubElement(joint, "origin", xyz=_text(xyz))
    return ET.SubElement(root, "link", name=child)


def _envelop(link: ET.Element, xyz: ArrayLike, kind: str, **sizes: ArrayLike) -> None:
    collision = ET.SubElement(link, "collision", name=ENVELOPE)
    ET.SubElement(collision, "origin", xyz=_text(xyz))
    ET.SubElement(ET.SubElement(collision, "geometry"), kind, {key: _text(size) for key, size in sizes.items()})
