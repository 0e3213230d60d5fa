"""The node graph as data, read by the launch file and by `harvest --sim gazebo`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yolov8b_star.calibration.file import Calibration
from yolov8b_star.config import Config
from yolov8b_star.errors import HarvestError
from yolov8b_star.files import share
from yolov8b_star.harvest.stack import open_run
from yolov8b_star.profiles import KINDS, Profiles, require_namespaces, shipped

STACK = ("detector", "localizer", "sway_predictor", "planner")
BRIDGE = "gazebo_bridge"
LAST_TO_WORK = "planner"
"""It ends when the harvest is done. Any other node that ends has failed."""
SIM_NAMESPACE = "sim"
"""Simulated drivers live here, so that the stack can never mistake a real arm for them."""

PARTS = {"all": STACK, "perception": STACK[:-1], "planner": STACK[-1:]}
BAG_WRITER = "bag_writer"
CHOICES = {"nodes": tuple(PARTS), "executor": ("direct", "moveit"), "use_sim_time": ("true", "false")}

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
"""Five processes share the cores already; thread pools inside them only wait on each other."""
DDS_PROFILES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def node_variables(inherited: Mapping[str, str]) -> dict[str, str]:
    """What to add to a node's environment. A Fast DDS profile of the user's is left in force."""
    has_own = any(name in inherited for name in DDS_PROFILES)
    return ONE_THREAD | ({} if has_own else {DDS_PROFILES[0]: str(share("config/fastdds.xml"))})


@dataclass(frozen=True)
class NodeSpec:
    """A process. `name` is its node, its module in this package and its executable in `nodes/`."""

    name: str
    parameters: dict[str, Any]


def simulation_graph(
    config: Config, folder: Path, bridge_describes_robot: bool, record: bool = False
) -> list[NodeSpec]:
    """The stack facing Gazebo. The `sim` settings describe the truth, so only the bridge gets them."""
    shared = {"use_sim_time": True, "drivers": SIM_NAMESPACE, "run_folder": str(folder)}
    if record:
        Profiles.load().save(folder)
    nodes = _stack(config, STACK, shared | {"autostart": True, "simulated": True}, record)
    bridge = config.parameters() | shared | {"use_sim_time": False, "describe_robot": bridge_describes_robot}
    return [*nodes, NodeSpec(BRIDGE, bridge)]


def hardware_graph(
    config: Config, out: Path | None, given: dict[str, str], record: bool
) -> tuple[Path, list[NodeSpec]]:
    """Check every input, then make the run's folder. `given` has the launch file's wiring, as text."""
    wiring = defaultdict(str, given)
    for kind in ("robot", "camera"):
        if not wiring[kind]:
            raise HarvestError(f"a real harvest needs {kind}:= with {', '.join(shipped(kind))} or a profile's file")
    for key, choices in CHOICES.items():
        if wiring[key].lower() not in ("", *choices):
            raise HarvestError(f"{key} is {wiring[key]}; use {' or '.join(choices)}")
    require_namespaces(wiring["namespace"], wiring["drivers"])
    profiles = Profiles.load(*(wiring[kind] for kind in KINDS))
    config, folder = open_run(config, Calibration.required(config.localizer.calibration), out)
    shared = {"drivers": wiring["drivers"], "run_folder": str(folder), "executor": wiring["executor"].lower()}
    parameters = shared | profiles.save(folder) | {"use_sim_time": wiring["use_sim_time"].lower() == "true"}
    return folder, _stack(config, PARTS[wiring["nodes"].lower() or "all"], parameters, record)


def _stack(config: Config, names: tuple[str, ...], wiring: dict[str, Any], record: bool) -> list[NodeSpec]:
    settings = {name: value for name, value in config.parameters().items() if not name.startswith("sim.")}
    return [NodeSpec(name, settings | wiring) for name in (*names, *[BAG_WRITER] * record)]
