"""Whole harvests in the embedded simulator, with the paper's ablations in closed loop."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from yolov8b_star.bench.intervals import interval, resampled_totals
from yolov8b_star.config import Config, SimConfig
from yolov8b_star.harvest.log import ATTEMPTS, SUMMARY
from yolov8b_star.ros.graph import ONE_THREAD
from yolov8b_star.sim.embedded import EmbeddedHarvest
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.trial import prepare_run

STATIONS = 2
ABLATIONS = {name: {"sway.forecast": name} for name in ("none", "envelope", "lstm", "tcn")} | {
    "rrtstar": {"planner.algorithm": "rrtstar"}
}
COUNTS = ("fruit_total", "in_range", "pickable", "attempts", "picked", "unripe_picked", "bruised", "strikes", "brushes")


def bench_harvest(
    weights: Path | None, scenarios: Sequence[SimConfig], ablations: Sequence[str], max_attempts: int
) -> dict[str, Any]:
    """The summary's keys over all the trees, and the same for each ablation. Each core runs one harvest at a time."""
    shared = {
        "detector.weights": str(weights or ""),
        "harvest.stations": STATIONS,
        "harvest.max_attempts": max_attempts,
    }
    changes = [{}, *(ABLATIONS[name] for name in ablations)]
    configs = [Config(sim=scenario).changed(shared | change) for change in changes for scenario in scenarios]
    for scenario in scenarios:
        plant(scenario)
    os.environ.update(ONE_THREAD)
    with ProcessPoolExecutor(min(len(os.sched_getaffinity(0)), len(configs)), get_context("spawn")) as pool:
        runs = list(tqdm(pool.map(_harvest, configs), "harvesting", len(configs), leave=False, disable=None))
    shipped, *others = (runs[first : first + len(scenarios)] for first in range(0, len(runs), len(scenarios)))
    compared = {name: _pooled(each) | _against(shipped, each) for name, each in zip(ablations, others, strict=True)}
    return _pooled(shipped) | {"ablations": compared}


def _harvest(config: Config) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        config, folder = prepare_run(config, Path(scratch))
        EmbeddedHarvest(config, folder, lambda _: None, threads=1).run()
        causes = [json.loads(line)["cause"] for line in (folder / ATTEMPTS).read_text().splitlines()]
        return json.loads((folder / SUMMARY).read_text()) | {"causes": list(filter(None, causes))}


def _pooled(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    totals = {key: round(sum(run[key] for run in runs), 1) for key in (*COUNTS, "sim_time_s", "wall_time_s")}

    def mean(key: str, weight: str) -> float | None:
        values, weights = np.reshape([(run[key], run[weight]) for run in runs if run[key] is not None], (-1, 2)).T
        return round(float(values @ weights / weights.sum()), 2) if weights.any() else None

    return totals | {
        "picked_share_of": {key: round(totals["picked"] / max(totals[key], 1), 3) for key in COUNTS[3::-1]},
        "cycle_time_s": round(totals["sim_time_s"] / totals["picked"], 2) if totals["picked"] else None,
        "energy_j_per_fruit": mean("energy_j_per_fruit", "picked"),
        "localization_error_mm": mean("localization_error_mm", "sim_time_s"),
        "plan_time_ms": mean("plan_time_ms", "attempts"),
        "least_speed_over_real_time": round(min(run["sim_time_s"] / run["wall_time_s"] for run in runs), 2),
        "misses": dict(Counter(cause for run in runs for cause in run["causes"]).most_common()),
    }


def _against(shipped: Sequence[dict[str, Any]], other: Sequence[dict[str, Any]]) -> dict[str, Any]:
    counts = ([(run["picked"], run["strikes"] + run["brushes"]) for run in runs] for runs in (shipped, other))
    (picked, contacts), (other_picked, other_contacts) = resampled_totals(*counts)
    return {
        "shipped_extra_fruit_ci": interval(picked - other_picked),
        "shipped_contact_ratio_ci": interval(contacts * other_picked / np.maximum(picked * other_contacts, 1)),
    }
