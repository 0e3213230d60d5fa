"""Harvest in Gazebo or, with sim:=false, on a real arm. Windows open where they are installed and there is a screen."""

import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, LaunchContext, LaunchDescription
from yolov8b_star import topics
from yolov8b_star.arm import robot_description
from yolov8b_star.config import OPTIONS, load_config
from yolov8b_star.errors import HarvestError
from yolov8b_star.files import share
from yolov8b_star.profiles import KINDS, Profiles, shipped
from yolov8b_star.ros import graph
from yolov8b_star.sim.gazebo import private_transport, require_gazebo
from yolov8b_star.sim.trial import prepare_run

SWITCH = ["true", "false"]
SETTINGS = OPTIONS | {"speed": "hardware.speed", "dry_run": "hardware.dry_run"}
WIRING = {kind: f"{', '.join(shipped(kind))}, or a profile's file" for kind in KINDS} | {
    "namespace": "The stack's namespace",
    "drivers": "The drivers' namespace, if it is another",
    "executor": "moveit, to execute through moveit_py",
    "nodes": "perception or planner, to run only that part here",
    "use_sim_time": "true, if the drivers publish /clock",
}
ONLY_REAL = [*WIRING, "speed", "dry_run"]
ONLY_SIMULATED = [name for name, key in OPTIONS.items() if key.startswith("sim.")]


def generate_launch_description() -> LaunchDescription:
    texts = {"config": "Settings, as in config/harvest.yaml", "out": "A new folder for the results; or under runs/"}
    texts |= {name: f"Sets {key}" for name, key in SETTINGS.items()} | WIRING
    switches = [
        ("sim", "true", "false for a real arm, which needs robot, camera and calibration"),
        ("record", "false", "Record an MCAP bag for `replay`"),
        ("rviz", "true", "Open rviz, if it is installed and there is a screen"),
        ("gui", "true", "Open Gazebo's window, likewise"),
    ]
    return LaunchDescription(
        [
            *(DeclareLaunchArgument(n, default_value=d, choices=SWITCH, description=text) for n, d, text in switches),
            *(DeclareLaunchArgument(name, default_value="", description=text) for name, text in texts.items()),
            OpaqueFunction(function=_harvest),
        ]
    )


def _harvest(context: LaunchContext) -> list[Action]:
    given = {name: value or None for name, value in context.launch_configurations.items()}
    is_simulated, record, out = given["sim"] == "true", given["record"] == "true", given["out"] and Path(given["out"])
    if is_simulated and given["use_sim_time"] == "true":
        given["use_sim_time"] = None
    if misplaced := [name for name in (ONLY_REAL if is_simulated else ONLY_SIMULATED) if given[name]]:
        raise HarvestError(f"{misplaced[0]} has no meaning with sim:={given['sim']}; leave it out, or change sim")
    config = load_config(given["config"] and Path(given["config"]), {key: given[n] for n, key in SETTINGS.items()})
    installed, has_screen = get_packages_with_prefixes(), os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if is_simulated:
        require_gazebo()
        config, folder = prepare_run(config, out)
        has_publisher, transport = "robot_state_publisher" in installed, private_transport()
        nodes = graph.simulation_graph(config, folder, not has_publisher, record)
        actions = _around_gazebo(transport, has_publisher, bool(has_screen) and given["gui"] == "true")
    else:
        folder, nodes = graph.hardware_graph(config, out, {name: given[name] or "" for name in WIRING}, record)
        transport, actions = {}, [LogInfo(msg="Nothing moves until you call the planner's `start` service")]
    options = {"namespace": given["namespace"], "additional_env": transport | graph.node_variables(os.environ)}
    actions += [_required("yolov8b_star", node.name, node.parameters, **options) for node in nodes]
    if has_screen and given["rviz"] == "true" and "rviz2" in installed:
        actions.append(_rviz(nodes[0].parameters, given["namespace"]))
    return [LogInfo(msg=f"Writing to {folder}"), *actions]


def _around_gazebo(transport: dict[str, str], has_publisher: bool, has_window: bool) -> list[Action]:
    actions = []
    if has_publisher:
        parameters = {"robot_description": robot_description(), "use_sim_time": True}
        actions.append(
            _required("robot_state_publisher", "robot_state_publisher", parameters, namespace=graph.SIM_NAMESPACE)
        )
    if has_window and shutil.which("gz"):
        # `gz` passes no signal on to its window, which can hang once the server has gone. So end their whole group.
        window = ["sh", "-c", 'setsid gz sim -g & trap "kill -KILL -$!" INT TERM; wait; exit 0']
        actions.append(ExecuteProcess(cmd=window, name="gazebo_window", additional_env=transport))
    return actions


def _rviz(wiring: dict[str, Any], namespace: str | None) -> Node:
    """The config names the simulation's topics, so they are remapped to this stack's."""
    robot = Profiles.load(wiring.get("robot", "")).robot
    shown = (topics.DRAWING, topics.MARKERS, topics.CANOPY, topics.TRACKS, topics.FORECAST, topics.GOAL)
    description = ("/sim/robot_description", os.path.join(wiring["drivers"], robot.description))
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=namespace,
        arguments=["-d", str(share("config/harvest.rviz")), "-f", robot.base_frame],
        parameters=[{"use_sim_time": wiring["use_sim_time"]}],
        remappings=[description, *((f"/{topic}", topic) for topic in shown)],
    )


def _required(package: str, name: str, parameters: dict[str, object], **options: object) -> Node:
    """A node whose end ends the launch. Its parameters keep their types, so that text is never parsed as YAML."""
    typed = {key: ParameterValue(value, value_type=type(value)) for key, value in parameters.items()}
    return Node(
        package=package,
        executable=name,
        parameters=[typed],
        output="screen",
        on_exit=partial(_on_exit, name),
        **options,
    )


def _on_exit(name: str, event: ProcessExited, context: LaunchContext) -> list[Action]:
    if context.is_shutdown:
        return []
    if name == graph.LAST_TO_WORK and event.returncode == 0:
        return [Shutdown(reason="the harvest is done")]
    # Only an exception gives `ros2 launch` a non-zero status.
    raise HarvestError(f"{name} ended with status {event.returncode}, so the harvest was stopped")
