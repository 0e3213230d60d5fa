"""The arm's moves, as generators that yield whenever they must wait for the next observation."""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np

from yolov8b_star.harvest.choice import MAX_APPROACH_TURN, STANDOFF, Approach
from yolov8b_star.harvest.motion import LEAD, Motion
from yolov8b_star.planning.planner import Failure, Plan, Planner
from yolov8b_star.planning.scene import Scene
from yolov8b_star.planning.timing import time_path
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import ArmState, Array, Canopy, Forecast, Fruit

Result = TypeVar("Result")
Steps: TypeAlias = Generator[None, None, Result]

APPROACH_SPEED = 0.2
"""The cup's limit near a fruit, well under the 0.3 m/s that bruises."""
FOLLOW_TIME, AIM_AHEAD = 0.3, 0.2
"""Each correction would reach the fruit in FOLLOW_TIME. Repeated, they trail their aim by AIM_AHEAD."""
SEAL_TIMEOUT = 1.2
FIRST_GAP, LAST_GAP = 0.004, -0.002
"""The cup waits this far from the fruit's surface, closing in until the timeout."""
MAX_DRIFT = 0.07
TWIST, PULL = np.radians(72), 0.038
SOON, SOON_AHEAD = 0.5, 0.4
"""The next SOON of a move is checked against the forecast for SOON_AHEAD after the image."""
THINKING_TIME = 0.07


@dataclass(frozen=True)
class View:
    """The latest that perception knows."""

    fruits: tuple[Fruit, ...]
    canopy: Canopy
    forecast: Forecast

    @cached_property
    def scene(self) -> Scene:
        return Scene.of(self.canopy, self.fruits, self.forecast)

    @cached_property
    def scene_soon(self) -> Scene:
        return Scene.of(self.canopy, self.fruits, self.forecast, SOON_AHEAD)


class Moves:
    """Moves the arm. The owner refreshes `now`, `state` and `view` before resuming a generator."""

    def __init__(self, planner: Planner, now: float, state: ArmState, view: View) -> None:
        self.planner, self.now, self.state, self.view = planner, now, state, view
        self.motion = Motion(state.joints, now, planner.settings.acceleration)
        self.thought = False
        """Set by planning. The generator then yields, to learn the time before it moves."""
        self.plan_time: float | None = None
        self.path: Trajectory | None = None

    def wait(self, seconds: float) -> Steps[None]:
        end = self.now + seconds
        while self.now < end:
            yield

    def settle(self) -> Steps[None]:
        """Wait until the arm has been measured at rest."""
        while not self.motion.is_settled(self.state.stamp):
            yield

    def plan(self, goals: Sequence[Array] | Array, held_radius: float = 0.0) -> Steps[Plan | Failure]:
        """Plan from the measured state."""
        return (yield from self._plan(self.state.joints, None, goals, held_radius))

    def travel(self, plan: Plan, goals: Sequence[Array] | Array, held_radius: float = 0.0) -> Steps[int | None]:
        """Follow a plan, checking the rest of it against each new view, and changing it on the move if need be.

        Returns the goal that was reached, or None if the arm had to stop short.
        """
        if np.abs(plan.trajectory.positions[0] - self.state.joints).max() > 0.01:
            return None
        self.motion.start(plan.trajectory, self.now)
        checked, self.path = self.view, plan.trajectory
        while not self.motion.is_settled(self.state.stamp):
            if self.view.forecast is not checked.forecast and not self.motion.interrupted:
                checked, soon = self.view, self.now + SOON
                if not self._is_clear(self.motion.plan, checked.scene_soon, self.now, soon, held_radius=held_radius):
                    self.motion.brake(self.now)
                elif not self._is_clear(self.motion.plan, checked.scene, soon, np.inf, held_radius=held_radius):
                    plan = (yield from self._change_course(goals, held_radius)) or plan
            yield
        return None if self.motion.interrupted else plan.goal

    def _change_course(self, goals: Sequence[Array] | Array, held_radius: float) -> Steps[Plan | None]:
        """Plan from the state that the arm will be in when the new plan can take over; brake if there is none."""
        takeover = self.now + THINKING_TIME + LEAD
        plan = yield from self._plan(*self.motion.plan.sample(takeover), goals, held_radius)
        if isinstance(plan, Failure) or self.now + LEAD > takeover or self.motion.interrupted:
            self.motion.brake(self.now)
            return None
        self.motion.divert(plan.trajectory.later(takeover - plan.trajectory.times[0]), self.now)
        self.path = plan.trajectory
        return plan

    def _plan(
        self, joints: Array, velocity: Array | None, goals: Sequence[Array] | Array, held_radius: float
    ) -> Steps[Plan | Failure]:
        began = time.perf_counter()
        plan = self.planner.plan(self.view.scene, joints, goals, held_radius, velocity, escape=True)
        if plan:
            self.plan_time = time.perf_counter() - began
        self.thought = True
        yield
        return plan

    def approach(self, fruit: Fruit, way: Approach) -> Steps[str | None]:
        """Close in on a fruit, steering to where each new forecast puts it. Returns what went wrong, if anything."""
        speed = APPROACH_SPEED * self.planner.settings.speed
        arrival, steered_by, cause = self.now + LEAD + 1.6 * STANDOFF / speed, None, "no seal"
        centre = fruit.centre
        while not self.state.holding and self.now < arrival + SEAL_TIMEOUT:
            if self.view.forecast is not steered_by:
                steered_by = self.view.forecast
                expected = steered_by.position(fruit.track, max(arrival, self.now + LEAD + AIM_AHEAD))
                known = (other.centre for other in self.view.fruits if other.track == fruit.track)
                centre = next(known, centre) if expected is None else expected
                gap = np.interp(self.now, (arrival, arrival + SEAL_TIMEOUT / 2), (FIRST_GAP, LAST_GAP))
                point = centre - way.direction * (fruit.diameter / 2 + gap)
                if np.linalg.norm(centre - fruit.centre) > MAX_DRIFT:
                    cause = "fruit moved away"
                    break
                if not self._steer(point, way.direction, arrival, speed, replace(fruit, centre=centre)):
                    cause = "approach blocked"
                    break
            yield
        self.motion.brake(self.now)
        yield from self.settle()
        return None if self.state.holding else cause

    def withdraw(self, way: Approach) -> Steps[None]:
        """Back out along the line that the cup came in by, twisting first if it holds a fruit."""
        inside, outside = self.state.joints, way.joints
        waypoints = [outside]
        if self.state.holding:
            pulled = inside + (outside - inside) * PULL / STANDOFF
            waypoints = [self._twisted(inside, pulled), outside := self._twisted(inside, outside)]
        while True:
            path = np.array([self.state.joints, *waypoints])
            self.motion.start(time_path(self.planner.arm, path, self.planner.limits), self.now)
            yield from self.settle()
            if not self.motion.interrupted:
                return
            waypoints = [outside]

    def _twisted(self, inside: Array, joints: Array) -> Array:
        """`joints`, with the cup turned by TWIST since `inside`. The other joints roll it too as they back out."""
        turn = np.linalg.solve(*self.planner.arm.base_from_tip(np.array([inside, joints])))
        roll = np.arctan2(turn[1, 0], turn[0, 0])
        return np.append(joints[:-1], joints[-1] - roll - np.copysign(TWIST, inside[-1]))

    def _steer(self, point: Array, direction: Array, arrival: float, speed: float, target: Fruit) -> bool:
        start = self.now + LEAD
        joints, velocities = self.motion.plan.sample(start)
        goal = self.planner.aimer.nearest(point, direction, joints, MAX_APPROACH_TURN)
        if goal is None:
            return False
        limits = replace(self.planner.limits, tool_speed=speed)
        for duration in max(arrival - start, FOLLOW_TIME) * 1.15 ** np.arange(12):
            curve = Trajectory(
                np.array([start, start + duration]), np.array([joints, goal]), np.array([velocities, 0 * goal])
            )
            if limits.excess(self.planner.arm, curve) <= 1.05:
                is_clear = self._is_clear(curve, self.view.scene_soon, start, np.inf, target)
                if is_clear:
                    self.motion.divert(curve, self.now)
                return is_clear
        return False

    def _is_clear(
        self,
        trajectory: Trajectory,
        scene: Scene,
        since: float,
        until: float,
        target: Fruit | None = None,
        held_radius: float = 0.0,
    ) -> bool:
        """Whether a part of a move touches nothing. The margin is there to be used up by what is learned later."""
        if since >= trajectory.end:
            return True
        margins = self.planner.margins(scene, trajectory.sample(self.now)[0], target, held_radius, bare=True)
        return self.planner.is_clear(margins, trajectory, since, until)
