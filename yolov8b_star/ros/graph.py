"""The node graph as data, read by the launch file and by `harvest --sim gazebo`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yolov8b_star.config import Config

STACK = ("detector", "localizer", "sway_predictor", "planner")
BRIDGE = "gazebo_bridge"
LAST_TO_WORK = "planner"
"""It ends when the harvest is done. Any other node that ends has failed."""
SIM_NAMESPACE = "sim"
"""Simulated drivers live here, so that the stack can never mistake a real arm for them."""

# Under the drivers' namespace.
COLOUR, CAMERA_INFO = "camera/color/image_raw", "camera/color/camera_info"
DEPTH = "camera/aligned_depth_to_color/image_raw"
JOINT_STATES, DESCRIPTION = "joint_states", "robot_description"
TRAJECTORY_ACTION = "joint_trajectory_controller/follow_joint_trajectory"
SUCTION, HOLDING = "gripper/suction", "gripper/holding"

# The stack's own.
DETECTIONS, DRAWING, FRUITS = "fruits/detections", "fruits/image", "fruits/poses"
CANOPY, FREE_SPACE, TRACKS, FORECAST = "canopy/points", "canopy/free", "canopy/tracks", "canopy/forecast"
PLAN, MARKERS, GOAL = "plan/trajectory", "plan/markers", "goal_pose"
STATION, DRIVING = "station", -1
"""The number of the platform's stop, from 0, or DRIVING while it may move."""

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
"""Five processes share the cores already; thread pools inside them only wait on each other."""


@dataclass(frozen=True)
class NodeSpec:
    """A process. `name` is its node, its module in this package and its executable in `nodes/`."""

    name: str
    parameters: dict[str, Any]


def simulation_graph(config: Config, folder: Path, bridge_describes_robot: bool) -> list[NodeSpec]:
    """The stack facing Gazebo. The `sim` settings describe the truth, so only the bridge gets them."""
    settings = config.parameters()
    shared = {"use_sim_time": True, "drivers": SIM_NAMESPACE, "run_folder": str(folder)}
    stack = {name: value for name, value in settings.items() if not name.startswith("sim.")} | shared
    nodes = [NodeSpec(name, stack | {"autostart": True} if name == "planner" else stack) for name in STACK]
    return [
        *nodes,
        NodeSpec(BRIDGE, settings | shared | {"use_sim_time": False, "describe_robot": bridge_describes_robot}),
    ]
