"""The arm's kinematics and shape, read from a URDF."""

import xml.etree.ElementTree as ET
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import xacro
from numba import njit
from scipy.spatial.transform import Rotation

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import share
from yolov8b_star.geometry import pose
from yolov8b_star.values import BASE_FRAME, Array, CameraMount

JOINT_COUNT = 6


@cache
def robot_description() -> str:
    """The shipped harvester as URDF text."""
    return xacro.process_file(str(share("urdf/harvester.urdf.xacro"))).toxml()


class Chain(NamedTuple):
    """What compiled kernels need of an arm. Body 0 is the base; body n turns about the z axis of joint n."""

    parent_from_joint: Array
    last_from_tip: Array
    capsule_bodies: Array
    capsule_ends: Array
    capsule_radii: Array


@dataclass(frozen=True)
class Shape:
    """A cylinder along z (`size` is radius, length) or a box (`size` is x, y, z)."""

    body: int
    body_from_shape: Array
    size: Array
    colour: Array

    @property
    def is_box(self) -> bool:
        return len(self.size) == 3


@njit(cache=True, fastmath=True)
def place_bodies(parent_from_joint: Array, joints: Array, out: Array) -> None:
    """Write the top three rows of base_from_body for bodies 1 to 6 into `out`, whose body 0 is the identity."""
    for n in range(JOINT_COUNT):
        cos, sin, fixed, parent = np.cos(joints[n]), np.sin(joints[n]), parent_from_joint[n], out[n]
        for row in range(3):
            a, b, c = parent[row, 0], parent[row, 1], parent[row, 2]
            x = a * fixed[0, 0] + b * fixed[1, 0] + c * fixed[2, 0]
            y = a * fixed[0, 1] + b * fixed[1, 1] + c * fixed[2, 1]
            out[n + 1, row, 0], out[n + 1, row, 1] = x * cos + y * sin, y * cos - x * sin
            out[n + 1, row, 2] = a * fixed[0, 2] + b * fixed[1, 2] + c * fixed[2, 2]
            out[n + 1, row, 3] = a * fixed[0, 3] + b * fixed[1, 3] + c * fixed[2, 3] + parent[row, 3]


@njit(cache=True)
def _all_bodies(parent_from_joint: Array, joints: Array) -> Array:
    out = np.zeros((len(joints), JOINT_COUNT + 1, 4, 4))
    out[:, 0] = np.eye(4)
    out[:, :, 3, 3] = 1.0
    for n in range(len(joints)):
        place_bodies(parent_from_joint, joints[n], out[n])
    return out


def numbers(element: ET.Element | None, attribute: str, default: str = "0 0 0") -> Array:
    """The numbers in an attribute of a URDF element that may be absent."""
    return np.array((default if element is None else element.get(attribute, default)).split(), float)


def origin(element: ET.Element) -> Array:
    """The transform in an element's `origin` child."""
    child = element.find("origin")
    return pose(Rotation.from_euler("xyz", numbers(child, "rpy")).as_matrix(), numbers(child, "xyz"))


class Arm:
    """A six-joint arm with its tool and platform; by default the shipped harvester.

    The URDF's joints must turn about their z axes. Its moving links must be made of cylinders, each
    of which the planner wraps in a capsule; boxes on the base must be parallel to the base's axes.
    """

    def __init__(self, urdf: str | None = None) -> None:
        self.urdf = urdf or robot_description()
        robot = ET.fromstring(self.urdf)
        self.links: dict[str, tuple[int, Array]] = {BASE_FRAME: (0, np.eye(4))}
        hinges = self._walk(robot)
        self.joint_names = [joint.attrib["name"] for joint, _ in hinges]
        self.lower, self.upper, self.max_velocity = (
            np.concatenate([numbers(joint.find("limit"), key) for joint, _ in hinges])
            for key in ("lower", "upper", "velocity")
        )
        self.shapes = self._shapes(robot)
        self.bin_rim: Array = self.links["bin_rim"][1][:3, 3]
        tubes = [shape for shape in self.shapes if not shape.is_box]
        half_axes = np.array([tube.body_from_shape[:3, 2] * tube.size[1] / 2 for tube in tubes])
        middles = np.array([tube.body_from_shape[:3, 3] for tube in tubes])
        self.chain = Chain(
            np.array([placement for _, placement in hinges]),
            self.links["tool_tip"][1],
            np.array([tube.body for tube in tubes]),
            np.stack([middles - half_axes, middles + half_axes], axis=1),
            np.array([tube.size[0] for tube in tubes]),
        )
        slabs = [(shape.body_from_shape[:3, 3], shape.size / 2) for shape in self.shapes if shape.is_box]
        self.boxes = np.array(slabs).reshape(-1, 2, 3)
        """The platform's boxes, each a centre and its half sizes."""

    def _walk(self, robot: ET.Element) -> list[tuple[ET.Element, Array]]:
        hinges: list[tuple[ET.Element, Array]] = []
        waiting = [BASE_FRAME]
        while waiting:
            parent = waiting.pop()
            body, body_from_parent = self.links[parent]
            for joint in robot.findall(f"joint/parent[@link='{parent}']/.."):
                child, placement = joint.findall("child")[0].attrib["link"], body_from_parent @ origin(joint)
                if joint.get("type") == "fixed":
                    self.links[child] = (body, placement)
                elif body == len(hinges) and numbers(joint.find("axis"), "xyz", "1 0 0").tolist() == [0, 0, 1]:
                    hinges.append((joint, placement))
                    self.links[child] = (body + 1, np.eye(4))
                else:
                    raise HarvestError(
                        f"joint {joint.get('name')} must continue one chain and turn about z; fix the URDF"
                    )
                waiting.append(child)
        if len(hinges) != JOINT_COUNT or not {"tool_tip", "bin_rim"} <= self.links.keys():
            raise HarvestError(f"the URDF needs six joints from {BASE_FRAME}, and links named tool_tip and bin_rim")
        return hinges

    def _shapes(self, robot: ET.Element) -> list[Shape]:
        shapes = []
        for name, (body, body_from_link) in self.links.items():
            paints = (paint.get("name") for paint in robot.findall(f"link[@name='{name}']/visual/material"))
            for solid in robot.findall(f"link[@name='{name}']/collision"):
                placement, box, tube = body_from_link @ origin(solid), solid.find("*/box"), solid.find("*/cylinder")
                if tube is not None:
                    size = np.concatenate([numbers(tube, "radius"), numbers(tube, "length")])
                elif box is not None and body == 0 and np.allclose(placement[:3, :3], np.eye(3)):
                    size = numbers(box, "size")
                else:
                    raise HarvestError(
                        f"link {name}: use cylinders, or unrotated boxes on the platform, as collision shapes"
                    )
                colour = robot.find(f"material[@name='{next(paints, '')}']/color")
                shapes.append(Shape(body, placement, size, numbers(colour, "rgba", "0.7 0.7 0.7 1")[:3]))
        return sorted(shapes, key=lambda shape: shape.body)

    def within_limits(self, joints: Array) -> Array:
        """Which of the states (..., 6) have every joint within its range."""
        return np.asarray(((joints >= self.lower) & (joints <= self.upper)).all(axis=-1))

    def bodies(self, joints: Array) -> Array:
        """base_from_body (..., 7, 4, 4) for joints (..., 6)."""
        flat = np.array(joints, float).reshape(-1, JOINT_COUNT)
        return _all_bodies(self.chain.parent_from_joint, flat).reshape(*np.shape(joints)[:-1], JOINT_COUNT + 1, 4, 4)

    def base_from_tip(self, joints: Array) -> Array:
        """The cup's pose (..., 4, 4). Its z axis points out of the cup."""
        return self.bodies(joints)[..., -1, :, :] @ self.chain.last_from_tip

    def base_from_camera(self, mount: CameraMount, joints: Array) -> Array:
        """Where a camera is, whether on the platform or on a link that moves."""
        if mount.link not in self.links:
            raise HarvestError(f"the calibration is in {mount.link}, which the URDF lacks; calibrate again in tool0")
        body, body_from_link = self.links[mount.link]
        return self.bodies(joints)[body] @ body_from_link @ mount.link_from_camera

    def capsules(self, joints: Array) -> Array:
        """The ends (N, 2, 3) of the capsules whose radii are `chain.capsule_radii`."""
        placed = self.bodies(joints)[self.chain.capsule_bodies]
        return self.chain.capsule_ends @ placed[:, :3, :3].transpose(0, 2, 1) + placed[:, None, :3, 3]
