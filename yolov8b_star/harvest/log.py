"""A run's folder: `attempts.jsonl`, `joints.csv`, `summary.json`, `timings.json`, the canopy and the robot."""

import json
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from yolov8b_star.arm import Arm
from yolov8b_star.errors import HarvestError
from yolov8b_star.files import write_whole
from yolov8b_star.values import ArmState, Canopy, Fruit

FORMAT = 1
ATTEMPTS, JOINTS, SUMMARY, TIMINGS = "attempts.jsonl", "joints.csv", "summary.json", "timings.json"
CANOPY, ROBOT = "canopy_{}.json", "robot.urdf"
TIMINGS_KEPT = 10_000
JOINT_PERIOD = 0.009


@dataclass(frozen=True)
class Attempt:
    """One move begun toward a fruit. Its outcome is what the robot's own sensors say."""

    fruit: int
    position_m: list[float]
    diameter_m: float
    outcome: str
    cause: str | None
    start_s: float
    end_s: float
    seconds: dict[str, float]
    """The time since the last attempt ended, by activity."""

    def __str__(self) -> str:
        result = f"{self.outcome} ({self.cause})" if self.cause else self.outcome
        return f"fruit {self.fruit}, {1000 * self.diameter_m:.0f} mm: {result} in {self.end_s - self.start_s:.1f} s"


class RunLog:
    """Appends whole lines, each straight to disk, so that the files stay readable however the run ends.

    Where there is no referee, it `summarizes` what the robot's own sensors say.
    """

    def __init__(self, folder: Path, arm: Arm, summarizes: bool = False) -> None:
        header = ",".join(["time_s", "station", *arm.joint_names]) + "\n"
        if (folder / JOINTS).exists() and (folder / JOINTS).stat().st_size > len(header):
            raise HarvestError(f"{folder} holds an earlier run; choose a new folder, so that nothing is lost")
        self.station = self.attempts = self._picked = 0
        self.epoch = 0.0
        """The ROS time from which the folder's times count."""
        self._folder, self._summarizes, self._busy = folder, summarizes, 0.0
        write_whole(folder / ROBOT, arm.urdf)
        self._attempts, self._joints = (
            (folder / ATTEMPTS).open("a", buffering=1),
            (folder / JOINTS).open("w", buffering=1),
        )
        self._joints.write(header)
        self._logged_at = -np.inf
        self._timings: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=TIMINGS_KEPT))

    def add_joints(self, state: ArmState) -> None:
        if abs(state.stamp - self._logged_at) < JOINT_PERIOD:
            return
        self._logged_at = state.stamp
        angles = ",".join(f"{angle:.6f}" for angle in state.joints)
        self._joints.write(f"{state.stamp:.3f},{self.station},{angles}\n")

    def add_timing(self, stage: str, seconds: float | None) -> None:
        """Note how long a stage computed. These go in a file of their own, since they differ from run to run."""
        if seconds is not None:
            self._timings[stage].append(1000 * seconds)

    def add_attempt(self, attempt: Attempt) -> str:
        """Record an attempt, and return a line of progress."""
        self.attempts, self._picked = self.attempts + 1, self._picked + (attempt.outcome == "picked")
        self._busy += sum(spent for activity, spent in attempt.seconds.items() if activity != "waiting")
        record = {"format": FORMAT, "attempt": self.attempts, "station": self.station, **asdict(attempt)}
        rounded = json.loads(json.dumps(record), parse_float=lambda text: round(float(text), 4))
        self._attempts.write(json.dumps(rounded) + "\n")
        self._write_timings()
        return f"attempt {self.attempts} at {attempt.start_s:.1f} s: {attempt}"

    def keep_canopy(self, canopy: Canopy, fruits: Sequence[Fruit]) -> None:
        """Replace this station's map of the wood, and of the fruit that still hang."""
        points = {"wood_mm": canopy.points, "fruit_mm": np.array([fruit.centre for fruit in fruits])}
        whole = {name: np.round(1000 * np.ravel(each)).astype(int).tolist() for name, each in points.items()}
        _write_json(self._folder / CANOPY.format(self.station), whole)

    def close(self) -> None:
        self._write_timings()
        self._attempts.close()
        self._joints.close()

    def _write_timings(self) -> None:
        figures = {stage: np.percentile(times, (50, 95)).round(1) for stage, times in self._timings.items()}
        _write_json(
            self._folder / TIMINGS,
            {stage: {"median_ms": median, "p95_ms": p95} for stage, (median, p95) in figures.items()},
        )
        if self._summarizes:
            cycle_time = round(self._busy / self._picked, 2) if self._picked else None
            write_summary(self._folder, {"picked": self._picked, "cycle_time_s": cycle_time, "epoch_s": self.epoch})


def write_summary(folder: Path, figures: dict[str, Any]) -> None:
    """Write the given figures together with those that the robot has logged so far."""
    attempts = (folder / ATTEMPTS).read_text().count("\n")
    plan_time = json.loads((folder / TIMINGS).read_text()).get("plan", {}).get("median_ms")
    _write_json(folder / SUMMARY, {"attempts": attempts, **figures, "plan_time_ms": plan_time})


def _write_json(path: Path, content: dict[str, Any]) -> None:
    lines = [f'  "{key}": {json.dumps(value)}' for key, value in {"format": FORMAT, **content}.items()]
    write_whole(path, "{\n" + ",\n".join(lines) + "\n}\n")
