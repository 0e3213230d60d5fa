"""The whole stack and a simulated orchard in one process, repeatable from a seed."""

import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from yolov8b_star.arm import Arm
from yolov8b_star.calibration.file import Calibration
from yolov8b_star.config import Config
from yolov8b_star.errors import HarvestError
from yolov8b_star.harvest.harvester import Command, Harvester
from yolov8b_star.harvest.log import RunLog
from yolov8b_star.harvest.moves import Result, View
from yolov8b_star.harvest.stack import make_detector, make_localizer, make_planner, make_predictor
from yolov8b_star.sim import camera
from yolov8b_star.sim.controller import Goal
from yolov8b_star.sim.filming import photograph
from yolov8b_star.sim.meshes import dress
from yolov8b_star.sim.orchard import plant, stream
from yolov8b_star.sim.raster import Renderer
from yolov8b_star.sim.station import choose_stations
from yolov8b_star.sim.trial import Trial
from yolov8b_star.sim.world import LinearPhysics
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Frame

# The world does not wait for the stack. Each stage is charged a fixed time, no less than its
# measured 95th percentile (docs/benchmarks.md), so that runs repeat.
PERCEPTION_TICKS = 4
"""The detector, the localizer and the sway predictor together."""
STEP_TICKS, PLANNING_TICKS = 2, 6


class EmbeddedHarvest:
    """One run, whose config and folder come from `prepare_run`."""

    def __init__(self, config: Config, folder: Path, say: Callable[[str], None], threads: int = 2) -> None:
        self._config, self._say = config, say
        orchard, self._arm = plant(config.sim), Arm()
        self._stations = choose_stations(orchard, config.harvest.stations)
        self._renderer = Renderer(orchard, dress(orchard), self._arm)
        self._noise = stream(orchard.seed, "camera")
        self._detector, self._planner = (
            make_detector(config, threads),
            make_planner(config, self._arm, repeatable=True),
        )
        self._localizer = make_localizer(config, Calibration.load(config.localizer.calibration).camera_mount, self._arm)
        self._predictor = make_predictor(config)
        self._localizer.warm_up()
        self._predictor.warm_up()
        self.interrupted = False
        """Set this to end the run at the next tick, with its folder complete."""
        self._log = RunLog(folder, self._arm)
        self.trial = Trial(config, folder, orchard, self._arm, self._stations, LinearPhysics(orchard.springs))

    def run(self) -> None:
        """Harvest from each station in turn."""
        harvester = Harvester(self._planner, self._config.harvest)
        try:
            for number, station in enumerate(self._stations):
                self.trial.world.drive_to(station)
                self._log.station = number
                self._say(f"station {number + 1} of {len(self._stations)}")
                self._harvest_station(harvester)
                if harvester.is_finished:
                    break
                harvester.begin_station()
        finally:
            if attempt := harvester.abandon():
                self._log.add_attempt(attempt)
            self._log.close()
            self.trial.close()

    def _harvest_station(self, harvester: Harvester) -> None:
        world = self.trial.world
        self._localizer.forget()
        in_flight: deque[tuple[int, View]] = deque()
        view, command, free_at = None, None, 0
        while not harvester.done:
            if self.interrupted:
                raise KeyboardInterrupt
            self.trial.step()
            self._log.add_joints(world.arm_state)
            if camera.is_due(world.ticks):
                in_flight.append(
                    (world.ticks + camera.LATENCY_TICKS + PERCEPTION_TICKS, self._perceive(harvester.path))
                )
            if in_flight and in_flight[0][0] <= world.ticks:
                view = in_flight.popleft()[1]
            if view and world.ticks >= free_at:
                if command:
                    self._obey(command)
                command = self._step(harvester, view)
                free_at = world.ticks + (PLANNING_TICKS if command.thought else STEP_TICKS)

    def _perceive(self, path: Trajectory | None) -> View:
        trial, frame = self.trial, self._photograph()
        detections = self._timed("detector", lambda: self._detector(frame.rgb))
        percept = self._timed("localizer", lambda: self._localizer(frame, detections, trial.world.arm_state))
        forecast = self._timed("sway_predictor", lambda: self._predictor(percept.tracks))
        trial.referee.score_fruit(frame.stamp, percept.fruits)
        if trial.video:
            joints = path.positions if path else None
            trial.video.add(frame, trial.world.base_from_camera, percept.fruits, forecast, joints, trial.referee.picked)
        return View(percept.fruits, percept.canopy, forecast)

    def _step(self, harvester: Harvester, view: View) -> Command:
        world, began = self.trial.world, time.perf_counter()
        command = harvester.step(world.time, world.arm_state, view)
        self._log.add_timing("planning_step" if command.thought else "step", time.perf_counter() - began)
        self._log.add_timing("plan", command.plan_time)
        if command.finished_attempt:
            self._say(self._log.add_attempt(command.finished_attempt))
        if command.finished_attempt or harvester.done:
            self._log.keep_canopy(view.canopy, view.fruits)
        if harvester.waiting:  # Nothing but a full bin makes it wait here.
            self._say("the bin is full, and has been emptied")
            harvester.waiting = False
        return command

    def _timed(self, stage: str, work: Callable[[], Result]) -> Result:
        began = time.perf_counter()
        result = work()
        self._log.add_timing(stage, time.perf_counter() - began)
        return result

    def _photograph(self) -> Frame:
        world = self.trial.world
        picture = photograph(self._renderer, world)
        return camera.sense(world.time, picture.rgb, picture.depth, self._noise)

    def _obey(self, command: Command) -> None:
        world = self.trial.world
        world.suction = command.suction
        if command.goal:
            goal = Goal.of(command.goal, self._arm.joint_names)
            if refusal := world.controller.refusal(goal, world.time):
                raise HarvestError(f"the controller rejected a goal: {refusal}")
            world.controller.accept(goal, world.time, world.joints, world.velocities)
