"""Harvests in Gazebo, through the real nodes."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import Point, PoseStamped
from helpers import COMMAND, ROOT, is_moving, read_run, small_tree, wait_for
from rclpy.qos import DurabilityPolicy, QoSProfile
from ros_helpers import diagnostics, listener
from sensor_msgs.msg import Image, JointState, PointCloud2
from std_msgs.msg import String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from yolov8b_star.ros.supervisor import private_domain
from yolov8b_star.sim.gazebo import private_transport
from yolov8b_star.sim.sdf import world_file, write_world

DISPLAY_TYPES = {"RobotModel": String, "Image": Image, "MarkerArray": MarkerArray, "PointCloud2": PointCloud2}


class Harvest:
    def __init__(self, folder, *options):
        self.folder, self._log = folder / "run", folder / "log.txt"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "harvest", "--sim", "gazebo", "--out", self.folder, *options], stderr=log
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, condition):
        wait_for(lambda: condition() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def wait_for_attempt(self):
        """Looking round may bend any joint, so only the planner can say that a pick has begun."""
        self.wait_for(lambda: is_moving(self.folder))
        with listener(re.search(r"ROS_DOMAIN_ID=(\d+)", self.log)[1]) as node:
            said = diagnostics(node)
            self.wait_for(lambda: said.get("planner") == "reaching")

    def nodes(self):
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        return {Path(f"/proc/{pid}/cmdline").read_text().split("\0")[4]: int(pid) for pid in children}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)


def test_gazebo_harvests_the_shipped_world_and_feeds_every_rviz_display(tmp_path):
    displays = yaml.safe_load((ROOT / "config/harvest.rviz").read_text())["Visualization Manager"]["Displays"]
    wanted = {"/tf": (TFMessage, "Volatile"), "/tf_static": (TFMessage, "Transient Local")}
    for display in displays:
        topic = display.get("Topic") or display["Description Topic"]
        wanted[topic["Value"]] = (DISPLAY_TYPES[display["Class"].split("/")[1]], topic["Durability Policy"])
    heard, parents = {}, {}

    def hear(topic):
        def keep(message):
            heard[topic] = message
            parents.update({link.child_frame_id: link.header.frame_id for link in getattr(message, "transforms", [])})

        return keep

    with Harvest(tmp_path, "--max-attempts", "3") as harvest:
        harvest.wait_for(lambda: is_moving(harvest.folder))
        with listener(re.search(r"ROS_DOMAIN_ID=(\d+)", harvest.log)[1]) as node:
            for topic, (kind, durability) in wanted.items():
                policy = DurabilityPolicy[durability.upper().replace(" ", "_")]
                node.create_subscription(kind, topic, hear(topic), QoSProfile(depth=5, durability=policy))
            harvest.wait_for(
                lambda: heard.keys() == wanted.keys() and {"tool_tip", "camera_color_optical_frame"} <= parents.keys()
            )
            assert set(harvest.nodes()) == {"detector", "localizer", "sway_predictor", "planner", "gazebo_bridge"}
        assert harvest.process.wait(900) == 0, harvest.log
    assert set(parents.values()) - set(parents) == {"base_link"}
    assert {marker.ns for marker in heard["/plan/markers"].markers} >= {"fruit", "path"}
    assert heard["/canopy/points"].width > 1000
    assert "spread" in [field.name for field in heard["/canopy/forecast"].fields]
    summary, attempts, joints = read_run(harvest.folder)
    assert str(ROOT / "worlds/orchard.sdf") in harvest.log
    assert summary["picked"] >= 1
    assert summary["attempts"] == len(attempts) == 3
    assert np.median(np.diff(joints[:, 0])) <= 0.02


@pytest.mark.parametrize("victim", ["localizer", "gazebo_bridge"])
def test_when_a_process_dies_the_rest_stop(tmp_path, victim):
    with Harvest(tmp_path) as harvest:
        harvest.wait_for_attempt()
        nodes = harvest.nodes()
        os.kill(nodes[victim], signal.SIGKILL)
        assert harvest.process.wait(60) == 1
    assert harvest.log.splitlines()[-1].startswith(f"error: {victim} ended with signal 9")
    assert not any(Path(f"/proc/{pid}").exists() for pid in nodes.values())
    assert read_run(harvest.folder)[1][-1]["outcome"] == "interrupted"


def test_stop_brakes_start_resumes_and_ctrl_c_leaves_no_process(tmp_path):
    def recent_motion():
        rows = (harvest.folder / "joints.csv").read_text().splitlines()[1:][-81:-1]
        return np.ptp(np.loadtxt(rows, delimiter=",")[:, 2:], axis=0).max()

    with Harvest(tmp_path) as harvest:
        harvest.wait_for_attempt()
        with listener(re.search(r"ROS_DOMAIN_ID=(\d+)", harvest.log)[1]) as node:
            for name, has_worked in (
                ("stop", lambda: recent_motion() < 1e-5),
                ("start", lambda: recent_motion() > 0.02),
            ):
                client = node.create_client(Trigger, name)
                assert client.wait_for_service(60)
                client.call_async(Trigger.Request())
                harvest.wait_for(has_worked)
        nodes = harvest.nodes()
        harvest.process.send_signal(signal.SIGINT)
        assert harvest.process.wait(60) == 130
    assert "Traceback" not in harvest.log
    assert not any(Path(f"/proc/{pid}").exists() for pid in nodes.values())
    summary, attempts, _ = read_run(harvest.folder)
    assert summary["attempts"] == len(attempts) >= 1


def test_a_goal_pose_is_only_shown_while_stopped_and_reached_after_start(arm, tmp_path):
    def tip():
        row = (harvest.folder / "joints.csv").read_text().splitlines()[-2]
        return arm.base_from_tip(np.array(row.split(",")[2:], float))

    def send(x, y, z, frame="base_link"):
        goal = PoseStamped()
        goal.header.frame_id, goal.pose.position = frame, Point(x=x, y=y, z=z)
        goal.pose.orientation.y = goal.pose.orientation.w = 0.5**0.5  # The arrow points down.
        goals.publish(goal)

    with Harvest(tmp_path) as harvest:
        harvest.wait_for(lambda: is_moving(harvest.folder))
        with listener(re.search(r"ROS_DOMAIN_ID=(\d+)", harvest.log)[1]) as node:
            goals = node.create_publisher(PoseStamped, "goal_pose", 5)
            stop, start = (node.create_client(Trigger, name) for name in ("stop", "start"))
            harvest.wait_for(lambda: goals.get_subscription_count() and stop.service_is_ready())
            harvest.wait_for(stop.call_async(Trigger.Request()).done)
            for goal, answer in (
                ((0.1, -0.4, 0.2, "map"), "give a finite pose in base_link"),
                ((3.0, 0.0, 0.0), "out of reach"),
                ((0.1, -0.4, 0.2), "call start to move there"),
            ):
                send(*goal)
                harvest.wait_for(lambda answer=answer: answer in harvest.log)
            assert np.linalg.norm(tip()[:3, 3] - (0.1, -0.4, 0.2)) > 0.02
            start.call_async(Trigger.Request())
            harvest.wait_for(lambda: "waiting at the goal" in harvest.log)
            harvest.wait_for(lambda: np.allclose(tip()[:3, 2:].T, [(0, 0, -1), (0.1, -0.4, 0.2)], atol=1e-3))


def test_the_platform_moves_on_when_told_and_a_full_bin_waits_for_start(tmp_path):
    (tmp_path / "small.yaml").write_text("harvest: {bin_capacity: 1}")
    options = ("--tree", small_tree(tmp_path), "--stations", "2", "--config", tmp_path / "small.yaml")
    with Harvest(tmp_path, *options) as harvest:
        harvest.wait_for(lambda: is_moving(harvest.folder))
        with listener(re.search(r"ROS_DOMAIN_ID=(\d+)", harvest.log)[1]) as node:
            moved, start = (node.create_client(Trigger, name) for name in ("moved", "start"))
            harvest.wait_for(lambda: "the bin is full" in harvest.log and moved.service_is_ready())
            harvest.wait_for((too_soon := moved.call_async(Trigger.Request())).done)
            assert not too_soon.result().success
            assert len((harvest.folder / "attempts.jsonl").read_text().splitlines()) <= 2
            node.create_timer(0.5, lambda: start.call_async(Trigger.Request()))
            assert harvest.process.wait(600) == 0, harvest.log
    summary, attempts, _ = read_run(harvest.folder)
    assert {attempt["station"] for attempt in attempts if attempt["outcome"] == "picked"} == {0, 1}
    assert summary["picked"] >= 3


def test_the_bridge_refuses_to_start_beside_a_real_driver(tmp_path):
    with private_domain() as domain, listener(domain["ROS_DOMAIN_ID"]) as node:
        node.create_publisher(JointState, "/joint_states", 1)
        variables = os.environ | domain | private_transport() | {"ROS_LOG_DIR": str(tmp_path)}
        command = [sys.executable, "-m", "yolov8b_star.ros", "gazebo_bridge"]
        result = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert "another robot or simulation publishes /joint_states" in result.stderr


def test_the_shipped_world_is_current_and_opens_by_itself(orchard, arm, station, tmp_path):
    assert world_file(orchard, arm, station, tmp_path) == ROOT / "worlds/orchard.sdf"
    write_world(orchard, arm, station, tmp_path)
    for fresh in [tmp_path / "orchard.sdf", *tmp_path.glob("meshes/*")]:
        texts = [path.read_text() for path in (fresh, ROOT / "worlds" / fresh.relative_to(tmp_path))]
        numbers = [np.array(re.findall(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]\d+)?(?!\w)", text), float) for text in texts]
        assert np.allclose(*numbers, rtol=1e-4, atol=2e-4), "run `./run world` and copy its files to worlds/"
    command = ["gz", "sim", "-s", "-r", "--headless-rendering", "--iterations", "20", ROOT / "worlds/orchard.sdf"]
    result = subprocess.run(
        command, env=os.environ | private_transport(), cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0
    assert not re.search(r"\[err", result.stdout + result.stderr, re.IGNORECASE)


def test_both_simulators_show_the_same_swaying_tree(tmp_path):
    script = ROOT / "test/compare_simulators.py"
    result = subprocess.run(
        [sys.executable, script, tmp_path],
        env=os.environ | private_transport(),
        capture_output=True,
        text=True,
        timeout=300,
    )
    sway, disagreement, same_depth = map(float, result.stdout.split()[-3:])
    assert sway > 0.003
    assert disagreement < 0.1 * sway
    assert same_depth > 0.93
