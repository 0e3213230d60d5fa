"""A run's folder: `attempts.jsonl`, `joints.csv` and `summary.json`."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from yolov8b_star.files import write_whole
from yolov8b_star.values import ArmState

FORMAT = 1
ATTEMPTS, JOINTS, SUMMARY = "attempts.jsonl", "joints.csv", "summary.json"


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
    plan_times_ms: list[float]

    def __str__(self) -> str:
        result = f"{self.outcome} ({self.cause})" if self.cause else self.outcome
        return f"fruit {self.fruit}, {1000 * self.diameter_m:.0f} mm: {result} in {self.end_s - self.start_s:.1f} s"


class RunLog:
    """Appends whole lines, each straight to disk, so that the files stay readable however the run ends."""

    def __init__(self, folder: Path, joint_names: Sequence[str]) -> None:
        self.station = self.attempts = 0
        self._attempts, self._joints = ((folder / name).open("x", buffering=1) for name in (ATTEMPTS, JOINTS))
        self._joints.write(",".join(["time_s", "station", *joint_names]) + "\n")

    def add_joints(self, state: ArmState) -> None:
        self._joints.write(
            f"{state.stamp:.3f},{self.station}," + ",".join(f"{angle:.6f}" for angle in state.joints) + "\n"
        )

    def add_attempt(self, attempt: Attempt) -> str:
        """Record an attempt, and return a line of progress."""
        self.attempts += 1
        record = {"format": FORMAT, "attempt": self.attempts, "station": self.station, **asdict(attempt)}
        rounded = json.loads(json.dumps(record), parse_float=lambda text: round(float(text), 4))
        self._attempts.write(json.dumps(rounded) + "\n")
        return f"attempt {self.attempts} at {attempt.start_s:.1f} s: {attempt}"

    def close(self) -> None:
        self._attempts.close()
        self._joints.close()


def write_summary(folder: Path, figures: dict[str, Any]) -> None:
    """Write the given figures together with those that follow from the attempts logged so far."""
    path = folder / ATTEMPTS
    attempts = [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []
    plan_times = [time for attempt in attempts for time in attempt["plan_times_ms"]]
    plan_time = round(statistics.median(plan_times), 1) if plan_times else None
    summary = {"format": FORMAT, "attempts": len(attempts), **figures, "plan_time_ms": plan_time}
    write_whole(
        folder / SUMMARY,
        "{\n" + ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in summary.items()) + "\n}\n",
    )
