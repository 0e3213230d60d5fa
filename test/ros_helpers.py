import threading
from contextlib import contextmanager

import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from std_srvs.srv import Trigger


@contextmanager
def listener(domain):
    context = rclpy.Context()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        context.init(domain_id=int(domain), initialize_logging=False)
        node = rclpy.create_node("listener", context=context)
    executor, done = SingleThreadedExecutor(context=context), threading.Event()
    executor.add_node(node)

    def spin():
        while not done.is_set():
            executor.spin_once(0.1)

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield node
    finally:
        done.set()
        thread.join()
        node.destroy_node()
        context.shutdown()


def diagnostics(node):
    """Each status's latest message, by name, kept up to date."""
    said = {}

    def hear(message):
        said.update({status.name: status.message for status in message.status})

    node.create_subscription(DiagnosticArray, "/diagnostics", hear, 20)
    return said


if __name__ == "__main__":  # An operator who calls `start` every second.
    rclpy.init()
    operator = rclpy.create_node("operator")
    start = operator.create_client(Trigger, "start")
    operator.create_timer(1.0, lambda: start.call_async(Trigger.Request()))
    rclpy.spin(operator)
