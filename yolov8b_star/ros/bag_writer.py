"""The node that records what perception was given, as an MCAP bag in the run's folder."""

import shutil
from functools import partial

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from yolov8b_star import topics
from yolov8b_star.files import BAG
from yolov8b_star.ros.node import Findings, StackNode

MIN_FREE_BYTES = 2_000_000_000
_NEVER = QosTime(0, 0)
_LATCHED = Qos(
    QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL,
    _NEVER, _NEVER, QosLiveliness.AUTOMATIC, _NEVER, False,
)  # fmt: skip


class BagWriterNode(StackNode):
    """A disk that is nearly full ends the recording, not the harvest."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        robot, camera = self.profiles.robot, self.profiles.camera
        self._types = get_typestore(Stores.ROS2_JAZZY)
        self._writer: Writer | None = Writer(self.run_folder / BAG, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()
        self._connections: dict[str, Connection] = {}
        given = (camera.colour, camera.depth, camera.info, robot.joint_states, robot.description)
        self._latched = {self.driver(robot.description), topics.HOLDING, topics.STATION}
        self._feeds = {
            topic: self.follow(None, topic, partial(self._write, topic), 500 if "joint" in topic else 10, raw=True)
            for topic in (*map(self.driver, given), topics.HOLDING, topics.STATION, topics.TRACKS)
        }
        self.chores.append(self._mind_the_disk)

    def findings(self) -> Findings:
        """Latched topics may rightly stay silent."""
        return {feed.name: feed.problem() for topic, feed in self._feeds.items() if topic not in self._latched}

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None

    def _write(self, topic: str, data: bytes) -> None:
        if not self._writer:
            return
        if topic not in self._connections:
            feed, qos = self._feeds[topic], [_LATCHED] if topic in self._latched else []
            kind = feed.subscription.msg_type
            name = f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"
            self._connections[topic] = self._writer.add_connection(
                feed.name, name, typestore=self._types, offered_qos_profiles=qos
            )
        self._writer.write(self._connections[topic], round(self.now() * 1e9), data)

    def _mind_the_disk(self) -> None:
        if self._writer and shutil.disk_usage(self.run_folder).free < MIN_FREE_BYTES:
            self.activity = "the recording has ended, since the disk has under 2 GB left; free some before the next run"
            self.get_logger().error(self.activity)
            self.close()
