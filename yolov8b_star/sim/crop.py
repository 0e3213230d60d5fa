"""What happens to each fruit: hanging, gripped, pulled off, dropped. These are the scenario's grasp rules."""

from enum import IntEnum

import numpy as np

from yolov8b_star.geometry import transform
from yolov8b_star.sim.orchard import Orchard
from yolov8b_star.sim.wind import TICK
from yolov8b_star.values import Array

CUP_RADIUS = 0.022
SEAL_TIME, SEAL_GAP, SEAL_OFFSET = 0.15, 0.010, 0.015
BRUISE_SPEED, BRUISE_DEPTH, BRUISE_DROP = 0.3, 0.010, 0.15
TWIST, PULL = np.radians(60), 0.030
SLIP = 0.08
"""A fruit dragged this far without coming off slips from the cup."""
BIN_HALF_SIZE, BIN_DEPTH = np.array([0.2, 0.15]), 0.2
STEM_STIFFNESS = 2.0
"""Relative to the springs of the boughs that it bends."""
GRAVITY = 9.81


class Place(IntEnum):
    TREE = 0
    CUP = 1
    BIN = 2
    GROUND = 3


class Crop:
    """The true state of all fruit, in the world frame. `held` may still hang on the tree."""

    def __init__(self, orchard: Orchard) -> None:
        self._orchard = orchard
        self._rest, self._boughs, self._radii = (
            orchard.tree.fruit_centres,
            orchard.fruit_boughs,
            orchard.tree.fruit_radii,
        )
        self.centres = self._rest.copy()
        self.places = np.full(len(self._rest), Place.TREE)
        self.bruised = np.zeros(len(self._rest), bool)
        self.held: int | None = None
        self.torques = np.zeros(len(orchard.springs.gusts))
        """What a pulled stem does to the boughs."""
        self._sealed_ticks = np.zeros(len(self._rest), int)
        self._fall_speeds = np.zeros(len(self._rest))
        self._in_cup_frame = self.centres.copy()
        self._grip = (np.eye(4), np.zeros(3))
        self._speed = 0.0

    def step(self, boughs: Array, world_from_tip: Array, world_from_bin: Array, suction: bool) -> None:
        """Advance one tick, given the boughs' poses."""
        poses = boughs[self._boughs]
        hanging = np.einsum("nij,nj->ni", poses[:, :3, :3], self._rest) + poses[:, :3, 3]
        self.torques = np.zeros_like(self.torques)
        if self.held is not None and not suction:
            self._release(self.held, world_from_bin)
        follows = self.places == Place.TREE
        if self.held is not None:
            follows[self.held] = False
            self._carry(self.held, world_from_tip, hanging[self.held])
        self.centres[follows] = hanging[follows]
        self._touch(world_from_tip, follows, suction)
        self._fall(world_from_bin[2, 3] - BIN_DEPTH)

    def _touch(self, world_from_tip: Array, loose: Array, suction: bool) -> None:
        local = (self.centres - world_from_tip[:3, 3]) @ world_from_tip[:3, :3]
        offsets, ahead = np.hypot(local[:, 0], local[:, 1]), loose & (local[:, 2] > 0)
        depths = self._radii - np.hypot(local[:, 2], np.maximum(offsets - CUP_RADIUS, 0))
        speeds = np.linalg.norm(local - self._in_cup_frame, axis=1) / TICK
        self.bruised |= ahead & ((depths > BRUISE_DEPTH) | ((depths > 0) & (speeds > BRUISE_SPEED)))
        self._in_cup_frame = local
        sealing = ahead & (np.linalg.norm(local, axis=1) - self._radii <= SEAL_GAP) & (offsets <= SEAL_OFFSET)
        self._sealed_ticks = (self._sealed_ticks + 1) * (sealing & suction & (self.held is None))
        if self._sealed_ticks.max() > round(SEAL_TIME / TICK):
            self.held = int(self._sealed_ticks.argmax())
            self._grip = (world_from_tip, local[self.held])

    def _carry(self, fruit: int, world_from_tip: Array, hanging: Array) -> None:
        gripped_at, offset = self._grip
        centre = transform(world_from_tip, offset)
        self._speed = float(np.linalg.norm(centre - self.centres[fruit])) / TICK
        self.centres[fruit] = centre
        if self.places[fruit] != Place.TREE:
            return
        since_grip = np.linalg.solve(gripped_at, world_from_tip)
        if abs(np.arctan2(since_grip[1, 0], since_grip[0, 0])) >= TWIST and -since_grip[2, 3] >= PULL:
            self.places[fruit] = Place.CUP
        elif np.linalg.norm(since_grip[:3, 3]) > SLIP:
            self.held = None
        else:
            boughs, stiffness = self._orchard.boughs, self._orchard.springs.stiffness
            levers = boughs.jacobian(self._rest[[fruit]], self._boughs[[fruit]])[0]
            self.torques = (
                STEM_STIFFNESS * stiffness * (levers @ (centre - hanging)) / np.repeat(boughs.reaches[1:], 2) ** 2
            )

    def _release(self, fruit: int, world_from_bin: Array) -> None:
        self.held = None
        if self.places[fruit] == Place.CUP:
            local = transform(np.linalg.inv(world_from_bin), self.centres[fruit])
            over_bin = (np.abs(local[:2]) <= BIN_HALF_SIZE).all() and local[2] > -BIN_DEPTH
            self.places[fruit] = Place.BIN if over_bin else Place.GROUND
            self.bruised[fruit] |= not over_bin or local[2] > BRUISE_DROP or self._speed > BRUISE_SPEED

    def _fall(self, bin_floor: float) -> None:
        floors = np.where(self.places == Place.BIN, bin_floor, 0.0) + self._radii
        falling = (self.places >= Place.BIN) & (self.centres[:, 2] > floors)
        self._fall_speeds[falling] += GRAVITY * TICK
        self.centres[falling, 2] = np.maximum(self.centres[:, 2] - self._fall_speeds * TICK, floors)[falling]

    def move_bin(self, new_from_old: Array) -> None:
        """Carry the picked fruit along with the platform."""
        self.centres[self.places == Place.BIN] = transform(new_from_old, self.centres[self.places == Place.BIN])
