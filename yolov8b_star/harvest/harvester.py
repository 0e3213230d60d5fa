"""The pick cycle. It does no I/O and never sleeps: it is given the time and observations, and returns commands."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yolov8b_star.config import HarvestConfig
from yolov8b_star.errors import HarvestError
from yolov8b_star.harvest.choice import Approach, Try, aside, find_approaches, rank_fruit, release_goals, too_lively
from yolov8b_star.harvest.grasp import HANDOVER, approach, back_out, twist_and_carry
from yolov8b_star.harvest.log import Attempt
from yolov8b_star.harvest.moves import Moves, Steps, Trip, View
from yolov8b_star.planning.planner import Failure, Plan, Planner
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import ArmState, Array, Fruit

GLANCE_TIME, LOOK_TIME = 0.6, 1.5
"""How long the canopy is watched from each of the first two poses, and before giving up."""
MAX_AGE = 0.5
"""Older images or joint states stop the arm."""
SET_ASIDE_TIME, CALM_PATIENCE = 15.0, 6.0
SHOWING_TIME = 3.0
SENDING_TIME = 0.02
MAX_DISPLACEMENT = 0.003
"""An arm found farther than this from where its plan left it starts the cycle afresh."""


@dataclass(frozen=True)
class Command:
    """One step's orders. `thought` marks a step that planned, and so took long."""

    goal: Trajectory | None
    suction: bool
    finished_attempt: Attempt | None
    thought: bool
    plan_time: float | None
    """The seconds of computing behind a plan found in this step."""
    touching: bool = False
    """The tool is at its fruit, so fingers may close."""
    notice: str | None = None
    plan: Trajectory | None = None
    """The whole motion that `goal` is a piece of, unless it is being cut short."""


class Choice(NamedTuple):
    """A fruit, the ways in to it, and a path to one of them."""

    fruit: Fruit
    ways: list[Approach]
    plan: Plan


class Harvester:
    """Picks until no fruit is left within reach, then returns to where it started.

    Call `step` at about 50 Hz. Set `paused` to brake and wait. Once `done`, the platform may move on.
    In a `dry_run`, each `path` is only planned, from where the arm is, and nothing is commanded.
    """

    def __init__(self, planner: Planner, settings: HarvestConfig, dry_run: bool = False) -> None:
        if planner.arm.bin_rim is None or not planner.arm.has_round_tool:
            raise HarvestError(
                "to harvest, the URDF needs a link bin_rim, and a tool that is round about the last axis"
            )
        self._planner, self._settings, self._dry_run = planner, settings, dry_run
        self.errand: tuple[Array, Array] | None = None
        """A point and a direction to take the cup to, once the pick in progress is done."""
        self.paused = self.waiting = False
        """An errand or a full bin sets `waiting`. Only errands are run until it is cleared."""
        self.path: Trajectory | None = None
        """The whole of the latest planned move."""
        self.station, self._attempts, self._in_bin, self._suction = -1, 0, 0, False
        self._current: tuple[Fruit, float] | None = None
        self._finished: Attempt | None = None
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self.begin_station()

    @property
    def is_finished(self) -> bool:
        """Whether the last station is done, or the last attempt made."""
        return self.done and (self.station + 1 >= self._settings.stations or not self._may_try())

    def begin_station(self) -> None:
        """Start afresh, the platform having moved."""
        self.station, self.done, self.activity = self.station + 1, False, "waiting for the camera and the arm"
        self._cycle: Steps[None] | None = None
        self._next: Choice | None = None
        self._is_lost = False
        self._home: Array | None = None
        self._tried: list[Try] = []
        self._set_aside: dict[int, float] = {}
        self._lively: set[int] = set()

    def step(self, now: float, state: ArmState, view: View) -> Command:
        """Advance the cycle."""
        if self._cycle is None:
            self._moves, self._cycle = Moves(self._planner, now, state, view), self._harvest()
        moves = self._moves
        self._seconds["waiting" if self.paused or self.waiting else self.activity] += max(0.0, now - moves.now)
        self._is_lost |= now < moves.now
        moves.now, moves.state, moves.view = now, state, view
        moves.thought, moves.plan_time, moves.notice = False, None, None
        moves.motion.catch_up(now)
        if self._is_lost:
            moves.motion.run_out()
        elif self.paused or now - min(state.stamp, view.forecast.stamp) > MAX_AGE:
            moves.motion.brake(now)
        elif not self.done:
            self.done = next(self._cycle, True) is True
        self.path, finished, self._finished = moves.path, self._finished, None
        goal, plan = moves.motion.piece(now), None if moves.motion.interrupted else moves.motion.plan
        return Command(
            goal, self._suction, finished, moves.thought, moves.plan_time, moves.touching, moves.notice, plan
        )

    def commanded(self, now: float) -> Array:
        """Where the arm has been told to be."""
        return self._moves.motion.plan.sample(now)[0]

    def is_moving(self, now: float) -> bool:
        """Whether it has been told to."""
        return self._cycle is not None and not self._is_lost and now < self._moves.motion.plan.end

    def run_out(self) -> None:
        """Add nothing to the motion already sent, not even braking, and plan afresh at the next `resume`."""
        self._is_lost = self._cycle is not None

    def is_too_late(self, now: float) -> bool:
        """Ask just before sending a step's goal. If it is too late, do not send it: the arm stops, and plans again."""
        if is_late := now + SENDING_TIME > self._moves.motion.due:
            self._moves.motion.recall()
        return is_late

    def resume(self, now: float, state: ArmState, scaling: float) -> None:
        """Call before unpausing an arm at rest. Unless it is where its plan left it, the pick is given up."""
        speed = self._planner.speed
        self._planner.slow_to(scaling)
        self._is_lost |= self._planner.speed < 0.95 * speed  # A plan made earlier would outrun the slider.
        if self._cycle and (self._is_lost or np.abs(self.commanded(now) - state.joints).max() > MAX_DISPLACEMENT):
            self._finished, self._suction, self._cycle, self._next = self.abandon(), False, None, None
        self._is_lost = False

    def abandon(self) -> Attempt | None:
        """The record of the attempt in progress, for a run that is being ended early."""
        return self._record("interrupted", None) if self._current else None

    def _harvest(self) -> Steps[None]:
        if self._dry_run:
            yield from self._rehearse()
        yield from self._let_go()
        if (home := self._home) is None:
            yield from self._look_round(home := self._moves.state.joints)
            self._home = home
        while self._may_try():
            yield from self._wait_if_told()
            choice, self._next, self.activity = self._next, None, "choosing"
            choice = choice or (yield from self._choose()) or (yield from self._look_again(home))
            if choice is None:
                break
            self._current, self._attempts = (choice.fruit, self._moves.now), self._attempts + 1
            cause = yield from self._pick(*choice)
            self._moves.meanwhile, self._in_bin = None, self._in_bin + (cause is None)
            self._finished = self._record("missed" if cause else "picked", cause)
            yield from self._let_go()
        self.activity = "folding"
        yield from self._moves.go(Trip([home]))
        yield from self._moves.wait(GLANCE_TIME / 3)
        self.activity = "finished"

    def _pick(self, fruit: Fruit, ways: list[Approach], plan: Plan) -> Steps[str | None]:
        """Take one fruit to the bin. Returns why that failed, if it did."""
        moves, radius, self.activity = self._moves, fruit.diameter / 2, "reaching"
        reached = yield from moves.go(Trip([way.joints for way in ways], early=HANDOVER), plan)
        way = ways[plan.goal if reached is None else reached]
        self._tried.append(Try(fruit.track, fruit.centre, way.direction))
        if reached is None:
            return "path blocked"
        if any(now.track == fruit.track and now.ripeness < self._settings.min_ripeness for now in moves.view.fruits):
            return "not ripe after all"
        self.activity, self._suction = "grasping", True
        if cause := (yield from approach(moves, fruit, way, self._settings.min_ripeness)):
            self.activity, self._suction = "withdrawing", False
            yield from back_out(moves, way)
            return cause
        self.activity, moves.meanwhile = "carrying", self._choose_ahead()
        to_bin = Trip(release_goals(self._planner, way.joints, radius), radius)
        released = yield from twist_and_carry(moves, fruit, way, to_bin)
        if not moves.state.holding:
            return "slipped while detaching" if released is None else "dropped on the way"
        return "no path to the bin" if released is None else None

    def _let_go(self) -> Steps[None]:
        self._suction = self._moves.touching = False
        while self._moves.state.holding:
            yield

    def _rehearse(self) -> Steps[None]:
        """Show the way to each fruit in turn, for ever."""
        while True:
            self.activity = "dry run"
            if choice := (yield from self._choose()):
                self._set_aside[choice.fruit.track] = self._moves.now + SET_ASIDE_TIME
                self._moves.path, place = choice.plan.trajectory, np.round(choice.fruit.centre, 2).tolist()
                self._moves.notice = f"dry run: would reach for fruit {choice.fruit.track} at {place} m"
            yield from self._moves.wait(SHOWING_TIME)

    def _may_try(self) -> bool:
        return self._attempts < (self._settings.max_attempts or np.inf)

    def _choose(self) -> Steps[Choice | None]:
        """The best fruit that has both a way in and a path to it."""
        moves = self._moves
        self._set_aside = {track: until for track, until in self._set_aside.items() if until > moves.now}
        ranked = rank_fruit(moves.view.fruits, self._tried, moves.now, self._settings)
        self._lively = too_lively(moves.view.scene_soon, self._settings.max_spread) & {fruit.track for fruit in ranked}
        for fruit in ranked:
            if fruit.track not in self._set_aside and fruit.track not in self._lively:
                ways = find_approaches(
                    self._planner, moves.view.scene, fruit, moves.destination, self._tried, self._settings.max_risk
                )
                if ways and isinstance(plan := (yield from moves.plan(Trip([way.joints for way in ways]))), Plan):
                    return Choice(fruit, ways, plan)
                self._set_aside[fruit.track] = moves.now + SET_ASIDE_TIME
                yield
        return None

    def _choose_ahead(self) -> Steps[None]:
        self._next = yield from self._choose()

    def _look_round(self, home: Array) -> Steps[None]:
        """Wood behind the arm would be the first that it strikes, so it steps aside once and comes back."""
        for joints in (aside(home), home):
            self.activity = "looking"
            yield from self._moves.wait(GLANCE_TIME)
            yield from self._wait_if_told()
            if plan := (yield from self._moves.plan(Trip([joints]))):
                yield from self._moves.go(Trip([joints]), plan)

    def _look_again(self, home: Array) -> Steps[Choice | None]:
        """Take the arm out of the canopy, and give every fruit one more chance, waiting a little for a gust to pass."""
        self.activity = "looking"
        yield from self._moves.go(Trip([home]))
        yield from self._moves.wait(LOOK_TIME)
        self._set_aside.clear()
        give_up = self._moves.now + CALM_PATIENCE
        while not (choice := (yield from self._choose())) and self._lively and self._moves.now < give_up:
            yield from self._moves.wait(GLANCE_TIME)
        return choice

    def _wait_if_told(self) -> Steps[None]:
        if self._in_bin >= self._settings.bin_capacity:
            self._in_bin, self.waiting, self.activity = 0, True, "waiting: the bin is full; empty it and call start"
        while self.errand or self.waiting:
            self._next = None
            if self.errand:
                trip = Trip(self._planner.aimer.solutions(*self.errand, self._moves.destination))
                self.errand, self.waiting, self.activity = None, True, "going to the goal"
                if isinstance(plan := (yield from self._moves.plan(trip)), Failure):
                    self.activity = f"waiting: {plan.value}"
                else:
                    arrived = (yield from self._moves.go(trip, plan)) is not None
                    self.activity = "waiting at the goal" if arrived else "waiting: the way to the goal is blocked"
            yield

    def _record(self, outcome: str, cause: str | None) -> Attempt:
        assert self._current
        (fruit, began), seconds, self._current = self._current, dict(self._seconds), None
        self._seconds.clear()
        seconds = {activity: spent for activity, spent in seconds.items() if spent}
        return Attempt(
            fruit.track, fruit.centre.tolist(), fruit.diameter, outcome, cause, began, self._moves.now, seconds
        )
