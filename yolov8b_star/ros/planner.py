"""The planner's node: the pick cycle between perception's topics and the drivers."""

import math
import time
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Int32
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from yolov8b_star.arm import Arm
from yolov8b_star.errors import INTERRUPTED, HarvestError
from yolov8b_star.harvest.harvester import Harvester
from yolov8b_star.harvest.log import RunLog
from yolov8b_star.harvest.moves import View
from yolov8b_star.harvest.report import write_report
from yolov8b_star.harvest.stack import make_planner
from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.planning.planner import Failure
from yolov8b_star.ros import graph, messages
from yolov8b_star.ros.arm_listener import ArmListener
from yolov8b_star.ros.drivers import Drivers
from yolov8b_star.ros.markers import markers_message
from yolov8b_star.ros.node import LATCHED, StackNode
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import BASE_FRAME, Canopy

PERIOD, MARKER_PERIOD = 0.02, 0.25
GIVE_UP_TIME = 15.0
"""The run ends after this long without a fresh forecast."""
INPUTS = {
    graph.FRUITS: Detection3DArray,
    graph.CANOPY: PointCloud2,
    graph.FREE_SPACE: PointCloud2,
    graph.FORECAST: PointCloud2,
}


class PlannerNode(StackNode):
    """Moves nothing until `start` is called or `autostart` is set, and ends when the harvest is done."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.activity = None
        self._paused = not self.setting("autostart", False)
        self._latest: dict[str, Any] = {}
        self._view: View | None = None
        self._harvester: Harvester | None = None
        self._shown_path: Trajectory | None = None
        self._heard_at: float | None = None
        self._clock_is_stale, self._arrived_at = False, -1.0
        self._paths = self.create_publisher(JointTrajectory, graph.PLAN, LATCHED)
        self._markers = self.create_publisher(MarkerArray, graph.MARKERS, 1)
        self._listener = ArmListener(self, self._on_arm, lambda state: self._log.add_joints(state))
        for topic, kind in INPUTS.items():
            self.follow(kind, topic, partial(self._keep, topic))
        self.create_service(Trigger, "start", partial(self._set_paused, False))
        self.create_service(Trigger, "stop", partial(self._set_paused, True))
        self._station = self.create_publisher(Int32, graph.STATION, LATCHED)
        self.create_service(Trigger, "moved", self._on_moved)
        self.create_subscription(PoseStamped, graph.GOAL, self._on_goal, 1)

    def run(self) -> None:
        super().run()
        if not (self._harvester and self._harvester.is_finished):
            raise SystemExit(INTERRUPTED)  # Status 0 says that the harvest is done.

    def close(self) -> None:
        if self._harvester:
            if attempt := self._harvester.abandon():
                self._log.add_attempt(attempt)
            self._log.close()
            write_report(self.run_folder)

    def _on_arm(self, arm: Arm) -> None:
        self._planner = make_planner(self.config, arm)
        self._arm, self._drivers, self._log = (
            arm,
            Drivers(self, arm.joint_names),
            RunLog(self.run_folder, arm),
        )
        self._harvester = Harvester(self._planner, self.config.harvest)
        self.activity = self._harvester.activity
        self.create_timer(PERIOD, partial(self._step, self._harvester))
        self.create_timer(MARKER_PERIOD, self._draw)

    def _keep(self, topic: str, message: Any) -> None:
        if seconds(message.header.stamp) > self._arrived_at:  # Nothing seen at the last station counts.
            self._latest[topic] = message

    def _set_paused(self, paused: bool, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._paused = paused
        if self._harvester and not paused:
            self._harvester.waiting = False
        response.success, response.message = True, "braking; call start to carry on" if paused else "harvesting"
        return response

    def _on_moved(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if not (self._harvester and self._harvester.done):
            response.message = f"the arm has not finished here; drive only while `{graph.STATION}` is {graph.DRIVING}"
            return response
        self._harvester.begin_station()
        self._log.station, self._view, self._heard_at, self._arrived_at = (
            self._harvester.station,
            None,
            None,
            self.now(),
        )
        self._station.publish(Int32(data=self._harvester.station))
        response.success, response.message = True, f"station {self._harvester.station + 1}"
        return response

    def _on_goal(self, message: PoseStamped) -> None:
        """The cup goes to the pose's position, facing along its arrow. While stopped, the move is only shown."""
        aim = messages.read_aim(message)
        if aim is None or message.header.frame_id != BASE_FRAME:
            self.get_logger().error(f"goal ignored: give a finite pose in {BASE_FRAME}, which is rviz's fixed frame")
        elif not (self._harvester and self._view and self._listener.states):
            self.get_logger().error("goal ignored: the camera and the arm have not been heard yet")
        elif self._paused:
            joints = self._listener.states[-1].joints
            plan = self._planner.plan(
                self._view.scene, joints, self._planner.aimer.solutions(*aim, joints), escape=True
            )
            if isinstance(plan, Failure):
                self._harvester.errand = None
                self.get_logger().error(f"goal ignored: {plan.value}")
            else:
                self._harvester.errand = aim
                self._show(plan.trajectory)
                self.get_logger().info("goal planned; call start to move there")
        else:
            self._harvester.errand = aim

    def _show(self, path: Trajectory) -> None:
        self._shown_path = path
        self._paths.publish(messages.trajectory_message(path, self._arm.joint_names))

    def _step(self, harvester: Harvester) -> None:
        if self._clock_is_stale:  # A simulated clock stands still during a slow step; let it catch up.
            self._clock_is_stale = False
            return
        began, now = time.monotonic(), self.now()
        self._drivers.check()
        if harvester.done:
            return
        view = self._refresh_view(now)
        if view is None or not self._listener.states or not self._drivers.are_ready():
            return
        harvester.paused = self._paused
        path, activity = harvester.path, harvester.activity
        with self.timed():
            command = harvester.step(now, self._listener.states[-1], view)
        self._log.add_timing("plan", command.plan_time)
        if command.goal:
            self._drivers.move(command.goal)
        self._drivers.set_suction(command.suction)
        if command.finished_attempt:
            self.get_logger().info(self._log.add_attempt(command.finished_attempt))
        if harvester.path and harvester.path is not path:
            self._show(harvester.path)
        if harvester.waiting and harvester.activity != activity:
            self.get_logger().info(harvester.activity)
        self.activity = "stopped" if self._paused else harvester.activity
        if command.finished_attempt or harvester.done:
            self._log.keep_canopy(view.canopy, view.fruits)
        self.ending |= harvester.is_finished
        if harvester.done and not harvester.is_finished:
            self.activity, self._latest = "folded; drive to the next station and call moved", {}
            self._arrived_at = math.inf
            self._station.publish(Int32(data=graph.DRIVING))
            self.get_logger().info(self.activity)
        self._clock_is_stale = time.monotonic() - began > 2 * PERIOD

    def _refresh_view(self, now: float) -> View | None:
        latest = self._latest
        if len(latest) == len(INPUTS):
            canopy = Canopy(
                messages.read_cloud(latest[graph.CANOPY])[0], messages.read_cloud(latest[graph.FREE_SPACE])[0]
            )
            self._view = View(
                messages.read_fruits(latest[graph.FRUITS]), canopy, messages.read_forecast(latest.pop(graph.FORECAST))
            )
            self._heard_at = now
        elif self._heard_at is None:
            self._heard_at = now
        elif now - self._heard_at > GIVE_UP_TIME:
            raise HarvestError(
                f"no forecast for {GIVE_UP_TIME:.0f} s; /diagnostics says which node is waiting, and for what"
            )
        return self._view

    def _draw(self) -> None:
        if self._view and self._markers.get_subscription_count():
            tool_path = self._arm.base_from_tip(self._shown_path.positions)[:, :3, 3] if self._shown_path else None
            self._markers.publish(markers_message(self._view.fruits, self.config.harvest.min_ripeness, tool_path))
