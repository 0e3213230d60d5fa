"""Perception's topics, as the pick cycle's `View`."""

from dataclasses import replace
from typing import Any

from sensor_msgs.msg import PointCloud2
from vision_msgs.msg import Detection3DArray

from yolov8b_star import topics
from yolov8b_star.harvest.moves import View
from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.perception.clouds import read_cloud
from yolov8b_star.ros import messages
from yolov8b_star.ros.node import Findings, StackNode
from yolov8b_star.values import Canopy

INPUTS = {
    topics.FRUITS: Detection3DArray,
    topics.CANOPY: PointCloud2,
    topics.FREE_SPACE: PointCloud2,
    topics.FORECAST: PointCloud2,
}
ADVICE = "launch the perception nodes in this namespace, and see their /diagnostics"


class ViewListener:
    """Call `take` in every step. Each forecast makes a new view."""

    def __init__(self, node: StackNode) -> None:
        self._feeds = {topic: node.follow(kind, topic, advice=ADVICE) for topic, kind in INPUTS.items()}
        self.forget(-1.0)

    def forget(self, until: float) -> None:
        """Nothing seen before this ROS time counts, since the platform has moved."""
        self._since, self._latest = until, dict[str, Any]()
        self._view: View | None = None
        self._heard_at: float | None = None

    def take(self) -> None:
        for topic, feed in self._feeds.items():
            if feed.take() and seconds(feed.latest.header.stamp) > self._since:
                self._latest[topic] = feed.latest

    def view(self, epoch: float) -> View | None:
        """With its times counted from `epoch`."""
        if len(latest := self._latest) == len(INPUTS):
            fruits = messages.read_fruits(latest[topics.FRUITS])
            forecast = messages.read_forecast(latest.pop(topics.FORECAST))
            self._view = View(
                tuple(replace(fruit, seen_at=fruit.seen_at - epoch) for fruit in fruits),
                Canopy(read_cloud(latest[topics.CANOPY])[0], read_cloud(latest[topics.FREE_SPACE])[0]),
                replace(forecast, stamp=forecast.stamp - epoch),
            )
            self._heard_at = None
        return self._view

    def silence(self, now: float) -> float:
        """How long there has been no new view."""
        self._heard_at = self._heard_at or now
        return now - self._heard_at

    def findings(self) -> Findings:
        return {"perception": next(filter(None, (feed.problem() for feed in self._feeds.values())), None)}
