"""`executor:=moveit`: the obstacles go into MoveIt's scene, and planned moves from rest through its execution manager.

MoveIt can end a move only by cancelling it, which stops the arm dead. So braking, steering and changes of course
still go straight to the controller, where they replace MoveIt's goal. This has not been run against MoveIt.
"""

import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from string import Template
from xml.sax.saxutils import quoteattr

import numpy as np
import yaml
from geometry_msgs.msg import Pose
from moveit.planning import MoveItPy
from moveit_msgs.msg import CollisionObject, RobotTrajectory
from shape_msgs.msg import SolidPrimitive

from yolov8b_star.arm import Arm
from yolov8b_star.files import share
from yolov8b_star.harvest.harvester import Command
from yolov8b_star.harvest.motion import LEAD, braking, cut, join
from yolov8b_star.harvest.moves import View
from yolov8b_star.planning.body import keep_out_boxes
from yolov8b_star.ros import messages
from yolov8b_star.ros.controller import ACTION, Controller
from yolov8b_star.ros.executor import Executor
from yolov8b_star.ros.node import StackNode
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array

VOXEL, MIRROR_PERIOD = 0.03, 2.0


class MoveItExecutor(Executor):
    def __init__(self, node: StackNode, controller: Controller, arm: Arm, epoch: float) -> None:
        super().__init__(controller, arm, epoch)
        self._frame, self._boxes = node.profiles.robot.base_frame, keep_out_boxes(node.config.planner)
        with tempfile.TemporaryDirectory() as folder:  # A `config_dict` would not reach a node in a namespace.
            path = Path(folder, "moveit.yaml")
            path.write_text(yaml.safe_dump({"/**": {"ros__parameters": _parameters(node, controller, arm)}}))
            remappings = {"joint_states": node.resolve_topic_name(node.driver(node.profiles.robot.joint_states))}
            self._moveit = MoveItPy("moveit_py", node.get_namespace(), [str(path)], remappings=remappings)
        self._manager, self._thread = self._moveit.get_trajectory_execution_manager(), ThreadPoolExecutor(1)
        self._running: Future[None] | None = None
        self._plan: Trajectory | None = None
        self._mirrored_at, self._acceleration = -np.inf, node.config.planner.acceleration

    def execute(self, command: Command, joints: Array, now: float, scaling: float) -> None:
        goal, plan, whole = command.goal, command.plan, self._plan
        if whole and whole is plan:
            return
        if whole and not goal and whole.end > now + LEAD:  # Pieces would run out by themselves, but this is no piece.
            goal = join(cut(whole, now - LEAD, now + LEAD), braking(whole, now + LEAD, self._acceleration))
        self._plan, is_idle = None, not self._running or self._running.done()
        is_from_rest = plan and not plan.velocities[0].any() and np.allclose(plan.positions[0], joints, atol=0.005)
        if not (goal and plan and is_idle and is_from_rest):
            super().execute(replace(command, goal=goal), joints, now, scaling)
        elif message := self._message(plan, joints, now, scaling):
            self._plan = plan
            self._controller.expect_replacement()
            self._running = self._thread.submit(self._run, plan, RobotTrajectory(joint_trajectory=message))

    def mirror(self, view: View) -> None:
        if time.monotonic() < self._mirrored_at + MIRROR_PERIOD or (self._running and not self._running.done()):
            return
        self._mirrored_at, cells = time.monotonic(), np.unique(np.floor(view.canopy.points / VOXEL), axis=0)
        groups = {
            "canopy": [(SolidPrimitive.BOX, (cell + 0.5) * VOXEL, [VOXEL] * 3) for cell in cells],
            "fruit": [(SolidPrimitive.SPHERE, fruit.centre, [fruit.diameter / 2]) for fruit in view.fruits],
            "keep_out": [(SolidPrimitive.BOX, centre, (2 * half).tolist()) for centre, half in self._boxes],
        }
        with self._moveit.get_planning_scene_monitor().read_write() as scene:
            for name, solids in groups.items():  # ADD replaces an object of the same id, but refuses an empty one.
                operation = CollisionObject.ADD if solids else CollisionObject.REMOVE
                group = CollisionObject(header=messages.header(0.0, self._frame), id=name, operation=operation)
                group.primitives = [SolidPrimitive(type=kind, dimensions=sizes) for kind, _, sizes in solids]
                group.primitive_poses = [Pose(position=messages.point(centre)) for _, centre, _ in solids]
                scene.apply_collision_object(group)

    def _run(self, plan: Trajectory, message: RobotTrajectory) -> None:
        is_pushed = self._manager.push(message, self._controller.name)
        status = self._manager.execute_and_wait().status if is_pushed else "REFUSED"
        if status != "SUCCEEDED" and plan is self._plan:  # A move that has been replaced ends as aborted.
            self._controller.failure = f"MoveIt ended a move as {status}; see its log"


def _parameters(node: StackNode, controller: Controller, arm: Arm) -> dict[str, object]:
    robot, names = node.profiles.robot, controller.names
    values = {"name": arm.name, "base": robot.base_frame, "tip": "tool_tip"}
    srdf = Template(share("config/harvester.srdf").read_text())
    return {
        "robot_description": arm.urdf,
        "robot_description_semantic": srdf.substitute({key: quoteattr(value)[1:-1] for key, value in values.items()}),
        "use_sim_time": node.get_parameter("use_sim_time").value,
        "planning_pipelines": {"pipeline_names": ["ompl"]},  # MoveIt does not start without one.
        "ompl": {"planning_plugins": ["ompl_interface/OMPLPlanner"]},
        "moveit_manage_controllers": False,
        "moveit_controller_manager": "moveit_simple_controller_manager/MoveItSimpleControllerManager",
        "moveit_simple_controller_manager": {"controller_names": names}
        | {
            name: {"type": "FollowJointTrajectory", "action_ns": ACTION, "joints": arm.joint_names[:]} for name in names
        },
        "trajectory_execution": {"execution_duration_monitoring": False},  # It would cancel under a speed slider.
    }
