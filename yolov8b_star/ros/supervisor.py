"""Runs the node graph as processes, on loopback and on a ROS domain of its own, and leaves none behind."""

import ctypes
import importlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from yolov8b_star.config import Config
from yolov8b_star.errors import HarvestError
from yolov8b_star.ros import graph
from yolov8b_star.signals import on_interrupt, restoring_handlers
from yolov8b_star.sim.gazebo import private_transport, require_gazebo

DOMAINS = range(60, 102)
OUTSIDE_DISCOVERY = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "CYCLONEDDS_URI", *graph.DDS_PROFILES)
GRACE = 8.0
PR_SET_PDEATHSIG = 1


def require_ros() -> None:
    """Refuse to go on without ROS 2 and Gazebo."""
    for name in ("rclpy", "vision_msgs", "control_msgs"):
        importlib.import_module(name)
    require_gazebo()


@contextmanager
def private_domain() -> Iterator[dict[str, str]]:
    """Variables for a ROS domain that is neither the user's nor another run's, and stays on this computer."""
    for domain in DOMAINS:
        if str(domain) == os.environ.get("ROS_DOMAIN_ID"):
            continue
        with socket.socket(socket.AF_UNIX) as claim:
            try:
                claim.bind(f"\0yolov8b_star_domain_{domain}")  # Linux frees this name when its holder dies.
            except OSError:
                continue
            yield {"ROS_DOMAIN_ID": str(domain), "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
            return
    raise HarvestError(f"{len(DOMAINS)} simulations are running already; end one")


def run_graph(config: Config, folder: Path, say: Callable[[str], None]) -> None:
    """Run a harvest in Gazebo to its end. If any node dies, stop the rest and raise."""
    with private_domain() as domain, tempfile.TemporaryDirectory(prefix="yolov8b_star_") as scratch:
        variables = {name: value for name, value in os.environ.items() if name not in OUTSIDE_DISCOVERY}
        variables |= {"ROS_LOG_DIR": str(folder / "log"), "RCUTILS_CONSOLE_OUTPUT_FORMAT": "[{name}] {message}"}
        variables |= domain | private_transport() | graph.node_variables(variables) | {"TMPDIR": scratch}
        say("To watch with ROS tools: " + " ".join(f"{name}={value}" for name, value in domain.items()))
        say("Starting Gazebo and the nodes. The first run also compiles the kernels, which takes about two minutes.")
        nodes = graph.simulation_graph(config, folder, bridge_describes_robot=True)
        with running(nodes, Path(scratch), variables) as processes:
            while not (ended := [name for name, process in processes.items() if process.poll() is not None]):
                time.sleep(0.05)
    for name in sorted(processes, key=lambda name: name not in ended):
        status = processes[name].returncode
        if status or (name in ended and name != graph.LAST_TO_WORK):
            cause = f"signal {-status}" if status < 0 else f"status {status}"
            raise HarvestError(f"{name} ended with {cause}, so the harvest was stopped; see the messages above")


@contextmanager
def running(
    nodes: list[graph.NodeSpec], scratch: Path, variables: dict[str, str]
) -> Iterator[dict[str, subprocess.Popen[bytes]]]:
    """The nodes' processes by name, all of which are ended afterwards."""
    processes = {}
    try:
        for node in nodes:
            processes[node.name] = _start(node, scratch, variables)
        yield processes
    finally:
        _stop(processes)


def node_command(node: graph.NodeSpec, scratch: Path) -> list[str]:
    """What runs a node, with its parameters in a file under `scratch`."""
    parameters = scratch / f"{node.name}.yaml"
    parameters.write_text(yaml.safe_dump({"/**": {"ros__parameters": node.parameters}}))
    return [sys.executable, "-P", "-m", "yolov8b_star.ros", node.name, "--ros-args", "--params-file", str(parameters)]


def _start(node: graph.NodeSpec, scratch: Path, variables: dict[str, str]) -> subprocess.Popen[bytes]:
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        node_command(node, scratch),
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        start_new_session=True,  # Ctrl-C reaches only the supervisor.
        preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM),  # And its sudden death reaches the nodes.
    )


def _stop(processes: dict[str, subprocess.Popen[bytes]]) -> None:
    with restoring_handlers():
        on_interrupt(signal.SIG_IGN)
        for process in processes.values():
            process.terminate()
        deadline = time.monotonic() + GRACE
        for process in processes.values():
            try:
                process.wait(max(0.0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
