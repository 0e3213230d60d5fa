"""`robot_description` and /tf, for machines without robot_state_publisher."""

import xml.etree.ElementTree as ET

import numpy as np
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from yolov8b_star.arm import Arm, origin
from yolov8b_star.geometry import pose
from yolov8b_star.ros import messages
from yolov8b_star.ros.node import LATCHED, StackNode
from yolov8b_star.values import Array


class RobotDescriber:
    """Publishes the URDF and its fixed joints once, and its moving joints on request."""

    def __init__(self, node: StackNode, arm: Arm) -> None:
        joints = {
            joint.attrib["name"]: (
                joint.findall("parent")[0].attrib["link"],
                joint.findall("child")[0].attrib["link"],
                origin(joint),
            )
            for joint in ET.fromstring(arm.urdf).findall("joint")
        }
        self._moving = [joints.pop(name) for name in arm.joint_names]
        fixed = [messages.transform_message(0.0, *joint) for joint in joints.values()]
        node.create_publisher(String, node.driver(node.profiles.robot.description), LATCHED).publish(
            String(data=arm.urdf)
        )
        node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=fixed))
        self._frames = node.create_publisher(TFMessage, "/tf", 100)

    def publish(self, time: float, joints: Array) -> None:
        if self._frames.get_subscription_count():
            turns = [
                pose([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], 0)
                for cos, sin in zip(np.cos(joints), np.sin(joints), strict=True)
            ]
            moved = zip(self._moving, turns, strict=True)
            transforms = [
                messages.transform_message(time, parent, child, at @ turn) for (parent, child, at), turn in moved
            ]
            self._frames.publish(TFMessage(transforms=transforms))
