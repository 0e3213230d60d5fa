"""The localizer's errors in the standard scenario, beside two usual ways of reading depth in a box."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from yolov8b_star.arm import Arm
from yolov8b_star.bench.knock import knock_delays
from yolov8b_star.config import Config, SimConfig
from yolov8b_star.geometry import transform, unit
from yolov8b_star.harvest.stack import make_detector, make_localizer
from yolov8b_star.sim import camera
from yolov8b_star.sim.filming import Film
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.pickable import MIN_VISIBLE, outlines, visible_shares
from yolov8b_star.sim.station import BASE_FROM_CAMERA, choose_stations, in_range
from yolov8b_star.values import ArmState, Array, Detections, Frame, Fruit, Intrinsics

STATIONS, FRAMES, SETTLING_FRAMES = 2, 36, 15
LARGE = Intrinsics(1280, 720, 2 * camera.INTRINSICS.fx, 2 * camera.INTRINSICS.fy, 639.5, 359.5)
REGION_95 = 7.815
"""The squared Mahalanobis distance that holds 95% of a normal distribution in three dimensions."""


@dataclass(frozen=True)
class Shot:
    """What the robot gets, and every true fruit in the base frame with its radius and visible share."""

    frame: Frame
    state: ArmState
    centres: Array
    radii: Array
    visible: Array


def bench_localize(weights: Path | None, scenarios: Sequence[SimConfig]) -> dict[str, Any]:
    """All the figures of `bench localize`."""
    config, arm, scores = Config().changed({"detector.weights": str(weights or "")}), Arm(), Scores()
    detector, delays = make_detector(config, threads=2), defaultdict(list)
    for scenario in tqdm(scenarios, "localizing", unit="tree", leave=False, disable=None):
        believed = camera.imperfect_calibration(scenario.seed).camera_mount
        for lens, stations, timing in ((camera.INTRINSICS, STATIONS, "frame_ms"), (LARGE, 1, "large_frame_ms")):
            for shots in film(scenario, arm, lens, stations):
                localizer = make_localizer(config, believed, arm)
                for number, shot in enumerate(shots):
                    began = time.perf_counter()
                    detections = detector(shot.frame.rgb)
                    fruits = localizer(shot.frame, detections, shot.state).fruits
                    if number >= SETTLING_FRAMES:
                        scores.lists[timing].append(1000 * (time.perf_counter() - began))
                    if number >= SETTLING_FRAMES and lens is not LARGE:
                        scores.add(shot, fruits)
                        scores.add_baselines(shot, detections, believed.link_from_camera)
        for case, delay in knock_delays(scenario, arm).items():
            delays[case].append(round(delay, 2) if delay < np.inf else None)
    return scores.figures() | {"knock_delays_s": dict(delays)}


def film(scenario: SimConfig, arm: Arm, lens: Intrinsics, stations: int) -> Iterator[Iterable[Shot]]:
    """For each station, the frames that its camera takes of the swaying tree while the arm waits."""
    orchard = plant(scenario)

    def shots(station: Array) -> Iterator[Shot]:
        movie, radii = Film(orchard, arm, station, lens), orchard.tree.fruit_radii
        for frame, picture in movie.frames(FRAMES):
            centres = transform(np.linalg.inv(station), movie.world.crop.centres)
            boxes = outlines(transform(np.linalg.inv(BASE_FROM_CAMERA), centres), radii, lens)
            yield Shot(frame, movie.world.arm_state, centres, radii, visible_shares(picture, boxes))

    return map(shots, choose_stations(orchard, stations))


class Scores:
    """Each reported point in range is measured against the nearest true centre."""

    def __init__(self) -> None:
        self.lists: dict[str, list[float]] = defaultdict(list)

    def add(self, shot: Shot, fruits: Sequence[Fruit]) -> None:
        found = np.zeros(len(shot.centres), bool)
        for fruit in fruits:
            nearest = np.linalg.norm(shot.centres - fruit.centre, axis=1).argmin()
            off = fruit.centre - shot.centres[nearest]
            found[nearest] |= np.linalg.norm(off) < shot.radii[nearest]
            if in_range(np.eye(4), fruit.centre[None])[0]:
                self.lists["error"].append(1000 * float(np.linalg.norm(off)))
                self.lists["covered"].append(off @ np.linalg.solve(fruit.covariance, off) < REGION_95)
                self.lists["diameter"].append(1000 * abs(fruit.diameter - 2 * shot.radii[nearest]))
        self.lists["reported"] += found[in_range(np.eye(4), shot.centres) & (shot.visible >= MIN_VISIBLE)].tolist()

    def add_baselines(self, shot: Shot, detections: Detections, base_from_camera: Array) -> None:
        depth, lens = shot.frame.depth, shot.frame.intrinsics
        for left, top, right, bottom in detections.boxes_xyxy:
            pixel, patch = (
                np.array([[left + right - 1, top + bottom - 1]]) / 2,
                depth[int(top) : int(bottom), int(left) : int(right)],
            )
            at_centre = depth[round(pixel[0, 1]), round(pixel[0, 0])]
            median = np.median(patch[patch > 0]) if patch.any() else 0.0
            radius = (right - left + bottom - top) / 4 / lens.fx * median
            for name, z, beyond in (("centre_depth", at_centre, 0.0), ("median_depth_plus_radius", median, radius)):
                surface = lens.back_project(pixel, np.array([z]))
                point = transform(base_from_camera, surface + beyond * unit(surface))
                if z > 0 and in_range(np.eye(4), point)[0]:
                    self.lists[name].append(1000 * np.linalg.norm(shot.centres - point, axis=1).min())

    def figures(self) -> dict[str, Any]:
        def mean(name: str) -> float | None:
            return round(float(np.mean(self.lists[name])), 3) if self.lists[name] else None

        def percentile(name: str, rank: int) -> float | None:
            return round(float(np.percentile(self.lists[name], rank)), 2) if self.lists[name] else None

        baselines = {name: mean(name) for name in ("centre_depth", "median_depth_plus_radius")}
        return {
            "error_mm": mean("error"),
            "error_median_mm": percentile("error", 50),
            "error_p95_mm": percentile("error", 95),
            "baseline_error_mm": min(filter(None, baselines.values()), default=None),
            "baselines_mm": baselines,
            "diameter_error_mm": mean("diameter"),
            "reported_share": mean("reported"),
            "coverage_95": mean("covered"),
            "frame_ms": percentile("frame_ms", 50),
            "frame_p95_ms": percentile("frame_ms", 95),
            "frame_1280x720_ms": percentile("large_frame_ms", 50),
        }
