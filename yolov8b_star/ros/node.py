"""What every node shares: parameters, subscriptions that match their publishers, diagnostics and a clean exit."""

import importlib
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from yolov8b_star.config import Config
from yolov8b_star.errors import INTERRUPTED, exit_on_error
from yolov8b_star.signals import on_interrupt

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
PATIENCE = 30.0
"""Seconds after which a topic without a publisher is reported."""


class StackNode(Node):
    """A node with `config`, the `drivers` namespace and a `run_folder`."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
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
        self.run_folder = Path(self.setting("run_folder", "."))
        self.ending = False
        self.activity: str | None = "running"
        """What diagnostics say; None until the node is ready for data."""
        self.spinner = SingleThreadedExecutor()
        self.spinner.add_node(self)
        self._waiting: dict[str, tuple[type, Callable[[Any], None], int]] = {}
        self._durations: deque[float] = deque(maxlen=100)
        self._began, self._has_warned = time.monotonic(), False
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(0.5, self._housekeep, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def setting(self, name: str, default: Any) -> Any:
        """Declare and read a parameter that belongs to the wiring, not to the config."""
        return self.declare_parameter(name, default, ParameterDescriptor(read_only=True)).value

    def driver(self, name: str) -> str:
        """The full name of one of the drivers' topics, services or actions."""
        return f"{self._drivers.rstrip('/')}/{name}" if self._drivers else name

    def now(self) -> float:
        return self.get_clock().now().nanoseconds * 1e-9

    def follow(self, kind: type, topic: str, callback: Callable[[Any], None], depth: int = 1) -> None:
        """Subscribe once there is a publisher, as reliably as it allows. Best effort alone would lose most images."""
        self._waiting[topic] = (kind, callback, depth)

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
        for topic, (kind, callback, depth) in list(self._waiting.items()):
            if offers := [
                info.qos_profile.reliability
                for info in self.get_publishers_info_by_topic(self.resolve_topic_name(topic))
            ]:
                reliability = (
                    ReliabilityPolicy.BEST_EFFORT
                    if ReliabilityPolicy.BEST_EFFORT in offers
                    else ReliabilityPolicy.RELIABLE
                )
                self.create_subscription(kind, topic, callback, QoSProfile(depth=depth, reliability=reliability))
                del self._waiting[topic]
        status = DiagnosticStatus(name=self.get_name(), hardware_id="yolov8b_star", message=self.activity or "starting")
        if self._waiting or self.activity is None:
            status.level = DiagnosticStatus.WARN
        if self._waiting:
            status.message = (
                f"nothing publishes {', '.join(self._waiting)}; start its driver, or check the topic's name"
            )
            if not self._has_warned and time.monotonic() - self._began > PATIENCE:
                self._has_warned = self.get_logger().warning(status.message)
        if self._durations:
            timings = zip(("median_ms", "p95_ms"), np.percentile(self._durations, (50, 95)) * 1000, strict=True)
            status.values = [KeyValue(key=key, value=f"{value:.1f}") for key, value in timings]
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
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
