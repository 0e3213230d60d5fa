"""The simulated world: one set of rules, on top of either simulator's physics."""

from typing import Protocol

import numpy as np

from yolov8b_star.arm import Arm
from yolov8b_star.geometry import pose
from yolov8b_star.sim.controller import Controller
from yolov8b_star.sim.crop import Crop
from yolov8b_star.sim.orchard import Orchard, stream
from yolov8b_star.sim.station import RIGS
from yolov8b_star.sim.wind import TICK, Springs, Wind
from yolov8b_star.values import ArmState, Array, Mount


class Physics(Protocol):
    """Moves the arm and the boughs."""

    def reset(self, joints: Array, angles_and_rates: Array) -> None:
        """Put the arm at rest at `joints`, and the boughs in the given motion."""

    def advance(self, joints: Array, torques: Array) -> tuple[Array, Array]:
        """Drive the arm to `joints` and push the boughs for one tick. Returns the joints and the boughs' angles."""


class LinearPhysics:
    """The embedded simulator's: a perfect servo, and the springs' exact linear response."""

    def __init__(self, springs: Springs) -> None:
        self._transition = springs.transition

    def reset(self, joints: Array, angles_and_rates: Array) -> None:
        self._state = angles_and_rates

    def advance(self, joints: Array, torques: Array) -> tuple[Array, Array]:
        self._state = self._transition @ np.concatenate([self._state, torques])
        return joints, self._state[: len(torques)]


class World:
    """The truth: the arm on its platform, the swaying tree and its crop."""

    def __init__(
        self, orchard: Orchard, arm: Arm, world_from_base: Array, physics: Physics, mount: Mount = "eye-to-hand"
    ) -> None:
        self.orchard, self.arm, self.world_from_base = orchard, arm, world_from_base
        self.crop = Crop(orchard)
        self.suction = False
        self.ticks = 0
        self._camera, self.joints = RIGS[mount]
        self.velocities = np.zeros_like(self.joints)
        self.controller = Controller(arm.joint_names, self.joints)
        self._wind, self._physics = Wind(orchard.springs, stream(orchard.seed, "wind")), physics
        self.boughs = orchard.boughs.poses(self._wind.start)
        physics.reset(self.joints, self._wind.start)

    @property
    def time(self) -> float:
        return self.ticks * TICK

    @property
    def arm_state(self) -> ArmState:
        """What the arm's and the gripper's drivers report."""
        return ArmState(self.time, self.joints, self.crop.held is not None)

    @property
    def base_from_camera(self) -> Array:
        return self.arm.base_from_camera(self._camera, self.joints)

    def step(self) -> None:
        """Advance by one tick."""
        self.ticks += 1
        longest = self.arm.max_velocity * TICK
        change = np.clip(self.controller.step(self.time, self.joints) - self.joints, -longest, longest)
        joints, angles = self._physics.advance(self.joints + change, self._wind.blow() + self.crop.torques)
        self.joints, self.velocities = joints, (joints - self.joints) / TICK
        self.boughs = self.orchard.boughs.poses(angles)
        world_from_bin = self.world_from_base @ pose(np.eye(3), self.arm.links["bin_rim"][1][:3, 3])
        self.crop.step(self.boughs, self.world_from_base @ self.arm.base_from_tip(joints), world_from_bin, self.suction)

    def drive_to(self, world_from_base: Array) -> None:
        """Stand at another station. Driving is not simulated."""
        self.crop.move_bin(world_from_base @ np.linalg.inv(self.world_from_base))
        self.world_from_base = world_from_base
