"""From a scene, a start and goals to a timed trajectory that has been checked along its whole curve."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from yolov8b_star.arm import JOINT_COUNT, Arm
from yolov8b_star.config import PlannerConfig
from yolov8b_star.errors import HarvestError
from yolov8b_star.planning.body import build_body, why_stuck, with_fruit
from yolov8b_star.planning.ik import Aimer
from yolov8b_star.planning.kernel import NO_LIMIT, path_cost, tool_gaps
from yolov8b_star.planning.margins import ALLOWANCE, LEAST_GAP, Margins, margins_from
from yolov8b_star.planning.samples import Trees, draw_samples, find_passage
from yolov8b_star.planning.scene import Scene
from yolov8b_star.planning.search import Budget, Search, search_bounds
from yolov8b_star.planning.smoothing import safe_roundings, shorten, widest_roundings
from yolov8b_star.planning.timing import Limits, distinct, slowing, time_path
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array, Canopy, Forecast, Fruit

CRUISE = 0.9
"""Plans use this share of the acceleration limit. The rest is kept for braking along the same path."""
CHECK_PERIOD = 0.01
FINISHING_TIME = 0.01
"""The search ends this long before the deadline."""
MAX_EDGES = 800
"""The budget of a repeatable planner."""
MAX_GOALS = 6


@dataclass(frozen=True)
class Plan:
    """A trajectory that starts at time 0, and which of the goals it ends at."""

    trajectory: Trajectory
    goal: int


class Failure(Enum):
    """Why there is no plan. Each is false in an `if`."""

    UNREACHABLE = "the goal is out of reach or in collision"
    START_IN_COLLISION = "the start is in collision or outside the joint limits"
    TIMEOUT = "no path was found in time"

    def __bool__(self) -> bool:
        return False


class Planner:
    """Plans joint motion through a swaying canopy with BIT*. Making the first one compiles or loads the kernels.

    Args:
        arm: The shipped UR5e by default.
        settings: Margins, limits and the deadline.
        repeatable: Give up after a fixed amount of work rather than at the deadline, as a simulation must.
    """

    def __init__(self, arm: Arm | None = None, settings: PlannerConfig | None = None, repeatable: bool = False) -> None:
        self.arm, self.settings, self._repeatable = arm or Arm(), settings or PlannerConfig(), repeatable
        self.aimer, self.search = Aimer(self.arm), Search(self.arm, self.settings.algorithm)
        self.slow_to(1.0)
        self._empty, self._holding = (build_body(self.arm, self.settings, holding) for holding in (False, True))
        self._seeds = itertools.count()
        self._warm_up()

    def slow_to(self, share: float) -> None:
        """From now on, plan at this share of the settings' speed."""
        self.speed = self.settings.speed * share
        acceleration = self.settings.acceleration * self.speed * CRUISE
        self.limits = Limits(self.arm.max_velocity * self.speed, acceleration, self.settings.tool_speed * self.speed)

    def plan(
        self,
        scene: Scene,
        start: ArrayLike,
        goals: Sequence[Array] | Array,
        held_radius: float = 0.0,
        velocity: ArrayLike | None = None,
        escape: bool = False,
        via: Array | None = None,
    ) -> Plan | Failure:
        """A move from `start`, at rest or at `velocity`, to rest at one of the goals.

        With `escape`, a start that overlaps the canopy may be left, going at most 4 mm deeper. With `via`, the arm
        first goes straight there, as when it backs out the way it came; the caller answers for that edge.
        """
        budget = (
            Budget(edges=MAX_EDGES)
            if self._repeatable
            else Budget(time.perf_counter() + self.settings.deadline - FINISHING_TIME)
        )
        start, goals = _states(start, "start")[0], _states(goals, "goals")
        velocity = np.zeros(JOINT_COUNT) if velocity is None else _states(velocity, "velocity")[0]
        origin, start = start, start if via is None else via
        margins = self.margins(scene, start, held_radius=held_radius, escape=escape)
        body, field, check = margins
        if not self.arm.within_limits(start) or path_cost(body, check, start[None], NO_LIMIT) < 0:
            return Failure.START_IN_COLLISION
        # A moving arm goes straight on for twice the distance in which it could stop, and turns in the second half.
        lead = start + 1.1 * velocity * np.abs(velocity).max() / self.limits.acceleration
        if not self.arm.within_limits(lead) or path_cost(body, field, np.array([start, lead]), NO_LIMIT) < 0:
            return Failure.START_IN_COLLISION
        free = (
            n
            for n in np.flatnonzero(self.arm.within_limits(goals))
            if path_cost(body, field, goals[n, None], NO_LIMIT) >= 0
        )
        if not (usable := list(itertools.islice(free, MAX_GOALS))):
            return Failure.UNREACHABLE
        ends = np.vstack([lead, goals[usable]])
        for seed in itertools.islice(self._seeds, 3):
            if (waypoints := self.search.solve(body, field, ends, seed, budget)) is None:
                break
            waypoints = shorten(body, field, waypoints, search_bounds(self.arm, ends), seed)
            if trajectory := self._finish(
                margins, distinct(np.vstack([origin, waypoints])), float(np.linalg.norm(velocity)), via is not None
            ):
                return Plan(trajectory, int(usable[np.linalg.norm(ends[1:] - waypoints[-1], axis=1).argmin()]))
        return Failure.TIMEOUT

    def plan_to(self, scene: Scene, start: ArrayLike, base_from_tip: Array, held_radius: float = 0.0) -> Plan | Failure:
        """A move that puts the tool's tip at a pose, whose z axis points out of the cup."""
        x_axis, _, z_axis, point = np.asarray(base_from_tip, float)[:3].T
        return self.plan(
            scene, start, self.aimer.solutions(point, z_axis, _states(start, "start")[0], x_axis), held_radius
        )

    def why_stuck(self, joints: Array) -> str | None:
        """Why no harvest should begin from these joints, whatever the canopy."""
        return why_stuck(self._empty, self.arm, joints)

    def margins(
        self,
        scene: Scene,
        joints: Array,
        target: Fruit | None = None,
        held_radius: float = 0.0,
        escape: bool = True,
        bare: bool = False,
    ) -> Margins:
        """The kernel's inputs for a move from `joints`. If `bare`, obstacles have only the least margin."""
        body = with_fruit(self._holding, self.arm, held_radius) if held_radius else self._empty
        least = LEAST_GAP + ALLOWANCE
        room = (least, 0.0) if bare else (max(self.settings.margin, least), self.settings.spread_margin)
        return margins_from(body, scene, joints, room, self.settings.risk_weight, target, escape)

    def is_clear(self, margins: Margins, trajectory: Trajectory, since: float = 0.0, until: float = np.inf) -> bool:
        """Whether the curve that a controller would follow between two times is within the joint limits and free."""
        until = min(until, trajectory.end)
        joints = trajectory.sample(np.append(np.arange(since, until, CHECK_PERIOD), until))[0]
        return bool(
            self.arm.within_limits(joints).all() and path_cost(margins.body, margins.check, joints, NO_LIMIT) >= 0
        )

    def _finish(self, margins: Margins, waypoints: Array, speed: float, trusted: bool = False) -> Trajectory | None:
        sizes = widest_roundings(waypoints)
        if speed and len(sizes) > 1:
            sizes[1] = min(sizes[1], np.linalg.norm(waypoints[1] - waypoints[0]) / 2)
        sizes = safe_roundings(margins.body, margins.search, waypoints, sizes)
        full = replace(self.limits, acceleration=self.limits.acceleration / CRUISE)
        for share in (1.0, 0.3):
            trajectory = time_path(self.arm, waypoints, self.limits, share * sizes, speed)
            since = 0.0
            if trusted and len(waypoints) > 2:  # The check begins where the curve leaves the first edge.
                straight = np.linalg.norm(waypoints[1] - waypoints[0]) - share * sizes[1]
                since = trajectory.times[
                    (np.linalg.norm(trajectory.positions - waypoints[0], axis=1) >= straight - 1e-9).argmax()
                ]
            if (not speed or full.excess(self.arm, trajectory) <= 1.001) and self.is_clear(margins, trajectory, since):
                return trajectory
        return None

    def _warm_up(self) -> None:
        none, joints = np.empty((0, 3)), (self.arm.lower + self.arm.upper) / 2
        forecast = Forecast(0.0, np.empty(0, int), np.zeros(1), none.reshape(0, 1, 3), np.empty((0, 1)))
        for free in (none, none.astype(np.float32)):
            margins = self.margins(Scene.of(Canopy(none, free), (), forecast), joints)
        body, field, _ = margins
        path = joints + np.array([0.0, 0.01])[:, None]
        bounds, tip = search_bounds(self.arm, path), self.arm.base_from_tip(joints)
        draw_samples(self.arm.chain, body, field, path, bounds, 1, 0, 0)
        find_passage(self.arm.chain, body, field, bounds, Trees.rooted_at(path), 0, 0)
        self._finish(margins, shorten(body, field, path, bounds, 0), 0.0)
        slowing(np.arange(2.0), path, 1.0)
        tool_gaps(body, field, np.zeros((1, 6)), 0.0)
        self.aimer.solutions(tip[:3, 3], tip[:3, 2], joints)
        self.aimer.nearest(tip[:3, 3], tip[:3, 2], joints, 0.0)


def _states(values: ArrayLike | Sequence[Array], name: str) -> Array:
    states = np.array(values, float, ndmin=2)
    if states.size and (states.ndim != 2 or states.shape[1] != JOINT_COUNT or not np.isfinite(states).all()):
        raise HarvestError(
            f"{name} must be {JOINT_COUNT} finite joint values for each state; got {states.tolist()}"[:200]
        )
    return states.reshape(-1, JOINT_COUNT)
