"""Scores a harvest from the true scene, in either simulator."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import pinocchio

from yolov8b_star.geometry import transform
from yolov8b_star.sim.contacts import Contacts
from yolov8b_star.sim.crop import Place
from yolov8b_star.sim.pickable import pickable
from yolov8b_star.sim.station import in_range
from yolov8b_star.sim.wind import TICK
from yolov8b_star.sim.world import World
from yolov8b_star.values import Array, Fruit

CONTACT_TICKS = 2
EPISODE_GAP = 0.2
"""A contact that resumes within this time is the same episode."""
MEMORY_TICKS = 300


class Referee:
    """Call `watch` after every tick, and `score_fruit` with each frame's reported fruit."""

    def __init__(self, world: World, stations: Sequence[Array]) -> None:
        self._world, self._stations = world, stations
        self._contacts = Contacts(world)
        self._dynamics = self._contacts.model.createData()
        self._pickable = np.any([pickable(world, station) for station in stations], axis=0)
        self._episodes, self._last_contact = np.zeros(2, int), np.full(2, -np.inf)
        self._history: deque[Array] = deque(maxlen=MEMORY_TICKS)
        self._velocities = world.velocities
        self._energy, self._error_sum, self._error_count = 0.0, 0.0, 0

    @property
    def picked(self) -> int:
        """Ripe fruit in the bin."""
        return int(((self._world.crop.places == Place.BIN) & self._world.orchard.ripe).sum())

    def watch(self) -> None:
        """Note the latest tick's contacts, work and fruit positions."""
        world = self._world
        self._history.append(world.crop.centres.copy())
        accelerations, self._velocities = (world.velocities - self._velocities) / TICK, world.velocities
        torques = pinocchio.rnea(self._contacts.model, self._dynamics, world.joints, world.velocities, accelerations)
        self._energy += np.abs(torques * world.velocities).sum() * TICK
        if world.ticks % CONTACT_TICKS == 0:
            touching = np.array(self._contacts.check())
            self._episodes += touching & (world.time - self._last_contact > EPISODE_GAP)
            self._last_contact[touching] = world.time

    def score_fruit(self, stamp: float, fruits: Sequence[Fruit]) -> None:
        """Measure each reported fruit in range against the nearest true one at the image's stamp."""
        world = self._world
        age = world.ticks - round(stamp / TICK)
        if not fruits or not 0 <= age < len(self._history):
            return
        reported = transform(world.world_from_base, np.array([fruit.centre for fruit in fruits]))
        reported = reported[in_range(world.world_from_base, reported)]
        self._error_sum += np.linalg.norm(reported[:, None] - self._history[-1 - age], axis=2).min(axis=1).sum()
        self._error_count += len(reported)

    def figures(self) -> dict[str, Any]:
        """The truth-based keys of `summary.json`. A ratio over nothing is None."""
        world, ripe = self._world, self._world.orchard.ripe
        reached = np.any([in_range(station, world.orchard.tree.fruit_centres) for station in self._stations], axis=0)
        return {
            "fruit_total": int(ripe.sum()),
            "in_range": int((reached & ripe).sum()),
            "pickable": int(self._pickable.sum()),
            "picked": self.picked,
            "unripe_picked": int(((world.crop.places != Place.TREE) & ~ripe).sum()),
            "bruised": int(world.crop.bruised.sum()),
            "strikes": int(self._episodes[0]),
            "brushes": int(self._episodes[1]),
            "cycle_time_s": _ratio(world.time, self.picked),
            "localization_error_mm": _ratio(1000 * self._error_sum, self._error_count),
            "energy_j_per_fruit": _ratio(self._energy, self.picked),
            "sim_time_s": round(world.time, 2),
            "world_from_base": [station.tolist() for station in self._stations],
        }


def _ratio(total: float, count: int) -> float | None:
    return round(float(total) / count, 2) if count else None
