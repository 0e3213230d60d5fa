"""A UR's or an xArm's drivers and a RealSense's, with their quirks, in front of the embedded simulator.

    python stand_ins.py FOLDER ROBOT GRIPPER [real-time] [--ros-args ...]

It writes the user's files into FOLDER, and keeps `truth.json` there up to date. A fault named on the topic `fault`
strikes when the arm is next well under way; an empty name mends it. By default it publishes /clock, and waits for
perception, so that a busy computer changes nothing.
"""

import json
import sys
import time
import xml.etree.ElementTree as ET
from collections import deque
from pathlib import Path

import numpy as np
import rclpy
import xacro
import yaml
from control_msgs.action import FollowJointTrajectory, GripperCommand, ParallelGripperCommand
from geometry_msgs.msg import Vector3, Wrench, WrenchStamped
from helpers import ROOT, small_tree
from rclpy.action import ActionServer, GoalResponse
from rclpy.task import Future
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState, PointCloud2
from stand_in_msgs.msg import ControllerState, Digital, IOStates, RobotMsg, SafetyMode
from stand_in_msgs.srv import GetInt16, ListControllers, SetIO, VacuumGripperCtrl
from std_msgs.msg import Bool, Float64, String
from tf2_msgs.msg import TFMessage
from trajectory_msgs.msg import JointTrajectory

from yolov8b_star.arm import Arm, robot_description
from yolov8b_star.config import SimConfig
from yolov8b_star.files import write_whole
from yolov8b_star.geometry import frame_along, pose, transform
from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.ros import images, messages
from yolov8b_star.ros.node import LATCHED, StackNode
from yolov8b_star.ros.trajectory_server import TrajectoryServer
from yolov8b_star.sim import camera
from yolov8b_star.sim.contacts import Contacts
from yolov8b_star.sim.controller import Controller, Status
from yolov8b_star.sim.crop import Place
from yolov8b_star.sim.filming import photograph
from yolov8b_star.sim.meshes import dress
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.raster import Renderer
from yolov8b_star.sim.station import choose_stations
from yolov8b_star.sim.wind import TICK
from yolov8b_star.sim.world import LinearPhysics, World

EPOCH = 1_800_000_000.0
XARM_START = np.radians([-150, -50, -40, 0, 0, 0])
CONFIG = {
    "hardware": {"tool_length": 0.3, "bin_rim": [0, -0.5, 0]},
    "planner": {"keep_out": [[-0.91, 0.36, 0, -0.85, 0.44, 0.5]]},
}
OBSTACLE_RADIUS = 0.06


def off_nominal(urdf):
    """As a factory calibration leaves it. Nominal kinematics would miss a fruit by more than the cup forgives."""
    root = ET.fromstring(urdf)
    for joint in root.findall("joint[@name='elbow_joint']"):
        joint.find("origin").set("rpy", "0 0.002 0.03")
    return root


def bare_description(robot):
    """What the maker's driver publishes: no tool, platform or bin, and for an xArm none of ROS-Industrial's frames."""
    parts = "".join(f'<xacro:include filename="{ROOT}/urdf/{name}.xacro"/>' for name in ("parts", robot))
    document = xacro.parse(f'<robot name="{robot}" xmlns:xacro="http://www.ros.org/wiki/xacro">{parts}</robot>')
    xacro.process_doc(document)
    text = ET.tostring(off_nominal(document.toxml()), encoding="unicode")
    return text.replace("base_link", "world").replace("tool0", "link_tcp") if robot == "xarm6" else text


class ScaledController(Controller):
    """Each goal starts on the real clock, and runs on at `scaling`."""

    scaling, lost, refusing = 1.0, 0.0, None

    def __init__(self, node, *arguments):
        super().__init__(*arguments)
        self.node = node

    def refusal(self, goal, now):
        defect = super().refusal(goal, now + self.node.skew)
        if defect or not np.isfinite([point[:2] for point in goal.points]).all():
            self.node.truth["invalid"] += [] if self.node.skew else [defect or "NaN"]
        return self.refusing or defect

    def accept(self, goal, now, *state):
        self.lost = -self.node.skew
        self.node.truth["goals"] += 1
        super().accept(goal, now + self.node.skew, *state)

    def step(self, now, joints):
        self.lost += TICK * (1 - self.scaling)
        return super().step(now - self.lost, joints)


class UnixWorld(World):
    epoch = EPOCH

    @property
    def time(self):
        return self.epoch + self.ticks * TICK


class StandIns(StackNode):
    def __init__(self, folder, robot, gripper, is_real_time):
        super().__init__("stand_ins")
        self.folder, self.robot, self.is_real_time = folder, robot, is_real_time
        orchard = plant(SimConfig(tree=str(small_tree(folder))))
        arm = Arm(ET.tostring(off_nominal(robot_description(robot)), encoding="unicode"))
        world = self.world = UnixWorld(orchard, arm, choose_stations(orchard, 1)[0], LinearPhysics(orchard.springs))
        world.joints = XARM_START if robot == "xarm6" else world.joints
        world.controller = ScaledController(self, arm.joint_names, world.joints)
        self.renderer, self.contacts = Renderer(orchard, dress(orchard), arm), Contacts(world)
        self.fault = self.armed = ""
        self.skew, self.forecast_at, self.obstacle, self.plan = 0.0, np.inf, None, None
        self.truth = {"goals": 0, "invalid": [], "cancels": 0, "crashes": 0, "commands": 0, "top_speed": 0.0}
        self.truth |= {"top_acceleration": 0.0, "fault": "", "struck_at": 0.0, "moved_at": 0.0, "obstacle_gap": 9.0}
        self.outlets, self.exposures, self.noise = {}, deque(), np.random.default_rng(0)
        self.finger, self.finger_goal, self.finger_moved_at = None, None, 0.0
        calibration = camera.imperfect_calibration(0)
        calibration.model_copy(update={"parent_frame": "link_base"} if robot == "xarm6" else {}).save(
            folder / "eye.yaml"
        )
        (folder / "cell.yaml").write_text(yaml.safe_dump(CONFIG))
        self.say("robot_description", String(data=bare_description(robot)), LATCHED)
        lens = messages.transform_message(0, "camera_link", camera.CAMERA_FRAME, pose(frame_along(np.eye(3)[0]), 0.015))
        self.say("/tf_static", TFMessage(transforms=[lens]), LATCHED)
        self.serve_arm()
        self.serve_gripper(gripper)
        self.create_subscription(String, "fault", self.on_fault, 5)
        self.create_subscription(PointCloud2, "canopy/forecast", self.on_forecast, 1, raw=True)
        self.create_subscription(JointTrajectory, "plan/trajectory", lambda plan: setattr(self, "plan", plan), LATCHED)

    def say(self, topic, message, qos=10):
        if topic not in self.outlets:
            self.outlets[topic] = self.create_publisher(type(message), topic, qos)
        self.outlets[topic].publish(message)

    def serve_arm(self):
        name = "scaled_joint_trajectory_controller" if self.robot == "ur5e" else "xarm6_traj_controller"
        self.server = TrajectoryServer(self, self.world, name)
        cancel = self.world.controller.cancel
        self.world.controller.cancel = lambda joints: (self.count("cancels"), cancel(joints))
        idle = "joint_trajectory_controller/follow_joint_trajectory"
        self.idle = ActionServer(self, FollowJointTrajectory, idle, print, goal_callback=lambda _: GoalResponse.REJECT)

        def listed(_, response):
            states = {"joint_trajectory_controller": False, name: self.fault != "protective stop"}
            response.controller = [
                ControllerState(name=each, state="active" if on else "inactive") for each, on in states.items()
            ]
            return response

        self.create_service(ListControllers, "controller_manager/list_controllers", listed)

    def serve_gripper(self, gripper):
        def set_io(request, response):
            response.success = (request.fun, request.pin) == (1, 16)
            self.world.suction = self.count("commands") and request.state == 1
            return response

        def set_vacuum(request, response):
            self.world.suction = self.count("commands") and request.on
            return response

        def get_vacuum(_, response):
            response.data = int(self.world.arm_state.holding) if self.world.suction else -1
            return response

        if gripper == "ur_suction":
            self.create_service(SetIO, "io_and_status_controller/set_io", set_io)
        elif gripper == "xarm_suction":
            self.create_service(VacuumGripperCtrl, "xarm/set_vacuum_gripper", set_vacuum)
            self.create_service(GetInt16, "xarm/get_vacuum_gripper", get_vacuum)
        else:
            is_xarm, self.finger = gripper == "xarm_gripper", 0.0
            kind = GripperCommand if is_xarm else ParallelGripperCommand
            name = "xarm_gripper/gripper_action" if is_xarm else "gripper_controller/gripper_cmd"
            self.fingers = ActionServer(self, kind, name, self.move_fingers)

    async def move_fingers(self, handle):
        """ros2_control's reports a stall as an abort, a second later. The xArm's succeeds wherever it stops."""
        is_parallel, command = isinstance(handle.request, ParallelGripperCommand.Goal), handle.request.command
        if self.finger_goal:
            self.finger_goal[1].set_result(None)
        target, ended = command.position[0] if is_parallel else command.position, Future()
        self.finger_goal, self.finger_moved_at = (target, ended, 1.0 if is_parallel else 0.1), self.world.time
        self.world.suction = self.count("commands") and target > 0
        await ended
        is_stalled = is_parallel and abs(self.finger - target) > 0.01
        (handle.abort if is_stalled else handle.succeed)()
        if is_parallel:
            return ParallelGripperCommand.Result(state=JointState(position=[self.finger]), stalled=is_stalled)
        return GripperCommand.Result(position=self.finger)

    def count(self, key):
        self.truth[key] += 1
        return True

    def on_forecast(self, _):
        self.forecast_at = self.world.time

    def on_fault(self, message):
        self.armed, controller = message.data, self.world.controller
        if not self.armed:
            self.fault, self.skew, self.obstacle, controller.refusing = "", 0.0, None, None
            self.truth["fault"] = ""

    def strike(self):
        world, controller = self.world, self.world.controller
        self.fault, self.armed = self.armed, ""
        self.truth |= {"fault": self.fault, "struck_at": world.time}
        if self.fault in ("rejection", "protective stop"):
            controller.refusing = "the controller is inactive"
        if self.fault in ("abort", "protective stop"):
            controller._finish(Status.OFF_PATH if self.fault == "abort" else Status.REPLACED)
        controller.scaling *= 0.6 if self.fault == "slider" else 1
        self.skew = -2.0 if self.fault == "clock" else 0.0
        if self.fault == "object":
            self.obstacle = world.arm.base_from_tip(np.array(self.plan.points[-1].positions))[:3, 3]

    def is_under_way(self, speed_before):
        if self.armed == "object":  # Only a reach for a fruit ends where the camera can see.
            ends = self.plan and self.world.arm.base_from_tip(np.array(self.plan.points[-1].positions))[:3, 3]
            if self.plan is None or ends[0] < 0.3 or seconds(self.plan.points[-1].time_from_start) < 1.5:
                return False
        return speed_before <= 0.2 < np.abs(self.world.velocities[:5]).max()

    def tick(self):
        world, truth, before = self.world, self.truth, self.world.velocities
        joints = world.joints
        world.step()
        if self.fault in ("protective stop", "jam"):
            world.joints, world.velocities = joints, 0 * joints
            world.controller._commands = deque([joints] * len(world.controller._commands))
        if self.fault == "protective stop":  # Once active again, a controller holds the measured position.
            world.controller.desired = joints
        self.server.update()
        if self.armed and self.is_under_way(np.abs(before[:5]).max()):
            self.strike()
        speed = np.abs(world.velocities).max()
        truth["top_speed"], truth["moved_at"] = (
            max(truth["top_speed"], speed),
            world.time if speed > 1e-3 else truth["moved_at"],
        )
        if self.fault not in ("abort", "protective stop", "jam") and world.controller.scaling == 1:
            truth["top_acceleration"] = max(truth["top_acceleration"], np.abs(world.velocities - before).max() / TICK)
        if world.ticks % 5 == 0:
            truth["crashes"] += self.contacts.hits_itself()
            truth |= {"time": world.time, "picked": int((world.crop.places == Place.BIN).sum())}
            write_whole(self.folder / "truth.json", json.dumps(truth))
        if self.obstacle is not None:
            axes = np.linspace(*world.arm.capsules(world.joints).transpose(1, 0, 2), 30)
            gaps = np.linalg.norm(axes - self.obstacle, axis=2) - world.arm.chain.capsule_radii - OBSTACLE_RADIUS
            truth["obstacle_gap"] = min(truth["obstacle_gap"], gaps.min())
        if not self.is_real_time:
            self.say("/clock", Clock(clock=messages.header(world.time).stamp), 1)
        self.report()
        self.film()

    def report(self):
        world, stopped = self.world, self.fault == "protective stop"
        header = messages.header(world.time + self.skew, "")
        names, positions = zip(
            *sorted(zip(world.arm.joint_names, world.joints.tolist(), strict=True))[::-1], strict=True
        )
        if self.fault != "joints":
            values = [np.nan] * 6 if self.fault == "nan" else positions
            self.say("joint_states", JointState(header=header, name=names, position=values, velocity=[np.nan] * 6), 100)
        if self.finger_goal:
            target, ended, patience = self.finger_goal
            stop = min(target, 0.4) if world.arm_state.holding else target
            if step := np.clip(stop - self.finger, -0.02, 0.02):
                self.finger, self.finger_moved_at = self.finger + float(step), world.time
            if world.time - self.finger_moved_at > patience * (abs(self.finger - target) > 0.01):
                self.finger_goal = None
                ended.set_result(None)
        if self.finger is not None and self.robot == "ur5e" and world.ticks % 2:
            self.say("joint_states", JointState(header=header, name=["finger_joint"], position=[self.finger]))
        if self.robot == "xarm6":
            if world.ticks % 10 == 0:
                self.say("xarm/robot_states", RobotMsg(state=4 if stopped else 2, mode=1, err=31 * stopped))
            return
        force = Vector3(x=3.0, y=-2.0, z=-60.0 - 70 * (self.fault == "force"))
        self.say("force_torque_sensor_broadcaster/wrench", WrenchStamped(header=header, wrench=Wrench(force=force)))
        self.say("speed_scaling_state_broadcaster/speed_scaling", Float64(data=100 * world.controller.scaling))
        if world.ticks % 2:
            pins = [Digital(pin=pin, state=pin == 16 and world.arm_state.holding) for pin in range(18)]
            self.say("io_and_status_controller/io_states", IOStates(digital_in_states=pins))
        if stopped != getattr(self, "was_stopped", None):
            self.was_stopped = stopped
            self.say("io_and_status_controller/safety_mode", SafetyMode(mode=3 if stopped else 1), LATCHED)
            self.say("io_and_status_controller/robot_program_running", Bool(data=not stopped), LATCHED)

    def film(self):
        world = self.world
        if camera.is_due(world.ticks):
            picture = photograph(self.renderer, world)
            if self.obstacle is not None:
                self.draw_obstacle(picture)
            self.exposures.append((world.ticks, camera.sense(world.time, picture.rgb, picture.depth, self.noise)))
        if self.exposures and self.exposures[0][0] + camera.LATENCY_TICKS <= world.ticks:
            frame = self.exposures.popleft()[1]
            header = messages.header(frame.stamp + self.skew, camera.CAMERA_FRAME)
            if self.fault != "camera":
                self.say("camera/camera/color/image_raw", images.image_message(header, frame.rgb), 2)
                self.say("camera/camera/color/camera_info", images.info_message(header, frame.intrinsics), 2)
                self.say("camera/camera/aligned_depth_to_color/image_raw", images.image_message(header, frame.depth), 2)

    def draw_obstacle(self, picture):
        centre = transform(np.linalg.inv(self.world.base_from_camera), self.obstacle)
        (column, row), (rows, columns) = camera.INTRINSICS.project(centre[None])[0], np.indices(picture.depth.shape)
        left = (
            OBSTACLE_RADIUS**2 - ((rows - row) ** 2 + (columns - column) ** 2) * (centre[2] / camera.INTRINSICS.fx) ** 2
        )
        depth = centre[2] - np.sqrt(left.clip(0))
        shows = (left > 0) & (depth < picture.depth)
        picture.depth[shows], picture.rgb[shows] = depth[shows], (90, 85, 90)

    def run(self):
        photograph(self.renderer, self.world)
        self.tick()
        if self.is_real_time:
            self.world.epoch = time.time() - self.world.ticks * TICK
        due = time.monotonic()
        while True:
            due = due + TICK if self.is_real_time else time.monotonic() + 1.2 * TICK
            patience = time.monotonic() + 0.3
            self.spinner.spin_once(timeout_sec=0)
            while time.monotonic() < (patience if self.is_ahead() else due):
                self.spinner.spin_once(timeout_sec=max(0.001, due - time.monotonic()))
            self.tick()

    def is_ahead(self):
        return not self.is_real_time and not self.fault and 0.09 < self.world.time - self.forecast_at < 0.2


if __name__ == "__main__":
    rclpy.init()
    StandIns(Path(sys.argv[1]), sys.argv[2], sys.argv[3], "real-time" in sys.argv).run()
