"""A recorded run, put through the detector and the localizer again, without ROS."""

from collections.abc import Iterator
from pathlib import Path

from yolov8b_star.calibration.file import Calibration
from yolov8b_star.config import load_config
from yolov8b_star.errors import HarvestError
from yolov8b_star.files import BAG, CALIBRATION, CONFIG
from yolov8b_star.fittings import fitted_arm
from yolov8b_star.harvest.stack import make_detector, make_localizer
from yolov8b_star.perception.arm_history import ArmHistory
from yolov8b_star.perception.bags import Bag, recorded
from yolov8b_star.perception.camera_messages import read_frame, seconds
from yolov8b_star.profiles import KINDS, Profiles
from yolov8b_star.topics import DRIVING, HOLDING, STATION
from yolov8b_star.values import Percept


class Replay:
    """Iterate for a percept of each frame. The settings are the run's own, unless others are given."""

    def __init__(self, folder: Path, config: Path | None = None, weights: Path | None = None) -> None:
        self._path = folder / BAG
        if not self._path.is_dir():
            raise HarvestError(f"{folder}: has no {BAG}; give the folder of a run that was launched with record:=true")
        own = load_config(folder / CONFIG)
        settings = load_config(config or folder / CONFIG, {"detector.weights": weights and str(weights)})
        calibration = Calibration.load(settings.localizer.calibration or folder / CALIBRATION)
        self._robot = Profiles.load(*(str(folder / f"{kind}.yaml") for kind in KINDS)).robot
        self._bag = Bag(self._path, None, None)
        calibration.require_camera(self._bag.camera_frame)
        description = next(recorded(self._path, [self._robot.description]), None)
        if description is None or self._bag.info is None:
            raise HarvestError(f"{self._path}: lacks depth or the robot's description; record with the drivers running")
        self._arm, self.length = fitted_arm(description[1].data, self._robot, own.hardware), self._bag.length
        self._detector = make_detector(settings, threads=2)
        self._localizer = make_localizer(settings, calibration.mount_on(self._arm), self._arm)

    def __iter__(self) -> Iterator[Percept]:
        history, is_holding, is_driving = ArmHistory(self._arm.joint_names), False, False
        reports = recorded(self._path, [self._robot.joint_states, HOLDING, STATION])
        for colour, depth in self._bag:
            stamp = seconds(colour.header.stamp)
            while (not history.states or history.states[-1].stamp < stamp) and (report := next(reports, None)):
                topic, message = report
                if topic == HOLDING:
                    is_holding = message.data
                elif topic == STATION:
                    is_driving = message.data == DRIVING
                    self._localizer.forget()
                else:
                    history.add(message, is_holding)
            if depth is not None and not is_driving and (state := history.at(stamp)):
                frame = read_frame(colour, depth, self._bag.info)
                yield self._localizer(frame, self._detector(frame.rgb), state)
