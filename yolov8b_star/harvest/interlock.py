"""Decides whether the arm may move. Like the pick cycle that it guards, it does no I/O."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from yolov8b_star.errors import HarvestError
from yolov8b_star.harvest.harvester import MAX_AGE, Command, Harvester
from yolov8b_star.harvest.moves import View
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import ArmState, Array

LATE, LATE_PERIODS = 0.14, 2.2
"""A stream that is silent for the longer of these brakes the arm. After MAX_AGE, that becomes a halt."""
MAX_LEAD = 0.05
MAX_TRACKING_ERROR, TRAILING_TIME = 0.03, 0.18
"""Each joint must be this near to somewhere that it was told to be in the last TRAILING_TIME."""
STILL, STILL_TIME = 0.002, 0.25
MIN_SCALING, MAX_SCALING_CHANGE = 0.095, 0.1
CLOCKS = "synchronize the computers' clocks, as with chrony, and give every node the same use_sim_time"
SLIDER = "the arm is paused, or its speed slider is under 10%; raise it"
STREAMS = (
    ("joint states", "check the arm's driver"),
    ("images", "check the camera's driver and cable"),
    ("forecasts", "check that the detector, localizer and sway_predictor run, and keep up"),
)


@dataclass(frozen=True)
class Fault:
    """Why the arm must not move. If it cannot be braked, the piece already sent runs out and leaves it at rest."""

    cause: str
    can_brake: bool = True


@dataclass(frozen=True)
class Readings:
    """The latest from the drivers and from perception. `scaling` is the share of time at which the controller runs."""

    state: ArmState
    view: View
    image_stamp: float
    scaling: float = 1.0
    force: Array | None = None
    faults: Sequence[Fault] = ()


class _Pulse:
    """When a stream was last heard, and how often it usually is."""

    def __init__(self) -> None:
        self._stamp: float | None = None
        self._arrivals: deque[float] = deque(maxlen=15)

    def hear(self, stamp: float, now: float) -> None:
        if stamp != self._stamp:
            self._stamp = stamp
            self._arrivals.append(now)

    def silence(self, now: float) -> float:
        return now - self._arrivals[-1]

    def is_late(self, now: float) -> bool:
        silence = self.silence(now)
        return (
            silence > LATE and len(self._arrivals) > 1 and silence > LATE_PERIODS * np.median(np.diff(self._arrivals))
        )


class Interlock:
    """Moves nothing before `start`. A fault halts the arm until `start` is called again.

    If not `attended`, as in a simulation, it starts by itself, waits out stale data and raises at any other fault.
    """

    def __init__(self, harvester: Harvester, max_force: float, attended: bool = True) -> None:
        self._harvester, self._max_force, self._attended = harvester, max_force, attended
        self._wanted, self._running = not attended, False
        self.cause: str | None = None
        """Of the halt, if there is one."""
        self.faults: list[Fault] = [Fault("the camera and the arm have not been heard yet")]
        self.scaling = 1.0
        """What the controller's was at the start."""
        self._pulses = [_Pulse() for _ in range(3)]
        self._told: deque[tuple[float, Array]] = deque()
        self._resting_force: Array | None = None
        self._is_pressed = False
        self._resting, self._moved_at, self._may_hold = np.zeros(0), 0.0, False
        self._now = self._stamp = -np.inf

    @property
    def is_stopped(self) -> bool:
        return not self._wanted

    @property
    def is_running(self) -> bool:
        return self._running

    def start(self) -> str | None:
        """Go on once the arm is at rest, or say why not. A start that is refused is not remembered."""
        if self.faults and self._attended:
            return self.faults[0].cause
        self._wanted, self.cause, self._harvester.waiting = True, None, False
        return None

    def stop(self) -> None:
        """Brake along the path."""
        self._wanted = self._running = False

    def step(self, now: float, readings: Readings) -> Command:
        """Call this in place of the harvester's own `step`."""
        harvester, state = self._harvester, readings.state
        for pulse, stamp in zip(self._pulses, self._stamps(readings), strict=True):
            pulse.hear(stamp, now)
        if not len(self._resting) or np.abs(state.joints - self._resting).max() > STILL or now < self._now:
            self._resting, self._moved_at = state.joints, now
        self.faults = sorted([*readings.faults, *self._find_faults(now, readings)], key=lambda each: each.can_brake)
        self._now, self._stamp, is_still = now, state.stamp, now - self._moved_at > STILL_TIME
        notice = self._halt() if self.faults and (self._running or (self._wanted and self._attended)) else None
        if any(not fault.can_brake for fault in self.faults):
            harvester.run_out()
        if self._wanted and not self._running and not self.faults and is_still and not harvester.is_moving(now):
            self._begin(now, readings)
        harvester.paused = not self._running or (self._attended and any(each.is_late(now) for each in self._pulses))
        command = harvester.step(now, state, readings.view)
        self._remember(now, state)
        if self._may_hold and is_still and now - state.stamp < LATE and not harvester.is_moving(now):
            # A controller left aiming elsewhere would jump there once the arm is free again.
            self._may_hold, command = False, replace(command, goal=self._hold(now, state), plan=None)
        return replace(command, notice=notice or command.notice)

    def _stamps(self, readings: Readings) -> tuple[float, float, float]:
        return readings.state.stamp, readings.image_stamp, readings.view.forecast.stamp

    def _halt(self) -> str:
        self.cause = self.faults[0].cause
        if not self._attended:
            raise HarvestError(self.cause)
        self._may_hold = self._running
        self.stop()
        return f"halted: {self.cause}. Then call start"

    def _begin(self, now: float, readings: Readings) -> None:
        self._running, self._may_hold = True, False
        self.scaling, self._resting_force = readings.scaling, readings.force
        self._told.clear()
        self._harvester.resume(now, readings.state, readings.scaling)

    def _remember(self, now: float, state: ArmState) -> None:
        self._told.append((now, self._harvester.commanded(now)))
        while len(self._told) > 1 and self._told[1][0] < max(state.stamp, now - LATE) - TRAILING_TIME:
            self._told.popleft()

    def _hold(self, now: float, state: ArmState) -> Trajectory | None:
        is_off = np.abs(self._harvester.commanded(now) - state.joints).max() > STILL
        return (
            Trajectory(now + np.array([0.0, 0.5]), np.tile(state.joints, (2, 1)), np.zeros((2, 6))) if is_off else None
        )

    def _find_faults(self, now: float, readings: Readings) -> list[Fault]:
        faults = self._stale(now, readings) if self._attended else []
        if (jump := max(self._now - now, self._stamp - readings.state.stamp)) > 0:
            faults.append(Fault(f"this clock or the arm's jumped back by {jump:.2f} s; {CLOCKS}", can_brake=False))
        view = readings.view
        if not all(np.isfinite(each).all() for each in (view.forecast.mean, view.forecast.spread, view.canopy.points)):
            faults.append(Fault("the forecast or the canopy holds NaN; check what publishes them"))
        if not readings.scaling >= MIN_SCALING:
            faults.append(Fault(SLIDER, can_brake=False))
        if readings.force is not None and self._resting_force is not None and (self._running or self._is_pressed):
            force = np.linalg.norm(readings.force - self._resting_force)
            self._is_pressed = not force <= self._max_force  # Until it is freed, a new start must not zero it.
            if self._is_pressed:
                faults.append(Fault(f"the tool felt {force:.0f} N, over hardware.max_force; free it"))
        if not self._running:
            return faults
        if abs(readings.scaling / self.scaling - 1) > MAX_SCALING_CHANGE:
            change = f"from {self.scaling:.0%} to {readings.scaling:.0%}"
            faults.append(Fault(f"the speed slider went {change}, which voids the plan's timing; leave it set", False))
        told = np.array([*(joints for _, joints in self._told), self._harvester.commanded(now)])
        error = np.abs(readings.state.joints - readings.state.joints.clip(told.min(axis=0), told.max(axis=0))).max()
        if error > MAX_TRACKING_ERROR and now - readings.state.stamp < LATE:
            faults.append(Fault(f"the arm is {error:.2f} rad from where it was told to be; see what holds or moves it"))
        return faults

    def _stale(self, now: float, readings: Readings) -> list[Fault]:
        """Forecasts are made of the other two streams, so they are blamed only while those are on time."""
        ages = now - np.array(self._stamps(readings))
        faults = []
        for index, ((name, fix), age, pulse) in enumerate(zip(STREAMS, ages, self._pulses, strict=True)):
            if age < -MAX_LEAD or (age > MAX_AGE and pulse.silence(now) < LATE and index < 2):
                when = f"{abs(age):.2f} s {'ahead of' if age < 0 else 'behind'} this clock"
                faults.append(Fault(f"the latest {name} are stamped {when}; {fix}, or {CLOCKS}", can_brake=index > 0))
            elif age > MAX_AGE or (ages.max() > MAX_AGE and pulse.is_late(now)):
                faults.append(Fault(f"the latest {name} are {age:.1f} s old; {fix}"))
        return faults
