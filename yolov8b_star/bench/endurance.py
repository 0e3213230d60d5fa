"""Many plans in a process that does nothing else, to watch its memory."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

from yolov8b_star.bench.memory import resident_mb
from yolov8b_star.planning.planner import Planner
from yolov8b_star.planning.scene import Scene
from yolov8b_star.values import Array


def endure(queries: Sequence[tuple[Scene, Array, Array, float]], plans: int) -> dict[str, float]:
    """Memory after a tenth of the plans and after all, and its peak. A query is the arguments of `Planner.plan`."""
    planner, early = Planner(), 0.0
    for number, (scene, start, goals, held_radius) in enumerate(islice(cycle(queries), plans)):
        planner.plan(replace(scene), start, goals, held_radius)
        early = resident_mb("VmRSS") if number == plans // 10 else early
    return {"plans": plans, "early_mb": early, "last_mb": resident_mb("VmRSS"), "peak_mb": resident_mb("VmHWM")}
