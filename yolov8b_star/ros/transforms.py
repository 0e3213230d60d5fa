"""The tree of frames that /tf and /tf_static describe, at its latest."""

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from tf2_msgs.msg import TFMessage

from yolov8b_star.geometry import pose
from yolov8b_star.values import Array

STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class FrameTree:
    """Each frame's parent and pose."""

    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Array]] = {}

    def add(self, message: TFMessage) -> None:
        for each in message.transforms:
            shift, turn = each.transform.translation, each.transform.rotation
            rotation = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
            self._parents[each.child_frame_id] = (each.header.frame_id, pose(rotation, (shift.x, shift.y, shift.z)))

    def from_root(self, frame: str) -> tuple[list[str], Array]:
        """The frames from this one up to its root, and root_from_frame."""
        chain, root_from_frame = [frame], np.eye(4)
        while chain[-1] in self._parents and self._parents[chain[-1]][0] not in chain:
            parent, parent_from_child = self._parents[chain[-1]]
            chain.append(parent)
            root_from_frame = parent_from_child @ root_from_frame
        return chain, root_from_frame
