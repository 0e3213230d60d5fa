"""Planning problems: what the stack sees of a tree in gusts, and how that tree truly sways afterwards."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from yolov8b_star.arm import Arm
from yolov8b_star.config import SimConfig
from yolov8b_star.geometry import transform
from yolov8b_star.harvest.choice import aside, find_approaches, release_goals
from yolov8b_star.planning.planner import Planner
from yolov8b_star.planning.scene import Scene
from yolov8b_star.sim.contacts import Obstacles, cylinder, distance, nearest_point
from yolov8b_star.sim.controller import Goal
from yolov8b_star.sim.filming import Film
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.pickable import pickable
from yolov8b_star.sim.station import START_JOINTS, choose_stations
from yolov8b_star.sim.wind import TICK
from yolov8b_star.sway.predictor import SwayPredictor
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array, Forecast, Fruit, Percept

STATIONS, WATCHED_FOR = 3, 5.0
SAME_FRUIT = ON_MAP = 0.03
DELAY, DWELL, REPLAY_TIME, REPLAY_TICKS = 0.26, 0.3, 6.0, 2
"""A move starts DELAY after the image, and its replay goes on for DWELL after it ends."""
_LOOKING_ROUND = Trajectory(
    np.array([0.7, 1.6, 2.3, 3.2]), np.array([START_JOINTS, *[aside(START_JOINTS)] * 2, START_JOINTS]), np.zeros((4, 6))
)
"""As a harvest begins."""


@dataclass(frozen=True)
class Problem:
    """Home to a fruit, or with `held_radius`, that fruit to the bin."""

    fruit: Fruit
    start: Array
    held_radius: float = 0.0

    def goals(self, planner: Planner, scene: Scene, max_risk: float = np.inf) -> Array:
        if self.held_radius:
            return release_goals(planner, self.start, self.held_radius)
        ways = find_approaches(planner, scene, self.fruit, self.start, max_risk=max_risk)
        return np.reshape([way.joints for way in ways], (-1, 6))

    def carrying_from(self, joints: Array) -> "Problem":
        return Problem(self.fruit, joints, self.fruit.diameter / 2)


@dataclass(frozen=True)
class Setting:
    """One station: its last percept, each method's forecast, the pickable fruit that were reported, and the truth."""

    tree: str
    wood_length: float
    percept: Percept
    forecasts: dict[str, Forecast]
    targets: list[Fruit]
    world_from_base: Array
    resting: Obstacles
    future: list[Obstacles]

    def problems(self) -> list[Problem]:
        return [Problem(fruit, START_JOINTS) for fruit in self.targets]

    def scene(self, method: str, problem: Problem) -> Scene:
        """Built anew, as for each frame."""
        fruits = [fruit for fruit in self.percept.fruits if not problem.held_radius or fruit is not problem.fruit]
        return Scene.of(self.percept.canopy, fruits, self.forecasts[method])

    def touches(self, arm: Arm, trajectory: Trajectory) -> Iterator[bool]:
        """For each touch of true wood by the URDF's cylinders, with no replanning: whether that wood is on the map."""
        times = np.arange(0, min(trajectory.end + DWELL, REPLAY_TIME), REPLAY_TICKS * TICK)
        moving, mapped = arm.chain.capsule_bodies > 0, transform(self.world_from_base, self.percept.canopy.points)
        for joints, obstacles in zip(trajectory.sample(times)[0], self.future, strict=False):
            ends = transform(self.world_from_base, arm.capsules(joints)[moving])
            for tube in zip(ends[:, 0], ends[:, 1] - ends[:, 0], arm.chain.capsule_radii[moving], strict=True):
                for index in obstacles.near(*tube):
                    if index < obstacles.wood_count and distance(cylinder(*tube), obstacles.solid(index)) < 0:
                        at = nearest_point(obstacles.solid(index), cylinder(*tube))
                        at += self.resting.solid(index)[1].getTranslation() - obstacles.solid(index)[1].getTranslation()
                        yield bool((np.linalg.norm(mapped - at, axis=1) < ON_MAP).any())


def settings_of(scenario: SimConfig, arm: Arm) -> Iterator[Setting]:
    """Each station round a tree in gusts."""
    orchard = plant(scenario.model_copy(update={"wind": "gusty"}))
    for station in choose_stations(orchard, STATIONS):
        film = Film(orchard, arm, station)
        film.world.controller.accept(Goal.of(_LOOKING_ROUND, arm.joint_names), 0.0, START_JOINTS, 0 * START_JOINTS)
        predictors = {method: SwayPredictor(method=method) for method in ("bilstm", "hold", "mean")}
        for percept in film.percepts(WATCHED_FOR):
            forecasts = {method: predictor(percept.tracks) for method, predictor in predictors.items()}
        true = transform(np.linalg.inv(station), film.world.crop.centres[pickable(film.world, station)])
        targets = [
            fruit for fruit in percept.fruits if (np.linalg.norm(true - fruit.centre, axis=1) < SAME_FRUIT).any()
        ]
        future = []
        for tick in range(-round(DELAY / TICK), round(REPLAY_TIME / TICK)):
            if tick >= 0 and tick % REPLAY_TICKS == 0:
                future.append(Obstacles(film.world))
            film.world.step()
        name = scenario.tree.rpartition("/")[2] or f"seed {scenario.seed}"
        yield Setting(
            name,
            float(orchard.tree.lengths.sum()),
            percept,
            forecasts,
            targets,
            station,
            Obstacles(film.world, at_rest=True),
            future,
        )
