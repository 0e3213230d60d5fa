"""The sway predictor's node."""

from sensor_msgs.msg import PointCloud2

from yolov8b_star import topics
from yolov8b_star.harvest.stack import make_predictor
from yolov8b_star.perception.clouds import read_tracks
from yolov8b_star.ros import messages
from yolov8b_star.ros.node import StackNode


class SwayPredictorNode(StackNode):
    """Tracks in, forecasts out."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._predictor = make_predictor(self.config)
        self._predictor.warm_up()
        self._forecasts = self.create_publisher(PointCloud2, topics.FORECAST, 1)
        self.follow(PointCloud2, topics.TRACKS, self._on_tracks, 2, "launch the localizer, and see its /diagnostics")

    def _on_tracks(self, message: PointCloud2) -> None:
        with self.timed():
            forecast = self._predictor(read_tracks(message))
            self._forecasts.publish(messages.forecast_message(forecast, message.header.frame_id))
