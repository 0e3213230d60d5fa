"""Detections as messages, and back. The detector's node needs no others, and so loads no SciPy."""

import numpy as np
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from yolov8b_star.values import Detections


def hypothesis(name: str, score: float) -> ObjectHypothesisWithPose:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = name, float(score)
    return result


def detections_message(source: Header, found: Detections) -> Detection2DArray:
    message = Detection2DArray(header=source)
    for (left, top, right, bottom), score, label in zip(
        found.boxes_xyxy.tolist(), found.scores, found.labels, strict=True
    ):
        detection = Detection2D(header=source, results=[hypothesis(label, score)])
        box = detection.bbox
        box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
        box.size_x, box.size_y = right - left, bottom - top
        message.detections.append(detection)
    return message


def read_detections(message: Detection2DArray) -> Detections:
    boxes = [detection.bbox for detection in message.detections]
    middles = np.reshape([(box.center.position.x, box.center.position.y) for box in boxes], (-1, 2))
    halves = np.reshape([(box.size_x, box.size_y) for box in boxes], (-1, 2)) / 2
    best = [detection.results[0].hypothesis for detection in message.detections]
    corners = np.hstack([middles - halves, middles + halves])
    return Detections(corners, np.array([guess.score for guess in best]), tuple(guess.class_id for guess in best))
