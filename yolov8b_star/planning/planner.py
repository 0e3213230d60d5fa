"""From a scene, a start and goals to a timed trajectory that has been checked along its whole curve."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from yolov8b_star.arm import Arm
from yolov8b_star.config import PlannerConfig
from yolov8b_star.planning.body import build_body
from yolov8b_star.planning.ik import Aimer
from yolov8b_star.planning.kernel import SLACK, Body, Field, edge_cost, path_cost, sphere_gaps, tool_gaps
from yolov8b_star.planning.scene import Scene
from yolov8b_star.planning.search import SHORTCUTS, Search, shorten
from yolov8b_star.planning.timing import Limits, time_path
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array, Fruit

CRUISE = 0.7
"""Plans use this share of the acceleration limit. The rest is kept for braking along the same path."""
SPLINE_SPACINGS = (np.inf, 0.4, 0.12)
CHECK_PERIOD = 0.015


@dataclass(frozen=True)
class Plan:
    """A trajectory that starts at time 0, and which of the goals it ends at."""

    trajectory: Trajectory
    goal: int


class Planner:
    """Plans joint motion through a swaying canopy with BIT*."""

    def __init__(self, arm: Arm | None = None, settings: PlannerConfig | None = None) -> None:
        self.arm, self.settings = arm or Arm(), settings or PlannerConfig()
        self.aimer = Aimer(self.arm)
        speed = self.settings.speed
        acceleration = self.settings.acceleration * speed * CRUISE
        self.limits = Limits(self.arm.max_velocity * speed, acceleration, self.settings.tool_speed * speed)
        self._body = lru_cache(8)(partial(build_body, self.arm, self.settings.floor))
        self._search = Search(self.arm.lower, self.arm.upper)
        self._seeds = itertools.count()

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first real plan is as quick as the rest."""
        nothing = np.empty(0)
        scene = Scene(nothing.reshape(0, 3), nothing, nothing, nothing.astype(int), nothing.reshape(0, 3))
        joints = np.zeros_like(self.arm.lower)
        body, field = self.prepare(scene, joints)
        path = np.array([joints, joints + 0.1])
        self.is_clear(body, field, time_path(self.arm, shorten(body, field, path, np.zeros((0, 2))), self.limits), 0.0)
        edge_cost(body, field, *path)
        tool_gaps(field, np.zeros((1, 6)), 0.0)

    def prepare(
        self,
        scene: Scene,
        joints: Array,
        target: Fruit | None = None,
        held_radius: float = 0.0,
        margin: float | None = None,
    ) -> tuple[Body, Field]:
        """The kernel's inputs. An obstacle already within its margin at `joints` may be left, but not neared."""
        body = self._body(held_radius)
        field = scene.field(self.settings.margin if margin is None else margin, self.settings.risk_weight, target)
        return body, field._replace(radii=field.radii + np.minimum(0, sphere_gaps(body, field, joints) - SLACK))

    def plan(self, scene: Scene, start: Array, goals: Sequence[Array], held_radius: float = 0.0) -> Plan | None:
        """A move from rest at `start` to rest at one of the goals, or None if none was found."""
        start, seed = np.array(start, float), next(self._seeds)
        body, field = self.prepare(scene, start, held_radius=held_radius)
        ends = np.array([start, *goals])
        usable = [self.arm.within_limits(end) and path_cost(body, field, end[None]) >= 0 for end in ends]
        if not usable[0] or not any(usable[1:]):
            return None
        waypoints = self._search.solve(body, field, start, ends[1:][usable[1:]], seed)
        if waypoints is None:
            return None
        waypoints = shorten(body, field, waypoints, np.random.default_rng(seed).random((SHORTCUTS, 2)))
        # The waypoints may graze their margin, so the curve through them gets a little more room.
        field = field._replace(radii=field.radii - SLACK)
        for spacing in SPLINE_SPACINGS:
            trajectory = time_path(self.arm, waypoints, self.limits, spacing)
            if self.is_clear(body, field, trajectory, 0.0):
                return Plan(trajectory, int(np.linalg.norm(ends[1:] - waypoints[-1], axis=1).argmin()))
        return None

    def is_clear(self, body: Body, field: Field, trajectory: Trajectory, since: float) -> bool:
        """Whether the curve that a controller would follow from `since` on is within the joint limits and free."""
        joints = trajectory.sample(np.append(np.arange(since, trajectory.end, CHECK_PERIOD), trajectory.end))[0]
        return bool(self.arm.within_limits(joints).all() and path_cost(body, field, joints) >= 0)
