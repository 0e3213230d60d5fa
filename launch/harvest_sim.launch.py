"""Harvest in Gazebo, with rviz and Gazebo's window where they are installed and there is a screen."""

import os
import shutil
from functools import partial
from pathlib import Path

from ament_index_python.packages import get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, LaunchContext, LaunchDescription
from yolov8b_star.arm import robot_description
from yolov8b_star.config import OPTIONS, load_config
from yolov8b_star.errors import HarvestError
from yolov8b_star.files import share
from yolov8b_star.ros import graph
from yolov8b_star.sim.gazebo import private_transport, require_gazebo
from yolov8b_star.sim.trial import prepare_run


def generate_launch_description() -> LaunchDescription:
    switch = {"default_value": "true", "choices": ["true", "false"]}
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "sim", default_value="true", choices=["true"], description="Real arms are not supported yet"
            ),
            DeclareLaunchArgument("config", default_value="", description="Settings, as in config/harvest.yaml"),
            *(
                DeclareLaunchArgument(name, default_value="", description=f"Sets {key}")
                for name, key in OPTIONS.items()
            ),
            DeclareLaunchArgument(
                "out", default_value="", description="A new folder for the results; by default under runs/"
            ),
            DeclareLaunchArgument("rviz", **switch, description="Open rviz, if it is installed and there is a screen"),
            DeclareLaunchArgument("gui", **switch, description="Open Gazebo's window, likewise"),
            OpaqueFunction(function=_harvest),
        ]
    )


def _harvest(context: LaunchContext) -> list[Action]:
    given = {name: value or None for name, value in context.launch_configurations.items()}
    require_gazebo()
    config = load_config(given["config"] and Path(given["config"]), {key: given[name] for name, key in OPTIONS.items()})
    config, folder = prepare_run(config, given["out"] and Path(given["out"]))
    installed, transport = get_packages_with_prefixes(), private_transport()
    has_publisher = "robot_state_publisher" in installed
    actions = [LogInfo(msg=f"Writing to {folder}")]
    for node in graph.simulation_graph(config, folder, bridge_describes_robot=not has_publisher):
        actions.append(
            _required("yolov8b_star", node.name, node.parameters, additional_env=transport | graph.ONE_THREAD)
        )
    if has_publisher:
        parameters = {"robot_description": robot_description(), "use_sim_time": True}
        actions.append(
            _required("robot_state_publisher", "robot_state_publisher", parameters, namespace=graph.SIM_NAMESPACE)
        )
    has_screen = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if has_screen and given["rviz"] == "true" and "rviz2" in installed:
        arguments = ["-d", str(share("config/harvest.rviz"))]
        actions.append(
            Node(package="rviz2", executable="rviz2", arguments=arguments, parameters=[{"use_sim_time": True}])
        )
    if has_screen and given["gui"] == "true" and shutil.which("gz"):
        # `gz` passes no signal on to its window, which can hang once the server has gone. So end their whole group.
        window = ["sh", "-c", 'setsid gz sim -g & trap "kill -KILL -$!" INT TERM; wait; exit 0']
        actions.append(ExecuteProcess(cmd=window, name="gazebo_window", additional_env=transport))
    return actions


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
