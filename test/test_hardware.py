"""The unchanged nodes with sim:=false, facing stand-in drivers over real ROS 2 transport."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from control_msgs.action import FollowJointTrajectory
from helpers import COMMAND, ROOT, read_run, run, wait_for
from rclpy.qos import qos_profile_sensor_data
from ros_helpers import diagnostics, listener
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from yolov8b_star.config import load_config
from yolov8b_star.profiles import CameraProfile
from yolov8b_star.ros import graph, images, messages
from yolov8b_star.ros.controller import Controller
from yolov8b_star.ros.supervisor import node_command, private_domain
from yolov8b_star.ros.transforms import STATIC_QOS, FrameTree
from yolov8b_star.sim.gazebo import private_transport
from yolov8b_star.sim.station import BASE_FROM_CAMERA
from yolov8b_star.values import Intrinsics

FAULTS = {
    "camera": "the latest images are",
    "joints": "the latest joint states are",
    "nan": "holds NaN",
    "rejection": "rejected a goal",
    "abort": "ended a move early",
    "protective stop": "clear it on the pendant",
    "jam": "from where it was told to be",
    "force": "over hardware.max_force",
    "clock": "synchronize the computers' clocks",
    "slider": "the speed slider went from 100% to 60%",
}


class Cell:
    """Stand-in drivers, and the stack as the launch file would start it."""

    def __init__(self, folder, variables, robot, gripper, namespace="/"):
        self.folder, self.namespace, self.processes = folder, namespace, {}
        self.variables = os.environ | variables | graph.node_variables({}) | {"ROS_LOG_DIR": str(folder / "log")}
        self.wiring = {"robot": robot, "camera": "realsense", "gripper": gripper, "use_sim_time": "true"}

    def spawn(self, name, command, inside=()):
        with (self.folder / "log.txt").open("a") as log:
            words = [*inside, *map(str, command), "--ros-args", "-r", f"__ns:={self.namespace}"]
            self.processes[name] = subprocess.Popen(words, env=self.variables, stdout=log, stderr=log)

    def power_up(self, inside=()):
        script = [sys.executable, ROOT / "test/stand_ins.py", self.folder, self.wiring["robot"], self.wiring["gripper"]]
        self.spawn("drivers", script, inside)
        self.wait_for((self.folder / "truth.json").exists)

    def launch(self, name, settings, inside=(), record=False, **wiring):
        config = load_config(
            self.folder / "cell.yaml", {"localizer.calibration": str(self.folder / "eye.yaml")} | settings
        )
        folder, nodes = graph.hardware_graph(config, self.folder / name, self.wiring | wiring, record)
        self.commands = {node.name: node_command(node, self.folder) for node in nodes}
        for node, command in self.commands.items():
            self.spawn(node, command, inside)
        return folder

    @property
    def log(self):
        return (self.folder / "log.txt").read_text()

    @property
    def truth(self):
        return json.loads((self.folder / "truth.json").read_text())

    def wait_for(self, condition):
        def has_failed():
            return any(process.poll() for process in self.processes.values())

        try:
            wait_for(lambda: has_failed() or condition(), 300)
        finally:
            print(self.log[-3000:] * (has_failed() or not condition()), end="")
        assert not has_failed()

    def wait(self, seconds):
        end = self.truth["time"] + seconds
        self.wait_for(lambda: self.truth["time"] > end)

    def end(self, name, number=signal.SIGINT):
        (process := self.processes.pop(name)).send_signal(number)
        return process.wait(60)

    @property
    def halts(self):
        return re.findall("halted: (.*)", self.log)

    def is_finished(self):
        return self.processes["planner"].poll() == 0

    def finish(self):
        self.wait_for(self.is_finished)
        assert all(" s old;" in cause for cause in self.halts), self.log
        assert "Traceback" not in self.log
        truth = self.truth
        assert (truth["invalid"], truth["cancels"], truth["crashes"]) == ([], 0, 0)
        return truth


class Operator:
    def __init__(self, cell, node):
        self.cell, self.said, prefix = cell, diagnostics(node), cell.namespace.rstrip("/")
        self.clients = {name: node.create_client(Trigger, f"{prefix}/{name}") for name in ("start", "stop")}
        self.frames = FrameTree()
        node.create_subscription(TFMessage, "/tf_static", self.frames.add, STATIC_QOS)
        self.faults = node.create_publisher(String, f"{prefix}/fault", 5)

    def call(self, name):
        """A first answer may be lost while discovery is under way."""
        self.cell.wait_for(self.clients[name].service_is_ready)
        while True:
            answer, patience = self.clients[name].call_async(Trigger.Request()), self.cell.truth["time"] + 3
            self.cell.wait_for(
                lambda answer=answer, patience=patience: answer.done() or self.cell.truth["time"] > patience
            )
            if answer.done():
                return answer.result()

    def start(self):
        for _ in range(1000):
            if (answer := self.call("start")).success:
                return
            self.cell.wait(0.2)
        raise AssertionError(answer.message)

    def run_until(self, condition):
        """On a busy computer data may go stale, and the arm is then right to halt."""
        while not condition():
            self.start()
            before = len(self.cell.halts)
            self.cell.wait_for(lambda before=before: condition() or len(self.cell.halts) > before)
            self.cell.wait(0.1)
            assert condition() or " s old;" in self.cell.halts[-1], self.cell.log

    def inject(self, fault):
        self.cell.wait_for(self.faults.get_subscription_count)
        self.faults.publish(String(data=fault))
        self.cell.wait_for(lambda: self.cell.truth["fault"] == fault)


@contextmanager
def powered(folder, *arguments, inside=()):
    with private_domain() as domain:
        cell = Cell(folder, domain, *arguments)
        try:
            cell.power_up(inside)
            with listener(domain["ROS_DOMAIN_ID"]) as node:
                yield cell, Operator(cell, node)
        finally:
            for process in cell.processes.values():
                process.kill()
                process.wait()


def doctor(cell, *options):
    command = [*COMMAND, "doctor", "--json", *map(str, options)]
    result = subprocess.run(command, env=cell.variables, capture_output=True, text=True, timeout=120)
    return result.returncode, {name: problem for name, problem in json.loads(result.stdout).items() if problem}


def test_a_ur_halts_at_every_fault_resumes_only_when_told_and_picks_at_a_quarter_speed(tmp_path):
    with powered(tmp_path, "ur5e", "ur_suction") as (cell, operator):
        folder = cell.launch("run", {})
        cell.wait_for(lambda: operator.said.get("planner") == "stopped; call start")
        assert cell.truth["goals"] == cell.truth["commands"] == 0

        def halts(fault, cause, during=lambda: None):
            before = len(cell.halts)
            operator.faults.publish(String(data=fault))
            operator.run_until(lambda: cell.truth["fault"] == fault)
            during()
            cell.wait_for(
                lambda: cause in "".join(cell.halts[before:]) or cell.truth["time"] > cell.truth["struck_at"] + 9
            )
            assert any(cause in halt for halt in cell.halts[before:]), cell.log
            cell.wait_for(lambda: cell.truth["time"] > cell.truth["moved_at"] + 0.5)
            print(f"{fault}: at rest after {cell.truth['moved_at'] - cell.truth['struck_at']:.2f} s")
            operator.inject("")
            moved_at = cell.truth["moved_at"]
            cell.wait(0.6)
            assert cell.truth["moved_at"] == moved_at, fault

        for fault, cause in list(FAULTS.items())[:-1]:
            halts(fault, cause)
        halts("dead node", "the latest forecasts are", lambda: cell.end("sway_predictor", signal.SIGKILL))
        assert "forecasts" in operator.call("start").message
        cell.spawn("sway_predictor", cell.commands["sway_predictor"])
        operator.faults.publish(String(data="object"))
        operator.run_until(lambda: cell.truth["fault"] == "object" and "in the arm's way" in cell.log)
        cell.wait(3)
        assert cell.truth["obstacle_gap"] > 0
        operator.call("stop")
        cell.wait(0.5)
        operator.inject("")
        top_speed = cell.truth["top_speed"]
        halts("slider", FAULTS["slider"])
        slowed_at = cell.truth["time"]
        operator.run_until(lambda: cell.truth["picked"])
        operator.inject("killed planner")
        cell.end("planner", signal.SIGKILL)
        killed_at = cell.truth["time"]
        cell.wait(2)
        truth = cell.truth
    assert truth["moved_at"] < killed_at + 0.8
    assert (truth["invalid"], truth["cancels"], truth["crashes"]) == ([], 0, 0)
    print(truth)
    assert top_speed < 1.05 * np.pi / 4
    # Under a slider each goal joins with a step that grows with its delay, so speed is taken over half a second.
    summary, _, joints = read_run(folder)
    slowed = joints[joints[:, 0] > slowed_at - summary["epoch_s"]][-800:]
    changes = np.abs(slowed[50:] - slowed[:-50])
    assert (changes[:, 2:].max(axis=1) / changes[:, 0]).max() < 0.75 * np.pi / 4
    assert "Traceback" not in cell.log
    assert summary["picked"] == truth["picked"]
    assert run("report", folder).returncode == 0


def test_an_xarm_in_a_namespace_is_examined_rehearsed_and_harvests_beside_a_simulation(tmp_path):
    with powered(tmp_path, "xarm6", "xarm_suction", "/left") as (cell, operator):
        options = ("--robot", "xarm6", "--namespace", "left", "--use-sim-time", "--calibration", tmp_path / "eye.yaml")
        assert doctor(cell, *options, "--config", tmp_path / "cell.yaml") == (0, {})
        status, failed = doctor(cell, *options, "--camera", "orbbec")
        assert status == 1
        assert "set hardware.tool_length" in failed["set-up"]
        assert "/left/camera/camera/color/image_raw" in failed["colour"]

        cell.launch("dry", {"hardware.dry_run": True})
        bridge = [sys.executable, "-m", "yolov8b_star.ros", "gazebo_bridge", "--ros-args", "-p", "drivers:=sim"]
        refusal = subprocess.run(bridge, env=cell.variables | private_transport(), capture_output=True, timeout=120)
        assert b"another robot or simulation publishes /left/joint_states" in refusal.stderr
        cell.wait_for(lambda: "would reach for fruit" in cell.log)
        assert "dry run" in operator.call("start").message
        cell.wait(1)
        assert cell.truth["goals"] == cell.truth["commands"] == 0
        cell.end("planner")

        folder = cell.launch("run", {"hardware.speed": 1, "harvest.max_attempts": 2}, record=True, nodes="planner")
        operator.run_until(cell.is_finished)
        assert cell.finish()["picked"] >= 1
        assert cell.end("bag_writer") == 0
    frames = [json.loads(line) for line in run("replay", folder, "--json").stdout.splitlines()]
    places = np.array([fruit["position_m"] for frame in frames for fruit in frame["fruits"]])
    assert len(frames) > 50
    for attempt in read_run(folder)[1]:
        assert np.linalg.norm(places - attempt["position_m"], axis=1).min() < 0.005


def test_an_xarms_fingers_pick_and_the_camera_hangs_by_its_own_root(tmp_path):
    with powered(tmp_path, "xarm6", "xarm_gripper") as (cell, operator):
        folder = cell.launch("run", {"hardware.speed": 1, "harvest.max_attempts": 2})
        operator.run_until(cell.is_finished)
        assert cell.finish()["picked"] == read_run(folder)[0]["picked"] >= 1
        chain, base_from_camera = operator.frames.from_root("camera_color_optical_frame")
    assert chain == ["camera_color_optical_frame", "camera_link", "link_base"]
    assert base_from_camera == pytest.approx(BASE_FROM_CAMERA, abs=0.005)


@pytest.fixture
def two_computers():
    """Two network namespaces, joined to each other and to nothing else. Each is a prefix for commands."""
    hold = ["sh", "-c", "echo; exec sleep 1000"]
    first = subprocess.Popen(["unshare", "--map-root-user", "--net", *hold], stdout=subprocess.PIPE)
    if not first.stdout.readline():
        pytest.skip("needs the right to make network namespaces")

    def inside(process):
        return ["nsenter", f"--target={process.pid}", "--user", "--net", "--preserve-credentials"]

    second = subprocess.Popen([*inside(first), "unshare", "--net", *hold], stdout=subprocess.PIPE)
    try:
        second.stdout.readline()
        try:
            link = f"ip link add name wire type veth peer name wire netns {second.pid}"
            subprocess.run([*inside(first), *link.split()], check=True)
        except subprocess.CalledProcessError:
            pytest.skip("needs iproute2 and veth")
        for number, process in enumerate((first, second), 1):
            script = f"ip link set lo up && ip addr add 192.0.2.{number}/24 dev wire && ip link set wire up"
            subprocess.run([*inside(process), "sh", "-c", f"{script} && ip route add default dev wire"], check=True)
        yield inside(first), inside(second)
    finally:
        for process in (first, second):
            process.kill()
            process.wait()


def test_perception_and_planning_on_two_computers_pick_with_a_parallel_gripper(tmp_path, two_computers):
    near, far = two_computers
    cell = Cell(tmp_path, {"ROS_DOMAIN_ID": "59", "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}, "ur5e", "parallel")
    try:
        cell.power_up(near)
        cell.launch("eyes", {}, near, nodes="perception")
        folder = cell.launch("arm", {"hardware.speed": 1, "harvest.max_attempts": 2}, far, nodes="planner")
        cell.spawn("operator", [sys.executable, ROOT / "test/ros_helpers.py"], far)
        assert cell.finish()["picked"] == read_run(folder)[0]["picked"] >= 1
    finally:
        for process in cell.processes.values():
            process.kill()
            process.wait()


def test_doctor_names_each_missing_topic(tmp_path):
    with private_domain() as domain:
        status, failed = doctor(Cell(tmp_path, domain, "", ""))
    assert status == 1
    assert "run `calibrate`" in failed["calibration"]
    assert "align_depth.enable:=true" in failed["depth"]
    camera = ["color/image_raw", "aligned_depth_to_color/image_raw", "color/camera_info"]
    arm = ["joint_states", "robot_description", "scaled_joint_trajectory_controller/follow_joint_trajectory"]
    for name in [*camera, *arm, "wrench", "speed_scaling", "set_io", "io_states", "safety_mode", "program_running"]:
        assert name in str(failed)


def test_doctor_hears_a_best_effort_camera_and_says_that_it_is_slow_and_unpaired(tmp_path):
    with private_domain() as domain, listener(domain["ROS_DOMAIN_ID"]) as node:
        names = CameraProfile()
        colour, depth, info = (
            node.create_publisher(kind, topic, qos_profile_sensor_data)
            for kind, topic in ((Image, names.colour), (Image, names.depth), (CameraInfo, names.info))
        )

        def shoot():
            header = messages.header(now := time.time(), "eye")
            colour.publish(images.image_message(header, np.zeros((48, 64, 3), np.uint8)))
            info.publish(images.info_message(header, Intrinsics(64, 48, 50.0, 50.0, 32.0, 24.0)))
            depth.publish(images.image_message(messages.header(now - 0.05, "eye"), np.ones((48, 64))))

        node.create_timer(0.25, shoot)
        failed = doctor(Cell(tmp_path, domain, "", ""), "--camera", "standard")[1]
    assert not failed.keys() & {"colour", "depth", "camera info"}
    assert "get 10 or more" in failed["camera rate"]
    assert re.match(r"(\d+) of the last \1 colour images have no depth", failed["pairing"])


@pytest.mark.parametrize(
    ("status", "code", "is_replaced", "fails"),
    [
        ("CANCELED", 0, False, True),
        ("ABORTED", -1, False, True),
        ("ABORTED", -1, True, False),
        ("CANCELED", -1, True, False),
    ],
)
def test_a_goal_that_ends_early_is_a_failure_unless_we_replaced_it(status, code, is_replaced, fails):
    controller = Controller.__new__(Controller)
    controller.failure, controller._sent = None, 1 + is_replaced
    outcome = SimpleNamespace(
        status=getattr(GoalStatus, f"STATUS_{status}"), result=FollowJointTrajectory.Result(error_code=code)
    )
    controller._on_result(1, SimpleNamespace(result=lambda: outcome))
    assert bool(controller.failure) == fails
