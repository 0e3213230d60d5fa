"""The sway forecasters' errors, on tracks measured from rendered images."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from yolov8b_star.arm import Arm
from yolov8b_star.config import SimConfig
from yolov8b_star.errors import HarvestError
from yolov8b_star.sim.clips import Clip, record_clip
from yolov8b_star.sim.filming import Film, GazeboFilm
from yolov8b_star.sim.gazebo import require_gazebo
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.station import choose_stations
from yolov8b_star.sway.history import STEP, STEPS
from yolov8b_star.sway.predictor import AHEAD, NETWORKS, REGION_95, SIMPLE, SwayPredictor
from yolov8b_star.values import Tracks

SECONDS, HORIZONS = 10.0, (0.2, 0.5, 1.0, 2.0)
GAZEBO_TREES, TIMED_TRACKS = 6, 300
_COLUMNS = np.searchsorted(AHEAD, HORIZONS)


def bench_sway(weights: Path | None, scenarios: Sequence[SimConfig]) -> dict[str, Any]:
    """All the figures of `bench sway`. Each tree is filmed in a breeze and in gusts."""
    windy = [each.model_copy(update={"wind": wind}) for each in scenarios for wind in ("breeze", "gusty")]
    SwayPredictor(weights)
    clips = [film(scenario) for scenario in tqdm(windy, "filming", unit="clip", leave=False, disable=None)]
    figures = score(clips, weights) | {"ms_for_300_tracks": _time(weights)}
    figures |= {wind: score(clips[first::2], weights) for first, wind in enumerate(("breeze", "gusty"))}
    try:
        require_gazebo()
    except HarvestError:
        return figures | {"gazebo": None}
    # Gazebo's renderer starts only once in a process.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        chosen = [windy[2 * number + 1 - number % 2] for number in range(min(GAZEBO_TREES, len(scenarios)))]
        filmed = pool.map(film, chosen, [True] * len(chosen))
        return figures | {"gazebo": score(tqdm(filmed, "Gazebo", len(chosen), leave=False, disable=None), weights)}


def film(scenario: SimConfig, gazebo: bool = False) -> Clip:
    orchard = plant(scenario)
    setting = (orchard, Arm(), choose_stations(orchard, 1)[0])
    if not gazebo:
        return record_clip(Film(*setting), SECONDS, AHEAD[-1] + 0.1)
    with closing(GazeboFilm(*setting)) as movie:
        return record_clip(movie, SECONDS, AHEAD[-1] + 0.1)


def score(clips: Iterable[Clip], weights: Path | None) -> dict[str, Any]:
    """Every track that a frame shows counts, however short, once the clip is as long as a history."""
    errors, covered = defaultdict(list), []
    for clip in clips:
        for name in (*SIMPLE, *NETWORKS):
            predictor = SwayPredictor(weights if name == "bilstm" else None, method=name)
            for number, tracks in enumerate(clip.frames()):
                forecast = predictor(tracks)
                if number >= STEPS:
                    rows = np.searchsorted(forecast.ids, tracks.ids)[:, None]
                    truth = clip.future(tracks.ids, number, AHEAD[_COLUMNS])
                    errors[name].append(np.linalg.norm(forecast.mean[rows, _COLUMNS] - truth, axis=2))
                    if name == "bilstm":
                        covered.append(errors[name][-1] <= REGION_95 * forecast.spread[rows, _COLUMNS])

    def by_horizon(values: Iterable[float]) -> dict[str, float]:
        return {str(horizon): round(float(value), 3) for horizon, value in zip(HORIZONS, values, strict=True)}

    inside = np.vstack(covered)
    if not len(inside):
        raise HarvestError("the camera found nothing to track; give a tree with wood or fruit in view")
    rmse = {name: 1000 * np.sqrt((np.vstack(each) ** 2).mean(axis=0)) for name, each in errors.items()}
    return {
        "rmse_mm": {name: by_horizon(values) for name, values in rmse.items()},
        "gain_over_hold_and_mean": by_horizon(np.minimum(rmse["hold"], rmse["mean"]) / rmse["bilstm"]),
        "coverage_95": round(float(inside.mean()), 3),
        "coverage_95_by_horizon": by_horizon(inside.mean(axis=0)),
        "forecasts": len(inside),
    }


def _time(weights: Path | None) -> dict[str, float]:
    """From a frame's tracks to their forecast, with full histories."""
    predictor, random, times = SwayPredictor(weights), np.random.default_rng(0), []
    ids, places = np.arange(TIMED_TRACKS), random.uniform(0, 1.3, (TIMED_TRACKS, 3))
    for number in range(8 * STEPS):
        tracks, began = Tracks(number * STEP, ids, random.normal(places, 0.01)), time.perf_counter()
        predictor(tracks)
        times.append(1000 * (time.perf_counter() - began))
    return dict(zip(("median", "p95"), np.percentile(times[STEPS:], (50, 95)).round(2).tolist(), strict=True))
