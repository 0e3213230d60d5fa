"""Each stage as the config describes it, for both wirings. A node loads only its own stage's libraries."""

from pathlib import Path
from typing import TYPE_CHECKING

import yolov8b_star
from yolov8b_star.config import Config, DetectorConfig
from yolov8b_star.files import CALIBRATION, CONFIG, new_folder
from yolov8b_star.values import CameraMount

if TYPE_CHECKING:
    from yolov8b_star.arm import Arm
    from yolov8b_star.calibration.file import Calibration
    from yolov8b_star.perception.detector import Detector
    from yolov8b_star.perception.localizer import Localizer
    from yolov8b_star.planning.planner import Planner
    from yolov8b_star.sway.predictor import SwayPredictor

FORECASTERS = {"bilstm": "bilstm", "lstm": "lstm", "tcn": "tcn", "envelope": "mean", "none": "hold"}
"""The predictor's method for each value of `sway.forecast`."""


def open_run(config: Config, calibration: "Calibration", out: Path | None) -> tuple[Config, Path]:
    """Check the user's networks, then make a run's folder. The config returned names the calibration's copy in it."""
    if config.detector != DetectorConfig() or config.crop.ripe_classes:
        make_detector(config, threads=1)
    if config.sway.weights:
        make_predictor(config)
    folder = new_folder(out, "harvest")
    calibration.save(folder / CALIBRATION)
    config.changed({"localizer.calibration": CALIBRATION}).save(folder / CONFIG)
    return config.changed({"localizer.calibration": str(folder / CALIBRATION)}), folder


def make_detector(config: Config, threads: int) -> "Detector":
    settings = config.detector  # Without zooming, each image takes the same short time.
    detector = yolov8b_star.Detector(settings.weights, settings.min_score, threads, settings.device, zoom=False)
    config.crop.require_classes(detector.labels)
    return detector


def make_localizer(config: Config, mount: CameraMount, arm: "Arm") -> "Localizer":
    return yolov8b_star.Localizer(mount, arm, config.localizer.radius, config.crop, config.localizer.max_turn_deg)


def make_predictor(config: Config) -> "SwayPredictor":
    return yolov8b_star.SwayPredictor(config.sway.weights, method=FORECASTERS[config.sway.forecast])


def make_planner(config: Config, arm: "Arm", repeatable: bool = False) -> "Planner":
    margin = config.planner.margin + config.sway.envelope * (config.sway.forecast == "envelope")
    return yolov8b_star.Planner(arm, config.planner.model_copy(update={"margin": margin}), repeatable)
