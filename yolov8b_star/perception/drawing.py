"""Detections drawn on their image."""

import cv2

from yolov8b_star.values import Array, Detections

BOX_COLOUR = (0, 235, 255)


def draw_detections(rgb: Array, detections: Detections) -> Array:
    """A copy of the image with a box round each fruit, and its class and score where there is room."""
    canvas = rgb.copy()
    weight = max(1, round(max(rgb.shape) / 640))
    boxes = detections.boxes_xyxy.round().astype(int)
    for (left, top, right, bottom), score, label in zip(boxes, detections.scores, detections.labels, strict=True):
        cv2.rectangle(canvas, (left, top), (right, bottom), BOX_COLOUR, weight)
        if right - left > 30 * weight:
            text, corner = f"{label} {score:.2f}".removeprefix("fruit "), (left + 2 * weight, top + 11 * weight)
            cv2.putText(canvas, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4 * weight, BOX_COLOUR, weight)
    return canvas
