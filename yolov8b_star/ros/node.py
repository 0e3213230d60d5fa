"""What every node shares: parameters, subscriptions that match their publishers, diagnostics and a clean exit."""

import importlib
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock as ClockMessage
from std_srvs.srv import Trigger

from yolov8b_star.config import Config
from yolov8b_star.errors import INTERRUPTED, exit_on_error
from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.profiles import KINDS, Profiles
from yolov8b_star.ros.feeds import Feed, Service
from yolov8b_star.signals import on_interrupt

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
STEADY = Clock(clock_type=ClockType.STEADY_TIME)
PATIENCE = 30.0
"""Seconds after which a check that fails is logged."""

Findings: TypeAlias = dict[str, str | None]
"""Each check's name, and what to change if it fails."""


class StackNode(Node):
    """A node with `config`, the drivers' `profiles` and namespace, and a `run_folder`."""

    def __init__(self, name: str, namespace: str = "", parameters: dict[str, Any] | None = None) -> None:
        overrides = [Parameter(key, value=value) for key, value in (parameters or {}).items()]
        super().__init__(name, namespace=namespace, parameter_overrides=overrides)
        given = {
            key: value.value
            for key, value in self._parameter_overrides.items()
            if key.split(".")[0] in Config.model_fields
        }
        self.config = Config().changed(given, f"{name}'s parameters")
        for key, value in self.config.parameters().items():
            group, field = key.split(".")
            text = type(getattr(self.config, group)).model_fields[field].description
            self.declare_parameter(
                key, value, ParameterDescriptor(description=text, read_only=True), ignore_override=True
            )
        self._drivers = self.setting("drivers", "")
        self.profiles = Profiles.load(*(self.setting(kind, "") for kind in KINDS))
        self.run_folder = Path(self.setting("run_folder", "."))
        self.ending = False
        self.activity: str | None = "running"
        """What diagnostics say; None until the node is ready for data."""
        self.chores: list[Callable[[], None]] = []
        """Done twice a second."""
        self.spinner = SingleThreadedExecutor()
        self.spinner.add_node(self)
        self._feeds_made: list[Feed] = []
        self._ticks = (
            self.follow(ClockMessage, "/clock", lossy=True) if self.get_parameter("use_sim_time").value else None
        )
        self._durations: deque[float] = deque(maxlen=100)
        self._began, self._logged = time.monotonic(), set[str]()
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(0.5, self._housekeep, clock=STEADY)

    def setting(self, name: str, default: Any) -> Any:
        """Declare and read a parameter that belongs to the wiring, not to the config."""
        return self.declare_parameter(name, default, ParameterDescriptor(read_only=True)).value

    def driver(self, name: str) -> str:
        """The full name of one of the drivers' topics, services or actions."""
        return f"{self._drivers.rstrip('/')}/{name}" if self._drivers and not name.startswith("/") else name

    def now(self) -> float:
        """ROS time. The node's own simulated clock stands still during a slow callback, so this reads `/clock` anew."""
        if not self._ticks:
            return self.get_clock().now().nanoseconds * 1e-9
        self._ticks.take()
        return seconds(self._ticks.latest.clock) if self._ticks.latest else 0.0

    def follow(self, kind: type | None, topic: str, *options: Any, **named: Any) -> Feed:
        """A `Feed` that is kept connected."""
        self._feeds_made.append(feed := Feed(self, kind, topic, *options, **named))
        self.chores.append(feed.connect)
        return feed

    def use(self, name: str, advice: str) -> Service:
        """A `Service` that is kept connected."""
        self.chores.append((service := Service(self, name, advice)).connect)
        return service

    def serve(self, name: str, answer: Callable[[], tuple[bool, str]]) -> None:
        """Offer a Trigger."""

        def respond(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            response.success, response.message = answer()
            return response

        self.create_service(Trigger, name, respond)

    def findings(self) -> Findings:
        """What /diagnostics lists. By default, whether each topic has been heard."""
        return {feed.name: feed.problem() for feed in self._feeds_made}

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Count the enclosed work toward the timings on /diagnostics."""
        began = time.perf_counter()
        yield
        self._durations.append(time.perf_counter() - began)

    def run(self) -> None:
        """Work until `ending` is set."""
        while not self.ending:
            self.spinner.spin_once(timeout_sec=0.1)

    def close(self) -> None:
        """Finish what must not be left half done."""

    def _housekeep(self) -> None:
        for chore in self.chores:
            chore()
        now, name, findings = self.now(), self.get_fully_qualified_name().lstrip("/"), self.findings()
        status = DiagnosticStatus(name=name, hardware_id="yolov8b_star", message=self.activity or "starting")
        if absent := [feed.name for feed in self._feeds_made if not feed.subscription]:
            status.message = f"nothing publishes {', '.join(absent)}"
        if absent or self.activity is None:
            status.level = DiagnosticStatus.WARN
        if self._durations:
            timings = zip(("median_ms", "p95_ms"), np.percentile(self._durations, (50, 95)) * 1000, strict=True)
            status.values = [KeyValue(key=key, value=f"{value:.1f}") for key, value in timings]
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        for check, problem in findings.items():
            level = DiagnosticStatus.ERROR if problem else DiagnosticStatus.OK
            message.status.append(
                DiagnosticStatus(
                    level=level, name=f"{name}: {check}", hardware_id="yolov8b_star", message=problem or ""
                )
            )
            is_overdue = time.monotonic() - self._began > PATIENCE and (now or absent)
            if problem and is_overdue and check not in self._logged:
                self._logged.add(check)
                self.get_logger().warning(problem)
        self._diagnostics.publish(message)


def run_node(name: str) -> None:
    """Run the node in this package's module `name` until it ends or is told to."""
    with exit_on_error():
        on_interrupt(signal.SIG_DFL)  # Nothing is open yet, so there is nothing to finish.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        kind = getattr(importlib.import_module(f"yolov8b_star.ros.{name}"), name.title().replace("_", "") + "Node")
        node = kind(name)

        def end(*_: object) -> None:
            if node.activity is None:  # Still compiling, which would outlast anyone's patience.
                os._exit(INTERRUPTED)
            node.ending = True

        on_interrupt(end)
        try:
            node.run()
        finally:
            node.close()
            node.destroy_node()
            rclpy.shutdown()
