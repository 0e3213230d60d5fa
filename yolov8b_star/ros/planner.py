"""The planner's node: the pick cycle and its interlock, between perception's topics and the drivers."""

import importlib
import math
import time
from dataclasses import replace

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Bool, Int32
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import MarkerArray

from yolov8b_star import topics
from yolov8b_star.arm import Arm
from yolov8b_star.calibration.file import Calibration
from yolov8b_star.errors import INTERRUPTED, HarvestError
from yolov8b_star.fittings import planned_arm
from yolov8b_star.harvest.harvester import Command, Harvester
from yolov8b_star.harvest.interlock import Fault, Interlock, Readings
from yolov8b_star.harvest.log import RunLog
from yolov8b_star.harvest.report import write_report
from yolov8b_star.harvest.stack import make_planner
from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.planning.planner import Failure
from yolov8b_star.ros import messages
from yolov8b_star.ros.drivers import Drivers
from yolov8b_star.ros.executor import Executor
from yolov8b_star.ros.markers import markers_message
from yolov8b_star.ros.node import LATCHED, STEADY, Findings, StackNode
from yolov8b_star.ros.view_listener import ViewListener
from yolov8b_star.trajectory import Trajectory

PERIOD, MARKER_PERIOD = 0.02, 0.25
GIVE_UP_TIME = 15.0
"""With nobody to call `start`, the run ends after this long without a fresh forecast."""
FAREWELL_TIME = 0.3
WALL_CLOCK = 1e6
"""Floats that count from 1970 are too coarse for splines, so later times than this are counted from the start."""


class PlannerNode(StackNode):
    """Moves nothing until `start` is called or `autostart` is set, and ends when the harvest is done."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.activity = None
        self._attended, self._simulated = not self.setting("autostart", False), self.setting("simulated", False)
        self._dry_run = self.config.hardware.dry_run and not self._simulated
        self._moveit = self.setting("executor", "") == "moveit" and importlib.import_module("yolov8b_star.ros.moveit")
        self._calibration = None if self._simulated else Calibration.required(self.config.localizer.calibration)
        self._harvester: Harvester | None = None
        self._executor: Executor | None = None
        self._readings: Readings | None = None
        self._shown_path: Trajectory | None = None
        self._epoch, self._stepped_at, self._was_holding = 0.0, 0.0, False
        self._paths = self.create_publisher(JointTrajectory, topics.PLAN, LATCHED)
        self._markers = self.create_publisher(MarkerArray, topics.MARKERS, 1)
        self._holding = self.create_publisher(Bool, topics.HOLDING, LATCHED)
        self._station = self.create_publisher(Int32, topics.STATION, LATCHED)
        self._robot, self._views, camera = Drivers(self, self._on_arm), ViewListener(self), self.profiles.camera
        self._camera = self.follow(CameraInfo, self.driver(camera.info), lossy=True, advice=camera.advice)
        for service, answer in (("start", self._start), ("stop", self._stop), ("moved", self._moved)):
            self.serve(service, answer)
        self.create_subscription(PoseStamped, topics.GOAL, self._on_goal, 1)

    def run(self) -> None:
        super().run()
        if not (self._harvester and self._harvester.is_finished):
            raise SystemExit(INTERRUPTED)  # Status 0 says that the harvest is done.

    def close(self) -> None:
        if not self._harvester:
            return
        self._interlock.stop()
        if self._readings and self._harvester.is_moving(now := self.now() - self._epoch):
            self._obey(self._interlock.step(now, self._readings))
            time.sleep(FAREWELL_TIME)  # The braking goal must leave before the node does.
        if attempt := self._harvester.abandon():
            self._log.add_attempt(attempt)
        self._log.close()
        write_report(self.run_folder)

    def findings(self) -> Findings:
        findings = self._robot.findings | self._robot.arm.findings() | self._views.findings()
        findings["camera info"] = self._camera.problem()
        if self._harvester and self._readings:
            findings["interlock"] = next((fault.cause for fault in self._interlock.faults), self._interlock.cause)
        return findings

    def _on_arm(self, arm: Arm) -> None:
        if self._calibration:
            arm = planned_arm(arm, self._calibration.mount_on(arm))
        self._planner = make_planner(self.config if self._simulated else self.config.on_hardware(), arm)
        self._harvester = Harvester(self._planner, self.config.harvest, self._dry_run)
        self._interlock = Interlock(self._harvester, self.config.hardware.max_force, self._attended)
        self._log = RunLog(self.run_folder, arm, summarizes=not self._simulated)
        self.activity = self._harvester.activity
        self.create_timer(PERIOD, self._step, clock=STEADY)
        self.create_timer(MARKER_PERIOD, self._draw, clock=STEADY)

    def _start(self) -> tuple[bool, str]:
        if self._dry_run:
            return False, "this is a dry run; launch again without dry_run to move"
        refusal = self._interlock.start() if self._harvester else "the arm's description has not come; run `doctor`"
        return not refusal, f"not started: {refusal}" if refusal else "harvesting"

    def _stop(self) -> tuple[bool, str]:
        if self._harvester:
            self._interlock.stop()
        return True, "braking; call start to carry on"

    def _moved(self) -> tuple[bool, str]:
        if not (self._harvester and self._harvester.done):
            return False, f"the arm has not finished here; drive only while `{topics.STATION}` is {topics.DRIVING}"
        self._harvester.begin_station()
        self._log.station, self._readings = self._harvester.station, None
        self._views.forget(self.now())
        self._station.publish(Int32(data=self._harvester.station))
        return True, f"station {self._harvester.station + 1}"

    def _on_goal(self, message: PoseStamped) -> None:
        """The cup goes to the pose's position, facing along its arrow. While stopped, the move is only shown."""
        aim, frame = messages.read_aim(message), self.profiles.robot.base_frame
        if aim is None or message.header.frame_id != frame:
            self.get_logger().error(f"goal ignored: give a finite pose in {frame}, which is rviz's fixed frame")
        elif not (self._harvester and self._readings):
            self.get_logger().error("goal ignored: the camera and the arm have not been heard yet")
        elif self._interlock.is_stopped:
            joints, scene = self._readings.state.joints, self._readings.view.scene
            plan = self._planner.plan(scene, joints, self._planner.aimer.solutions(*aim, joints), escape=True)
            if isinstance(plan, Failure):
                self._harvester.errand = None
                self.get_logger().error(f"goal ignored: {plan.value}")
            else:
                self._harvester.errand = aim
                self._show(plan.trajectory)
                self.get_logger().info("goal planned; call start to move there")
        else:
            self._harvester.errand = aim

    def _step(self) -> None:
        harvester = self._harvester
        assert harvester
        if self.now() == self._stepped_at or not (now := self._listen()) or not self._readings or harvester.done:
            return
        path, activity, readings = harvester.path, harvester.activity, self._readings
        with self.timed():
            if self._dry_run:
                command = harvester.step(now, readings.state, readings.view)
            else:
                self._obey(command := self._interlock.step(now, readings))
        self._record(command, readings)
        if harvester.path and harvester.path is not path:
            self._show(harvester.path)
        if harvester.waiting and harvester.activity != activity:
            self.get_logger().info(harvester.activity)
        is_stopped = self._interlock.is_stopped and not self._dry_run
        self.activity = "stopped; call start" if is_stopped else harvester.activity
        self.ending |= harvester.is_finished
        if harvester.done and not harvester.is_finished:
            self.activity = "folded; drive to the next station and call moved"
            self._views.forget(math.inf)
            self._station.publish(Int32(data=topics.DRIVING))
            self.get_logger().info(self.activity)

    def _listen(self) -> float:
        """Refresh `_readings`, and return the pick cycle's time."""
        robot, harvester = self._robot, self._harvester
        assert harvester
        self._camera.take()
        self._views.take()
        self._stepped_at, states = robot.listen()
        if self._executor is None and self._stepped_at:
            self._epoch = float(int(self._stepped_at)) if self._stepped_at > WALL_CLOCK else 0.0
            self._log.epoch, parts = self._epoch, (robot.controller, self._planner.arm, self._epoch)
            self._executor = self._moveit.MoveItExecutor(self, *parts) if self._moveit else Executor(*parts)
        for state in states:
            self._log.add_joints(replace(state, stamp=state.stamp - self._epoch))
        if robot.gripper.holding != self._was_holding:
            self._was_holding = robot.gripper.holding
            self._holding.publish(Bool(data=self._was_holding))
        view, faults = self._views.view(self._epoch), robot.faults()
        if view and robot.arm.states and self._camera.latest:
            latest = robot.arm.states[-1]
            state = replace(latest, stamp=latest.stamp - self._epoch, holding=robot.gripper.holding)
            if self._interlock.is_stopped and (problem := self._planner.why_stuck(state.joints)):
                faults.append(Fault(problem))
            image_stamp = seconds(self._camera.latest.header.stamp) - self._epoch
            self._readings = Readings(state, view, image_stamp, robot.scaling, robot.force, faults)
        else:
            self._interlock.faults = [Fault(next(filter(None, self.findings().values()), "no forecast has come yet"))]
        if not harvester.done and self._views.silence(self._stepped_at) > GIVE_UP_TIME:
            if not self._attended:
                raise HarvestError(f"no forecast for {GIVE_UP_TIME:.0f} s; /diagnostics says which node waits for what")
            self._interlock.stop()
        return self._stepped_at - self._epoch

    def _obey(self, command: Command) -> None:
        assert self._executor and self._readings and self._harvester
        now = self.now()
        if command.goal and command.goal.velocities.any() and self._harvester.is_too_late(now - self._epoch):
            self.get_logger().warning("a step took too long, so the arm stops and plans again; free some CPU")
            command = replace(command, goal=None, plan=None)
        self._executor.execute(command, self._readings.state.joints, now - self._epoch, self._interlock.scaling)
        if self._interlock.is_running:
            self._robot.gripper.command(command.suction, command.touching, now)

    def _record(self, command: Command, readings: Readings) -> None:
        self._log.add_timing("plan", command.plan_time)
        if command.notice:
            self.get_logger().warning(command.notice)
        if command.finished_attempt:
            self.get_logger().info(self._log.add_attempt(command.finished_attempt))
        if command.finished_attempt or (self._harvester and self._harvester.done):
            self._log.keep_canopy(readings.view.canopy, readings.view.fruits)

    def _show(self, path: Trajectory) -> None:
        self._shown_path = path
        self._paths.publish(messages.trajectory_message(path, self._planner.arm.joint_names))

    def _draw(self) -> None:
        if self._executor and self._readings:
            self._executor.mirror(self._readings.view)
        if self._readings and self._markers.get_subscription_count():
            path, config = self._shown_path, self.config
            tips = self._planner.arm.base_from_tip(path.positions)[:, :3, 3] if path else None
            frame = self.profiles.robot.base_frame
            self._markers.publish(markers_message(frame, self._readings.view.fruits, tips, config))
