"""The MoveIt executor against a mock of moveit_py. That shows what it asks for, not that MoveIt would agree."""

import importlib
import sys
import xml.etree.ElementTree as ET
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import yaml
from test_interlock import CENTRE, view_at

from yolov8b_star.config import Config
from yolov8b_star.harvest.harvester import Command
from yolov8b_star.harvest.motion import Motion
from yolov8b_star.planning.timing import Limits, time_path
from yolov8b_star.profiles import Profiles
from yolov8b_star.sim.station import START_JOINTS
from yolov8b_star.values import Canopy


class Message(SimpleNamespace):
    ADD, REMOVE, BOX, SPHERE = "add", "remove", "box", "sphere"


@pytest.fixture
def rig(arm, monkeypatch):
    moveit, scene, parameters = MagicMock(), MagicMock(), {}
    moveit.get_planning_scene_monitor().read_write.return_value = nullcontext(scene)
    manager = moveit.get_trajectory_execution_manager()

    def start(name, namespace, files, remappings):
        parameters.update(yaml.safe_load(Path(files[0]).read_text())["/**"]["ros__parameters"])
        return moveit

    messages = SimpleNamespace(CollisionObject=Message, RobotTrajectory=Message, SolidPrimitive=Message)
    for name in ("moveit", "moveit_msgs", "moveit_msgs.msg", "shape_msgs", "shape_msgs.msg"):
        monkeypatch.setitem(sys.modules, name, messages)
    monkeypatch.setitem(sys.modules, "moveit.planning", SimpleNamespace(MoveItPy=start))
    node = MagicMock(
        profiles=Profiles.load("ur5e"), config=Config().changed({"planner.keep_out": [[1, 0, 0, 2, 1, 3]]})
    )
    node.get_parameter().value = False
    controller = MagicMock(names=["/arm"], failure=None)
    executor = importlib.import_module("yolov8b_star.ros.moveit").MoveItExecutor(node, controller, arm, 0.0)
    yield SimpleNamespace(**locals())
    del sys.modules["yolov8b_star.ros.moveit"]


@pytest.mark.parametrize(("status", "runs_out"), [("SUCCEEDED", False), ("ABORTED", True)])
def test_a_move_from_rest_goes_whole_through_moveit_and_braking_goes_to_the_controller(rig, arm, status, runs_out):
    rig.manager.execute_and_wait().status = status
    motion = Motion(START_JOINTS, 10.0, 8.0)
    motion.start(time_path(arm, np.array([START_JOINTS, START_JOINTS + 0.7]), Limits(arm.max_velocity / 4, 2, 1)), 10.0)
    for now in (10.0, 10.15, 10.3, 10.45):
        if now == 10.45:
            rig.controller.send.assert_not_called()
            motion.run_out() if runs_out else motion.brake(now)
        plan = None if motion.interrupted else motion.plan
        command = Command(motion.piece(now), False, None, False, None, plan=plan)
        rig.executor.execute(command, motion.plan.sample(now)[0], now, 1.0)
        rig.executor._running.result()
    rig.manager.push.assert_called_once()
    assert rig.manager.push.call_args[0][0].joint_trajectory.points[-1].positions == pytest.approx(START_JOINTS + 0.7)
    assert rig.controller.send.call_args[0][0].points[-1].positions[0] < START_JOINTS[0] + 0.3
    assert (rig.controller.failure is None) == (status == "SUCCEEDED")


def test_the_scene_is_mirrored_and_the_srdf_names_the_urdfs_links(rig):
    rig.executor.mirror(replace(view_at(1.0), canopy=Canopy(np.array([[0.5, 0.1, 0.1], [0.501, 0.1, 0.1]]), None)))
    groups = {call.args[0].id: call.args[0] for call in rig.scene.apply_collision_object.call_args_list}
    assert len(groups["canopy"].primitives) == 1
    assert groups["canopy"].primitive_poses[0].position.x == pytest.approx(0.5, abs=0.015)
    assert (groups["fruit"].primitives[0].dimensions, groups["fruit"].primitive_poses[0].position.y) == (
        [0.03],
        CENTRE[1],
    )
    assert groups["keep_out"].primitives[0].dimensions == pytest.approx([1.02, 1.02, 3.02])
    urdf, srdf = (ET.fromstring(rig.parameters[f"robot_description{end}"]) for end in ("", "_semantic"))
    assert srdf.get("name") == urdf.get("name")
    assert set(srdf.find("group/chain").attrib.values()) <= {link.get("name") for link in urdf.findall("link")}
