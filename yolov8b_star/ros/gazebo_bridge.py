"""Gazebo behind the topics, services and actions of real drivers, with the referee beside it."""

import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, JointState, PointCloud2
from std_msgs.msg import Bool, Int32
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory
from vision_msgs.msg import Detection3DArray

from yolov8b_star import topics
from yolov8b_star.arm import Arm
from yolov8b_star.errors import HarvestError
from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.ros import graph, images, messages
from yolov8b_star.ros.description import RobotDescriber
from yolov8b_star.ros.node import LATCHED, StackNode
from yolov8b_star.ros.trajectory_server import TrajectoryServer
from yolov8b_star.sim import camera
from yolov8b_star.sim.gazebo import Gazebo, require_two_sides
from yolov8b_star.sim.orchard import plant, stream
from yolov8b_star.sim.sdf import world_file
from yolov8b_star.sim.station import choose_stations
from yolov8b_star.sim.trial import Trial
from yolov8b_star.values import Array, Forecast, Fruit

CLOCK_TICKS, TF_TICKS = 2, 4
DRIVING_TICKS = 60
CALLBACKS_PER_TICK = 2
DISCOVERY_TIME = 3.5
"""Fast DDS participants announce themselves every 3 s."""
START_TIMEOUT, FAREWELL_TIME = 600.0, 3.0


class GazeboBridgeNode(StackNode):
    """Steps Gazebo no faster than real time. The clock starts once the stack's nodes are ready."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        robot, eye, valve = self.profiles.robot, self.profiles.camera, self.profiles.gripper.valve
        self._clocks = self.create_publisher(Clock, "/clock", 1)
        self._joint_states = self.create_publisher(JointState, self.driver(robot.joint_states), 100)
        time.sleep(DISCOVERY_TIME)
        self._refuse_company()
        self.create_timer(0.5, self._refuse_company)
        arm, orchard = Arm(), plant(self.config.sim)
        self._describer = RobotDescriber(self, arm) if self.setting("describe_robot", True) else None
        self._holding = self.create_publisher(Bool, self.driver(valve.holding.topic), LATCHED)
        self._colour, self._depth = (
            self.create_publisher(Image, self.driver(topic), 2) for topic in (eye.colour, eye.depth)
        )
        self._info = self.create_publisher(CameraInfo, self.driver(eye.info), 2)
        require_two_sides(self.config.harvest.stations)
        stations = self._stations = choose_stations(orchard, self.config.harvest.stations)
        self._scratch = tempfile.TemporaryDirectory(prefix="yolov8b_star_")
        path = world_file(orchard, arm, stations[0], Path(self._scratch.name), self.config.sim.mount, *stations[1:])
        self.get_logger().info(f"loading {path}")
        self._gazebo = Gazebo(path, orchard, arm.joint_names)
        self._trial = Trial(self.config, self.run_folder, orchard, arm, stations, self._gazebo)
        self._server = TrajectoryServer(self, self._trial.world, robot.controllers[0])
        self._noise, self._was_holding = stream(orchard.seed, "camera"), False
        self._exposures: deque[tuple[int, Array]] = deque()
        self._unready = set(graph.STACK)
        self._fruits: tuple[Fruit, ...] = ()
        self._path: Array | None = None
        self._forecast: Forecast | None = None
        if self.config.sim.video:
            self.create_subscription(PointCloud2, topics.FORECAST, self._on_forecast, 1)
        self._station, self._arrives_at = 0, -1
        self._moved = self.create_client(Trigger, "moved")
        self.create_subscription(Int32, topics.STATION, self._on_station, LATCHED)
        self.create_service(SetBool, self.driver(valve.service), self._on_suction)
        self.create_subscription(Detection3DArray, topics.FRUITS, self._on_fruits, 5)
        self.create_subscription(JointTrajectory, topics.PLAN, self._on_plan, LATCHED)

    def run(self) -> None:
        self._await_stack()
        self._holding.publish(Bool(data=False))
        while not self.ending:
            for _ in range(CALLBACKS_PER_TICK):
                self.spinner.spin_once(timeout_sec=0)
            self._tick()

    def close(self) -> None:
        deadline = time.monotonic() + FAREWELL_TIME
        while self.count_publishers(self.resolve_topic_name(topics.PLAN)) and time.monotonic() < deadline:
            time.sleep(0.05)  # The summary counts the attempt that the planner logs as it leaves.
        self._trial.close()
        self._gazebo.close()
        self._scratch.cleanup()

    def _refuse_company(self) -> None:
        """/clock and /tf are shared by all, so a simulation would confuse a real robot or another simulation."""
        arms = {name: 0 for name, _ in self.get_topic_names_and_types() if name.endswith("/joint_states")}
        for topic, own in (arms | {"/clock": 1, self._joint_states.topic_name: 1}).items():
            if self.count_publishers(topic) > own:
                raise HarvestError(
                    f"another robot or simulation publishes {topic} here; stop it, or set another ROS_DOMAIN_ID"
                )

    def _await_stack(self) -> None:
        def on_diagnostics(message: DiagnosticArray) -> None:
            self._unready -= {status.name for status in message.status if status.level == DiagnosticStatus.OK}

        subscription = self.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, 10)
        deadline = time.monotonic() + START_TIMEOUT
        while self._unready and not self.ending:
            self.spinner.spin_once(timeout_sec=0.1)
            if time.monotonic() > deadline:
                raise HarvestError(f"{', '.join(sorted(self._unready))} did not become ready; see /diagnostics")
        self.destroy_subscription(subscription)
        self.get_logger().info("the orchard is running")

    def _tick(self) -> None:
        world = self._trial.world
        if camera.is_due(world.ticks + 1):
            self._gazebo.place_fruit(world.crop.centres)
        if world.ticks == self._arrives_at - DRIVING_TICKS // 2:
            self._gazebo.cross_row()
            if self.config.sim.mount == "eye-to-hand":
                self._gazebo.place_camera(world.world_from_base @ world.base_from_camera)
        if world.ticks == self._arrives_at:
            self._moved.call_async(Trigger.Request())
        self._trial.step()
        if camera.is_due(world.ticks):
            self._exposures.append((world.ticks, world.base_from_camera))
        self._server.update()
        stamp = messages.header(world.time, "")
        if world.ticks % CLOCK_TICKS == 0:
            self._clocks.publish(Clock(clock=stamp.stamp))
        if world.arm_state.holding != self._was_holding:
            self._was_holding = world.arm_state.holding
            self._holding.publish(Bool(data=self._was_holding))
        positions, velocities = world.joints.tolist(), world.velocities.tolist()
        self._joint_states.publish(
            JointState(header=stamp, name=world.arm.joint_names, position=positions, velocity=velocities)
        )
        if self._describer and world.ticks % TF_TICKS == 0:
            self._describer.publish(world.time, world.joints)
        if self._exposures and self._exposures[0][0] + camera.LATENCY_TICKS <= world.ticks:
            self._publish_frame(*self._exposures.popleft())

    def _publish_frame(self, tick: int, base_from_camera: Array) -> None:
        """Waits for the renderer, so that a slow computer slows the world rather than the camera."""
        frame = camera.sense(*self._gazebo.take_image_of(tick), self._noise)
        header = messages.header(frame.stamp, camera.CAMERA_FRAME)
        self._info.publish(images.info_message(header, frame.intrinsics))
        self._colour.publish(images.image_message(header, frame.rgb))
        self._depth.publish(images.image_message(header, frame.depth))
        if self._trial.video:
            self._trial.video.add(
                frame, base_from_camera, self._fruits, self._forecast, self._path, self._trial.referee.picked
            )

    def _on_suction(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._trial.world.suction, response.success = request.data, True
        return response

    def _on_station(self, message: Int32) -> None:
        """Stand in for a platform's driver."""
        if message.data == topics.DRIVING and self._station + 1 < len(self._stations):
            self._station, world = self._station + 1, self._trial.world
            world.drive_to(self._stations[self._station])
            self._arrives_at = world.ticks + DRIVING_TICKS

    def _on_forecast(self, message: PointCloud2) -> None:
        self._forecast = messages.read_forecast(message)

    def _on_fruits(self, message: Detection3DArray) -> None:
        self._fruits = messages.read_fruits(message)
        self._trial.referee.score_fruit(seconds(message.header.stamp), self._fruits)

    def _on_plan(self, message: JointTrajectory) -> None:
        self._path = np.array([point.positions for point in message.points])
