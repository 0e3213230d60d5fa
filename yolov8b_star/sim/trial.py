"""What a harvest in either simulator starts from and leaves behind."""

import time
from pathlib import Path

from yolov8b_star.arm import Arm
from yolov8b_star.calibration.file import Calibration
from yolov8b_star.config import Config
from yolov8b_star.errors import HarvestError
from yolov8b_star.harvest.log import RunLog, write_summary
from yolov8b_star.harvest.stack import open_run
from yolov8b_star.sim.camera import CAMERA_FRAME, imperfect_calibration
from yolov8b_star.sim.orchard import Orchard, plant
from yolov8b_star.sim.referee import Referee
from yolov8b_star.sim.station import START_JOINTS
from yolov8b_star.sim.video import Video
from yolov8b_star.sim.world import Physics, World
from yolov8b_star.values import Array

SUMMARY_TICKS = 100


def prepare_run(config: Config, out: Path | None) -> tuple[Config, Path]:
    """Check every input, then make the run's folder. The config returned names its calibration."""
    plant(config.sim)
    given = config.localizer.calibration
    calibration = Calibration.load(given) if given else imperfect_calibration(config.sim.seed, config.sim.mount)
    calibration.require_camera(CAMERA_FRAME)
    if calibration.mount != config.sim.mount:
        raise HarvestError(f"{given}: is {calibration.mount}, unlike the simulated camera; set the mount to match")
    Arm().base_from_camera(calibration.camera_mount, START_JOINTS)
    config, folder = open_run(config, calibration, out)
    RunLog(folder, Arm()).close()
    write_summary(folder, {"picked": 0, "sim_time_s": 0.0})
    return config, folder


class Trial:
    """A world under its referee, whose figures are kept up to date in the run's folder."""

    def __init__(
        self, config: Config, folder: Path, orchard: Orchard, arm: Arm, stations: list[Array], physics: Physics
    ) -> None:
        self.world = World(orchard, arm, stations[0], physics, config.sim.mount)
        self.referee = Referee(self.world, stations)
        self.video = Video(folder, arm, config.harvest.min_ripeness) if config.sim.video else None
        self._folder, self._began = folder, time.monotonic()

    def step(self) -> None:
        """Advance by one tick."""
        self.world.step()
        self.referee.watch()
        if self.world.ticks % SUMMARY_TICKS == 1:
            self._summarize()

    def close(self) -> None:
        """Write the final figures."""
        self._summarize()
        if self.video:
            self.video.close()

    def _summarize(self) -> None:
        write_summary(self._folder, {**self.referee.figures(), "wall_time_s": round(time.monotonic() - self._began, 2)})
