"""The pick cycle. It does no I/O and never sleeps: it is given the time and observations, and returns commands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from yolov8b_star.config import HarvestConfig
from yolov8b_star.errors import HarvestError
from yolov8b_star.harvest.choice import Approach, aside, find_approaches, rank_fruit, release_goals
from yolov8b_star.harvest.log import Attempt
from yolov8b_star.harvest.moves import Moves, Steps, View
from yolov8b_star.planning.planner import Failure, Plan, Planner
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import ArmState, Array, Fruit

GLANCE_TIME, LOOK_TIME = 0.6, 1.5
"""How long the canopy is watched from each of the first two poses, and before giving up."""
MAX_AGE = 0.5
"""Older images or joint states stop the arm."""
SET_ASIDE_TIME = 15.0
REPLANS, RETRY_TIME = 6, 0.2
RELEASE_TIME = 0.1


@dataclass(frozen=True)
class Command:
    """One step's orders. `thought` marks a step that planned, and so took long."""

    goal: Trajectory | None
    suction: bool
    finished_attempt: Attempt | None
    thought: bool
    plan_time: float | None
    """The seconds of computing behind a plan found in this step."""


class Harvester:
    """Picks until no fruit is left within reach, then returns to where it started.

    Call `step` at about 50 Hz. Set `paused` to brake and wait.
    """

    def __init__(self, planner: Planner, settings: HarvestConfig) -> None:
        if planner.arm.bin_rim is None or not planner.arm.has_round_tool:
            raise HarvestError("to harvest, the URDF needs a link bin_rim, and a tool_tip on the last joint's axis")
        self._planner, self._settings = planner, settings
        self.errand: tuple[Array, Array] | None = None
        """A point and a direction to take the cup to, once the pick in progress is done."""
        self.waiting = False
        """Set by an errand. Only further errands are run until it is cleared."""
        self.paused = self.done = False
        self.activity = "waiting for the camera and the arm"
        self.path: Trajectory | None = None
        """The whole of the latest planned move."""
        self._cycle: Steps[None] | None = None
        self._suction = False
        self._tried: list[Array] = []
        self._set_aside: dict[int, float] = {}
        self._current: tuple[Fruit, float] | None = None
        self._finished: Attempt | None = None

    def step(self, now: float, state: ArmState, view: View) -> Command:
        """Advance the cycle."""
        if self._cycle is None:
            self._moves, self._cycle = Moves(self._planner, now, state, view), self._harvest(state.joints)
        moves = self._moves
        moves.now, moves.state, moves.view = now, state, view
        moves.thought, moves.plan_time, self._finished = False, None, None
        moves.motion.catch_up(now)
        if self.paused or now - min(state.stamp, view.forecast.stamp) > MAX_AGE:
            moves.motion.brake(now)
        elif not self.done:
            self.done = next(self._cycle, True) is True
        self.path = moves.path
        return Command(moves.motion.piece(now), self._suction, self._finished, moves.thought, moves.plan_time)

    def abandon(self) -> Attempt | None:
        """The record of the attempt in progress, for a run that is being ended early."""
        return self._record("interrupted", None) if self._current else None

    def _harvest(self, home: Array) -> Steps[None]:
        yield from self._look_round(home)
        while len(self._tried) < (self._settings.max_attempts or np.inf):
            yield from self._run_errands()
            choice = (yield from self._choose()) or (yield from self._look_again(home))
            if choice is None:
                break
            fruit, ways, plan = choice
            self._tried.append(fruit.centre)
            self._current = (fruit, self._moves.now)
            cause = yield from self._pick(fruit, ways, plan)
            self._suction = False
            yield from self._moves.wait(RELEASE_TIME)
            self._finished = self._record("missed" if cause else "picked", cause)
        self.activity = "folding"
        yield from self._go([home])
        self.activity = "finished"

    def _look_round(self, home: Array) -> Steps[None]:
        """Wood behind the arm would be the first that it strikes, so it steps aside once and comes back."""
        for joints in (aside(home), home):
            self.activity = "looking"
            yield from self._moves.wait(GLANCE_TIME)
            yield from self._run_errands()
            if isinstance(plan := (yield from self._moves.plan([joints])), Plan):
                yield from self._moves.travel(plan, [joints])

    def _run_errands(self) -> Steps[None]:
        while self.errand or self.waiting:
            if self.errand:
                goals = self._planner.aimer.solutions(*self.errand, self._moves.state.joints)
                self.errand, self.waiting, self.activity = None, True, "going to the goal"
                plan = yield from self._moves.plan(goals)
                if isinstance(plan, Failure):
                    self.activity = f"waiting: {plan.value}"
                else:
                    arrived = (yield from self._go(goals, plan=plan)) is not None
                    self.activity = "waiting at the goal" if arrived else "waiting: the way to the goal is blocked"
            yield

    def _pick(self, fruit: Fruit, ways: Sequence[Approach], plan: Plan) -> Steps[str | None]:
        """Take one fruit to the bin. Returns why that failed, if it did."""
        moves, radius = self._moves, round(fruit.diameter / 2, 3)
        self.activity = "reaching"
        reached = yield from self._go([way.joints for way in ways], plan=plan)
        if reached is None:
            return "path blocked"
        self.activity, self._suction = "grasping", True
        cause = yield from moves.approach(fruit, ways[reached])
        self.activity, self._suction = "withdrawing", cause is None
        yield from moves.withdraw(ways[reached])
        if cause or not moves.state.holding:
            return cause or "slipped while detaching"
        self.activity = "carrying"
        released = yield from self._go(release_goals(self._planner, moves.state.joints, radius), radius)
        if released is None:
            return "no path to the bin"
        return None if moves.state.holding else "dropped on the way"

    def _choose(self) -> Steps[tuple[Fruit, list[Approach], Plan] | None]:
        """The best fruit that has both a way in and a path to it."""
        moves, self.activity = self._moves, "choosing"
        self._set_aside = {track: until for track, until in self._set_aside.items() if until > moves.now}
        for fruit in rank_fruit(moves.view.fruits, self._tried, moves.now, self._settings):
            if fruit.track not in self._set_aside:
                ways = find_approaches(self._planner, moves.view.scene, fruit, moves.state.joints)
                if ways and isinstance(plan := (yield from moves.plan([way.joints for way in ways])), Plan):
                    return fruit, ways, plan
                self._set_aside[fruit.track] = moves.now + SET_ASIDE_TIME
                yield
        return None

    def _look_again(self, home: Array) -> Steps[tuple[Fruit, list[Approach], Plan] | None]:
        """Take the arm out of the canopy, and give every fruit one more chance."""
        self.activity = "looking"
        yield from self._go([home])
        yield from self._moves.wait(LOOK_TIME)
        self._set_aside.clear()
        return (yield from self._choose())

    def _go(
        self, goals: Sequence[Array] | Array, held_radius: float = 0.0, plan: Plan | Failure | None = None
    ) -> Steps[int | None]:
        """Reach one of the goals and say which. Whenever there is no way on, wait for the canopy and try again."""
        for _ in range(REPLANS):
            plan = plan or (yield from self._moves.plan(goals, held_radius))
            if not isinstance(plan, Plan):
                yield from self._moves.wait(RETRY_TIME)
            elif (reached := (yield from self._moves.travel(plan, goals, held_radius))) is not None:
                return reached
            plan = None
        return None

    def _record(self, outcome: str, cause: str | None) -> Attempt:
        assert self._current
        (fruit, began), self._current = self._current, None
        return Attempt(fruit.track, fruit.centre.tolist(), fruit.diameter, outcome, cause, began, self._moves.now)
