"""The arm's kinematics and shape, read from a URDF."""

import xml.etree.ElementTree as ET
from functools import cache
from typing import NamedTuple

import numpy as np
import xacro
from numba import njit

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import share
from yolov8b_star.geometry import frame_along, pose, unit
from yolov8b_star.shapes import Shape, numbers, origin, read_shapes, spun
from yolov8b_star.values import BASE_FRAME, Array, CameraMount

JOINT_COUNT = 6
ROBOTS = ("ur5e", "xarm6")
OWN_BASE = "harvest_base"
"""A link that marks the arm's base where `base_link` is something else, such as a vehicle's."""


@cache
def robot_description(robot: str = "ur5e") -> str:
    """The shipped harvester, with one of ROBOTS as its arm, as URDF text."""
    if robot not in ROBOTS:
        raise HarvestError(f"no shipped arm is called {robot}; use {' or '.join(ROBOTS)}, or give Arm your own URDF")
    return xacro.process_file(str(share("urdf/harvester.urdf.xacro")), mappings={"robot": robot}).toxml()


class Chain(NamedTuple):
    """What compiled kernels need of an arm. Body 0 is the base; body n turns about the z axis of joint n."""

    parent_from_joint: Array
    last_from_tip: Array
    capsule_bodies: Array
    capsule_ends: Array
    capsule_radii: Array


@njit(cache=True, fastmath=True)
def place_bodies(parent_from_joint: Array, joints: Array, out: Array) -> None:
    """Write base_from_body for bodies 1 to 6 into `out`, which came from `new_frames`."""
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
def new_frames() -> Array:
    """An identity for each body."""
    frames = np.zeros((JOINT_COUNT + 1, 4, 4))
    for body in range(JOINT_COUNT + 1):
        frames[body, 0, 0] = frames[body, 1, 1] = frames[body, 2, 2] = frames[body, 3, 3] = 1.0
    return frames


@njit(cache=True)
def _all_bodies(parent_from_joint: Array, joints: Array) -> Array:
    out = np.empty((len(joints), JOINT_COUNT + 1, 4, 4))
    out[:] = new_frames()
    for n in range(len(joints)):
        place_bodies(parent_from_joint, joints[n], out[n])
    return out


def _link(joint: ET.Element, end: str) -> str:
    return joint.findall(end)[0].attrib["link"]


def _lineage(above: dict[str, ET.Element], link: str) -> list[str]:
    """The links from the root to this one."""
    links = [link]
    while links[0] in above:
        links.insert(0, _link(above[links[0]], "parent"))
        if links[0] in links[1:]:
            raise ValueError(f"link {links[0]} is its own ancestor")
    return links


def _chain(above: dict[str, ET.Element], links: list[str]) -> tuple[str, list[ET.Element]]:
    """The tip's link, and the six joints that move it."""
    joints = {
        link: [above[name] for name in _lineage(above, link)[1:] if above[name].get("type") != "fixed"]
        for link in links
    }
    sixth = [link for link, moving in joints.items() if len(moving) == JOINT_COUNT and moving[-1] is above[link]]
    tip = next((link for link in ("tool_tip", "tool0", *sixth) if link in joints), "")
    if not tip or len(joints[tip]) != JOINT_COUNT:
        raise HarvestError("the URDF needs exactly six joints from its base to its tool, whose link is named tool_tip")
    for joint in joints[tip]:
        if joint.get("type") not in ("revolute", "continuous"):
            raise HarvestError(f"joint {joint.get('name')} is {joint.get('type')}; the arm's joints must turn")
    return tip, joints[tip]


def _limits(joint: ET.Element) -> tuple[float, float, float]:
    lower, upper, velocity = (numbers(joint.find("limit"), key, "0")[0] for key in ("lower", "upper", "velocity"))
    if joint.get("type") == "continuous":
        lower, upper = -2 * np.pi, 2 * np.pi
    if not (lower < upper and velocity > 0):
        raise HarvestError(f"joint {joint.get('name')} needs a range and a velocity; give them in its <limit>")
    return lower, upper, velocity


class Arm:
    """A six-joint arm with its tool and platform, from URDF text; by default the shipped UR5e.

    The arm is the chain from `base_link` to `tool_tip`. A URDF without them runs from its root to `tool0`, or to
    the link that its sixth joint moves. Joints off that chain, such as fingers, are taken to stay at zero.
    If `swept`, the shapes on the last joint are widened to all the room that they take as it turns.
    """

    def __init__(self, urdf: str | None = None, swept: bool = False) -> None:
        self.urdf = urdf or robot_description()
        self.links: dict[str, tuple[int, Array]] = {}
        """Each link's body, and body_from_link."""
        try:
            robot = ET.fromstring(self.urdf)
            self.name = robot.get("name", "robot")
            hinges, placements, tip = self._walk(robot)
            self.shapes = self._shapes(robot)
            self.lower, self.upper, self.max_velocity = np.array([_limits(joint) for joint in hinges]).T.copy()
            self.joint_names = [joint.attrib["name"] for joint in hinges]
        except (ET.ParseError, ValueError, KeyError, IndexError) as error:
            raise HarvestError(f"the URDF cannot be read ({error}); check it with `check_urdf`") from None
        self.bin_rim: Array | None = self.links["bin_rim"][1][:3, 3] if "bin_rim" in self.links else None
        if swept:  # The planner takes the capsules from the tip's on to be the tool, so that one comes last.
            last = [spun(shape) for shape in self.shapes if shape.body == JOINT_COUNT]
            last.sort(key=lambda shape: shape.body_from_shape[2, 3] + shape.size[1] / 2)
            self.shapes = [shape for shape in self.shapes if shape.body < JOINT_COUNT] + last
        tubes = [shape for shape in self.shapes if not shape.is_box]
        if not any(tube.body for tube in tubes):
            raise HarvestError(
                "the URDF's moving links have no collision shapes; add them, or nothing could be avoided"
            )
        half_axes = np.array([tube.body_from_shape[:3, 2] * tube.size[1] / 2 for tube in tubes])
        middles = np.array([tube.body_from_shape[:3, 3] for tube in tubes])
        self.chain = Chain(
            np.array(placements),
            self.links[tip][1],
            np.array([tube.body for tube in tubes]),
            np.stack([middles - half_axes, middles + half_axes], axis=1),
            np.array([tube.size[0] for tube in tubes]),
        )
        last_ends = self.chain.capsule_ends[self.chain.capsule_bodies == JOINT_COUNT].reshape(-1, 3)
        self.has_round_tool = bool(np.allclose([*self.chain.last_from_tip[:2, 2:].T, *last_ends[:, :2]], 0, atol=1e-4))
        """Whether the last joint only spins the tool, and changes nothing that it could hit."""
        slabs = [(shape.body_from_shape[:3, 3], shape.size / 2) for shape in self.shapes if shape.is_box]
        self.boxes = np.array(slabs).reshape(-1, 2, 3)
        """The platform's boxes, each a centre and its half sizes."""

    def _walk(self, robot: ET.Element) -> tuple[list[ET.Element], list[Array], str]:
        """Fills `links`. Returns the six joints, each one's parent_from_joint, and the tip's link."""
        above = {_link(joint, "child"): joint for joint in robot.findall("joint")}
        tip, hinges = _chain(above, [link.attrib["name"] for link in robot.findall("link")])
        root, placements = _lineage(above, tip)[0], []
        self.links[root], waiting = (0, np.eye(4)), [root]
        while waiting:
            parent = waiting.pop()
            body, body_from_parent = self.links[parent]
            for child in (name for name, joint in above.items() if _link(joint, "parent") == parent):
                self.links[child] = (body, body_from_parent @ origin(above[child]))
                if above[child] in hinges:
                    axis = unit(numbers(above[child].find("axis"), "xyz", "1 0 0"))
                    child_from_body = np.eye(4) if axis[2] == 1 else pose(frame_along(axis), 0)
                    placements.append(self.links[child][1] @ child_from_body)
                    self.links[child] = (body + 1, child_from_body.T)
                waiting.append(child)
        base_from_root = np.linalg.inv(self.links[next(filter(self.links.get, (OWN_BASE, BASE_FRAME, root)))][1])
        self.links = {name: (body, at if body else base_from_root @ at) for name, (body, at) in self.links.items()}
        return hinges, [base_from_root @ placements[0], *placements[1:]], tip

    def _shapes(self, robot: ET.Element) -> list[Shape]:
        colours = {paint.get("name"): paint.find("color") for paint in robot.findall("material")}
        shapes, elements = [], {link.get("name"): link for link in robot.findall("link")}
        for name, (body, body_from_link) in self.links.items():
            paints = (paint.get("name") for paint in elements[name].findall("visual/material"))
            for solid in elements[name].findall("collision"):
                colour = numbers(colours.get(next(paints, "")), "rgba", "0.7 0.7 0.7 1")[:3]
                shapes += read_shapes(solid, body, body_from_link, colour)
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
