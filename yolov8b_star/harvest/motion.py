"""Feeds a plan to the controller in short pieces, each of which ends at rest on the checked path.

Pieces are stamped with the plan's own time and begin in the past. A controller therefore joins
each one where the last left off, however late it arrives, rather than restarting from the
measured position, which lags and would make the arm step back.
"""

import numpy as np

from yolov8b_star.planning.timing import slowing
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array

LEAD = 0.1
"""A change of plan takes effect this long after it is made, which lets the goal arrive first."""
PERIOD = 0.1
HORIZON = 0.4
"""A piece follows the plan for this long, then brakes unless it has been replaced."""
BRAKE_STEP, BRAKE_SHARES = 0.02, (0.96, 0.9, 0.75, 0.5)
"""The cubics between steps stray, so a stop may have to be worked out for less than the full acceleration."""
MIN_KNOT_GAP = 0.002


def cut(plan: Trajectory, start: float, end: float) -> Trajectory:
    """The same curve between two times."""
    inner = plan.times[(plan.times > start + MIN_KNOT_GAP) & (plan.times < end - MIN_KNOT_GAP)]
    times = np.concatenate([[start], inner, [end]])
    return Trajectory(times, *plan.sample(times))


def join(first: Trajectory, second: Trajectory) -> Trajectory:
    """`first`, then `second`, which starts when and where `first` ends."""
    return Trajectory(
        np.append(first.times[:-1], second.times),
        np.vstack([first.positions[:-1], second.positions]),
        np.vstack([first.velocities[:-1], second.velocities]),
    )


def overlay(plan: Trajectory, extra: Trajectory, start: float) -> Trajectory:
    """The plan from `start` on, with the motion of `extra` added to it."""
    times = np.unique(np.concatenate([[start], plan.times[plan.times > start], extra.times]))
    times = times[
        np.append(True, np.append(np.diff(times[1:]) > MIN_KNOT_GAP, True) & (times[1:] > start + MIN_KNOT_GAP))
    ]
    (positions, velocities), (more, faster) = plan.sample(times), extra.sample(times)
    return Trajectory(times, positions + more - extra.positions[0], velocities + faster)


def braking(plan: Trajectory, start: float, acceleration: float) -> Trajectory:
    """The quickest stop along the plan's own path."""
    ahead = cut(plan, start, max(plan.end, start + BRAKE_STEP))
    knots = np.arange(len(ahead.times))
    parts = np.ceil(np.diff(ahead.times) / BRAKE_STEP).astype(int)
    clock = np.interp(np.append(0, np.repeat(1 / parts, parts).cumsum()), knots, ahead.times)
    for share in BRAKE_SHARES:
        places, rates = slowing(clock, ahead.sample(clock)[1], share * acceleration)
        times = start + np.append(0, np.cumsum(2 * np.diff(places) / (rates[:-1] + rates[1:])))
        positions, velocities = ahead.sample(places)
        stop = Trajectory(times, positions, velocities * rates[:, None])
        if stop.peak_acceleration() <= acceleration:
            return stop
    return ahead


class Motion:
    """What the arm has been told to do. `interrupted` says that it will stop short of the last plan's end."""

    def __init__(self, joints: Array, now: float, acceleration: float) -> None:
        self.plan = self._sent = self._sent_before = Trajectory.resting(joints, now)
        self.interrupted = False
        self.due = np.inf
        """When the latest piece parts from the one before. Sent after that, it would make the arm jump."""
        self._acceleration = acceleration
        self._sent_at, self._follows_until, self._is_new = -np.inf, np.inf, False

    def start(self, trajectory: Trajectory, now: float) -> None:
        """From rest, begin a trajectory whose own clock starts at 0."""
        if not np.allclose(self.plan.positions[-1], trajectory.positions[0], atol=1e-3):
            self.plan = Trajectory.resting(trajectory.positions[0], now)
        self.divert(trajectory.later(now + LEAD - trajectory.times[0]), now)

    def divert(self, trajectory: Trajectory, now: float) -> None:
        """Switch to a trajectory that starts from the plan's state, at `now + LEAD` or later."""
        self.plan = join(cut(self.plan, now - LEAD, trajectory.times[0]), trajectory)
        self.interrupted, self._is_new = False, True

    def brake(self, now: float) -> None:
        """Come to rest along the path."""
        if not self.interrupted and self.plan.end > now + LEAD:
            self.divert(braking(self.plan, now + LEAD, self._acceleration), now)
            self.interrupted = True

    def catch_up(self, now: float) -> None:
        """Call first in each step. If the last piece was not replaced in time, the arm is braking: accept that."""
        if now + LEAD > self._follows_until:
            self.run_out()

    def run_out(self) -> None:
        """Send nothing more of this plan, so that the arm stops where the last piece does."""
        if self._is_new or self._follows_until < np.inf:
            self.plan, self.interrupted, self._follows_until, self._is_new = self._sent, True, np.inf, False

    def recall(self) -> None:
        """The latest piece could not be sent in time, so the one before it runs out."""
        self._sent, self._is_new = self._sent_before, True
        self.run_out()

    def piece(self, now: float) -> Trajectory | None:
        """The next goal for the controller, if one is due."""
        if not self._is_new and (self._follows_until == np.inf or now < self._sent_at + PERIOD):
            return None
        self._sent_before, self.due = self._sent, min(now + LEAD if self._is_new else np.inf, self._follows_until)
        if self.interrupted or self.plan.end <= now + HORIZON + PERIOD:
            self._sent, self._follows_until = cut(self.plan, now - LEAD, max(self.plan.end, now + HORIZON)), np.inf
        else:
            self._follows_until = now + HORIZON
            stop = braking(self.plan, self._follows_until, self._acceleration)
            self._sent = join(cut(self.plan, now - LEAD, self._follows_until), stop)
        self._sent_at, self._is_new = now, False
        return self._sent
