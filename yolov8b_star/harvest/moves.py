"""The arm's planned moves, as generators that yield whenever they must wait for the next observation."""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from yolov8b_star.harvest.motion import LEAD, Motion
from yolov8b_star.perception.spreading import spread_over
from yolov8b_star.planning.planner import Failure, Plan, Planner
from yolov8b_star.planning.scene import Scene
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import ArmState, Array, Canopy, Forecast, Fruit

Result = TypeVar("Result")
Steps: TypeAlias = Generator[None, None, Result]
Goals: TypeAlias = Sequence[Array] | Array

SOON, SOON_AHEAD = 0.5, 0.4
"""The next SOON of a move is checked against the forecast for SOON_AHEAD after the image."""
THINKING_TIME = 0.07
PLANNING_AHEAD = 0.5
"""The next move is planned in this last part of the one before."""
MAX_LAG = 0.05
"""An arm that ends a move farther than this from its plan is planned for from where it was measured."""
REPLANS, RETRY_TIME = 6, 0.2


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

    def expected(self, track: int, time: float) -> Array | None:
        """Where a fruit will be. One hidden for too long to have a forecast sways as its neighbours do."""
        forecast, own = self.forecast, self.forecast.position(track, time)
        if own is not None or not (known := [fruit.centre for fruit in self.fruits if fruit.track == track]):
            return own
        sway = forecast.at(time - forecast.stamp)[0] - forecast.resting
        return known[0] + spread_over(np.array(known), forecast.resting, sway)[0]


@dataclass(frozen=True)
class Trip:
    """A move to any one of some goals. It counts as done `early` seconds before its end."""

    goals: Goals
    held_radius: float = 0.0
    early: float = 0.0


class Moves:
    """Moves the arm. The owner refreshes `now`, `state` and `view` before resuming a generator."""

    def __init__(self, planner: Planner, now: float, state: ArmState, view: View) -> None:
        self.planner, self.now, self.state, self.view = planner, now, state, view
        self.motion = Motion(state.joints, now, planner.settings.acceleration)
        self.thought = False
        """Set by planning. The generator then yields, to learn the time before it moves."""
        self.plan_time: float | None = None
        self.touching = False
        self.notice: str | None = None
        self.path: Trajectory | None = None
        self.meanwhile: Steps[None] | None = None
        """Thinking to do as the move in progress nears its end."""

    @property
    def destination(self) -> Array:
        """Where the arm will come to rest, or has."""
        planned = self.motion.plan.positions[-1]
        is_off = self.now >= self.motion.plan.end and np.abs(planned - self.state.joints).max() > MAX_LAG
        return self.state.joints if is_off else planned

    def wait(self, seconds: float) -> Steps[None]:
        end = self.now + seconds
        while self.now < end:
            yield

    def plan(
        self, trip: Trip, start: Array | None = None, scene: Scene | None = None, **options: Any
    ) -> Steps[Plan | Failure]:
        """By default from the `destination`, in the latest scene."""
        began, start = time.perf_counter(), self.destination if start is None else start
        plan = self.planner.plan(scene or self.view.scene, start, trip.goals, trip.held_radius, escape=True, **options)
        if plan:
            self.plan_time = time.perf_counter() - began
        self.thought = True
        yield
        return plan

    def go(self, trip: Trip, plan: Plan | Failure | None = None) -> Steps[int | None]:
        """Reach one of the goals and say which. Whenever there is no way on, wait for the canopy and try again."""
        for _ in range(REPLANS):
            plan = plan or (yield from self.plan(trip))
            yield from self.wait(self.motion.plan.end - self.now if plan else RETRY_TIME)
            if isinstance(plan, Plan) and np.allclose(plan.trajectory.positions[0], self.destination, atol=1e-3):
                self.motion.start(plan.trajectory, self.now)
                if (reached := (yield from self.follow(trip, plan))) is not None:
                    return reached
            plan = None
        return None

    def follow(self, trip: Trip, plan: Plan, since: float = 0.0) -> Steps[int | None]:
        """Check the rest of a move that has begun against each new view, and change it on the move if need be.

        Returns the goal that was reached, or None if the arm had to stop short. Checks begin at the time `since`.
        """
        checked, motion, self.path = self.view.forecast, self.motion, plan.trajectory
        while self.now < motion.plan.end - trip.early * (not motion.interrupted):
            if self.view.forecast is not checked and self.now >= since and not motion.interrupted:
                checked, soon = self.view.forecast, self.now + SOON
                if not self.is_clear(motion.plan, self.view.scene_soon, self.now, soon, held_radius=trip.held_radius):
                    motion.brake(self.now)
                    self.notice = "braking: something is in the arm's way"
                elif not self.is_clear(motion.plan, self.view.scene, soon, np.inf, held_radius=trip.held_radius):
                    plan = (yield from self._change_course(trip)) or plan
            elif (
                self.meanwhile
                and THINKING_TIME < motion.plan.end - self.now < PLANNING_AHEAD
                and not motion.interrupted
            ):
                next(self.meanwhile, None)
            yield
        return None if motion.interrupted else plan.goal

    def is_clear(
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

    def _change_course(self, trip: Trip) -> Steps[Plan | None]:
        """Plan from the state that the arm will be in when the new plan can take over; brake if there is none."""
        takeover = self.now + THINKING_TIME + LEAD
        joints, velocity = self.motion.plan.sample(takeover)
        self.notice = "something is in the arm's way farther on; replanning"
        plan = yield from self.plan(trip, joints, velocity=velocity)
        if isinstance(plan, Failure) or self.now + LEAD > takeover or self.motion.interrupted:
            self.motion.brake(self.now)
            return None
        self.motion.divert(plan.trajectory.later(takeover - plan.trajectory.times[0]), self.now)
        self.path = plan.trajectory
        return plan
