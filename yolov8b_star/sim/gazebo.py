"""Gazebo's server, stepped from Python one tick at a time, as the world's physics and camera."""

import importlib
import importlib.util
import os
import queue
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from yolov8b_star.errors import HarvestError
from yolov8b_star.signals import restoring_handlers
from yolov8b_star.sim.orchard import Orchard
from yolov8b_star.sim.sdf import CAMERA_TOPIC, OPTICAL_FROM_SENSOR, xyz_rpy
from yolov8b_star.sim.wind import TICK
from yolov8b_star.values import Array

VERSIONS = {"sim": (9, 8), "math": (8, 7), "transport": (14, 13), "msgs": (11, 10)}
"""The module suffixes of Ionic and Harmonic. Jetty's modules have none."""
IMAGE_TIMEOUT = 60.0


def _module_name(library: str) -> str:
    for name in (f"gz.{library}{suffix}" for suffix in ("", *VERSIONS[library])):
        if importlib.util.find_spec(name):
            return name
    raise HarvestError(
        f"Gazebo's Python module gz.{library} is missing; use ./run, or install Gazebo's Python bindings"
    )


def _module(library: str, part: str = "") -> ModuleType:
    return importlib.import_module(_module_name(library) + part)


def require_gazebo() -> None:
    """Refuse to go on without Gazebo's Python bindings."""
    for library in VERSIONS:
        _module_name(library)


def require_two_sides(stations: int) -> None:
    if stations > 2:
        raise HarvestError("in Gazebo the tree is in a row, with two sides; use 1 or 2 stations, or --sim embedded")


def private_transport() -> dict[str, str]:
    """Environment variables that keep one run's Gazebo traffic on loopback and apart from any other's."""
    return {"GZ_IP": "127.0.0.1", "GZ_PARTITION": f"yolov8b_star_{os.getpid()}"}


class Gazebo:
    """A running world. It implements `world.Physics`; call `close` before the process ends."""

    def __init__(self, world_file: Path, orchard: Orchard, joint_names: list[str]) -> None:
        self._math, self._sim = _module("math"), _module("sim")
        self._orchard, self._joint_names = orchard, joint_names
        self.time = 0.0
        self._found = self._is_crossing = False
        self._reset: tuple[Array, Array] | None = None
        self._poses: dict[str, Any] = {}
        self._joints = self._target = np.zeros(len(joint_names))
        self._angles = self._torques = np.zeros(len(orchard.springs.gusts))
        self._images: dict[str, queue.SimpleQueue[Any]] = {
            name: queue.SimpleQueue() for name in ("image", "depth_image")
        }
        self._node = _module("transport").Node()
        for name, inbox in self._images.items():
            self._node.subscribe(_module("msgs", ".image_pb2").Image, f"{CAMERA_TOPIC}/{name}", inbox.put)
        with restoring_handlers():  # The server takes the interrupts for itself.
            self._fixture = self._sim.TestFixture(str(world_file))
            self._fixture.on_pre_update(self._command)
            self._fixture.on_post_update(self._measure)
            self._fixture.finalize()
            self._server = self._fixture.server()

    def reset(self, joints: Array, angles_and_rates: Array) -> None:
        self._joints, self._reset = joints, (joints, angles_and_rates)

    def advance(self, joints: Array, torques: Array) -> tuple[Array, Array]:
        self._target, self._torques = joints, torques
        if not self._server.run(True, 1, False) or not self._found:
            raise HarvestError("Gazebo has stopped; see its messages above")
        return self._joints, self._angles

    def place_fruit(self, centres: Array) -> None:
        """Show the fruit at these positions from the next tick on."""
        self._poses |= {
            f"fruit_{number}": self._math.Pose3d(*centre, 0, 0, 0) for number, centre in enumerate(centres.tolist())
        }

    def place_camera(self, world_from_camera: Array) -> None:
        """Move the camera's optical frame at the next tick."""
        self._poses["camera"] = self._math.Pose3d(*xyz_rpy(world_from_camera @ OPTICAL_FROM_SENSOR))

    def cross_row(self) -> None:
        """Take the robot to the world's `opposite` station at the next tick. A camera on the platform stays behind."""
        self._is_crossing = True

    def has_image(self) -> bool:
        """Whether `take_image` would return at once."""
        return not any(inbox.empty() for inbox in self._images.values())

    def take_image(self) -> tuple[float, Array, Array]:
        """The oldest unread stamp, colour and exact depth. Waits for the renderer."""
        try:
            colour, depth = (inbox.get(timeout=IMAGE_TIMEOUT) for inbox in self._images.values())
        except queue.Empty:
            raise HarvestError("Gazebo's camera sends no images; check that OpenGL 3.3 or Mesa is installed") from None
        rgb = np.frombuffer(colour.data, np.uint8).reshape(colour.height, colour.width, 3)
        stamp = colour.header.stamp.sec + colour.header.stamp.nsec * 1e-9
        return stamp, rgb, np.frombuffer(depth.data, np.float32).reshape(depth.height, depth.width)

    def take_image_of(self, tick: int) -> tuple[float, Array, Array]:
        """The image taken at a tick that has passed, skipping older ones."""
        while (image := self.take_image())[0] < (tick - 1.5) * TICK:
            pass
        return image

    def close(self) -> None:
        """Stop listening; Gazebo aborts if an image arrives while Python exits."""
        for name in self._images:
            self._node.unsubscribe(f"{CAMERA_TOPIC}/{name}")

    def _find(self, entities: Any) -> None:
        sim = self._sim
        world = sim.World(sim.world_entity(entities))
        names = ["harvester", "tree", "camera", *(f"fruit_{number}" for number in range(len(self._orchard.ripe)))]
        self._models = {name: sim.Model(world.model_by_name(entities, name)) for name in names}
        self._arm = [sim.Joint(self._models["harvester"].joint_by_name(entities, name)) for name in self._joint_names]
        self._hinges = [
            sim.Joint(self._models["tree"].joint_by_name(entities, f"sway_{n}")) for n in range(len(self._angles))
        ]
        for joint in self._arm + self._hinges:
            joint.enable_position_check(entities, True)
        self._found = True

    def _command(self, _: Any, entities: Any) -> None:
        if not self._found:
            self._find(entities)
        if self._is_crossing:
            anchor, self._is_crossing = self._models["harvester"].joint_by_name(entities, "station"), False
            self._sim.Joint(anchor).reset_position(entities, [np.pi])
        if self._reset:
            (joints, motion), self._reset = self._reset, None
            angles, rates = np.split(motion, 2)
            for joint, position, rate in zip(
                self._arm + self._hinges, [*joints, *angles], [*0 * joints, *rates], strict=True
            ):
                joint.reset_position(entities, [position])
                joint.reset_velocity(entities, [rate])
        for joint, velocity in zip(self._arm, ((self._target - self._joints) / TICK).tolist(), strict=True):
            joint.set_velocity(entities, [velocity])
        for hinge, torque in zip(self._hinges, self._torques.tolist(), strict=True):
            hinge.set_force(entities, [torque])
        while self._poses:
            name, placement = self._poses.popitem()
            self._models[name].set_world_pose_cmd(entities, placement)

    def _measure(self, update: Any, entities: Any) -> None:
        self.time = update.sim_time.total_seconds()
        self._joints = np.array([joint.position(entities)[0] for joint in self._arm])
        self._angles = np.array([hinge.position(entities)[0] for hinge in self._hinges])
