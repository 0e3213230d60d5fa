"""Frames made fit for measuring: checked, and freed of their lens's distortion."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from yolov8b_star.errors import HarvestError
from yolov8b_star.lens import require_size
from yolov8b_star.values import Array, Detections, Frame, Intrinsics

HOW_TO_ALIGN = (
    "align depth to colour in the camera's driver (RealSense: align_depth.enable:=true, and the "
    "aligned_depth_to_color topic; Orbbec: depth_registration:=true; ZED: the left image with depth_registered)"
)


def require_aligned(frame: Frame) -> None:
    """Refuse a frame whose depth or lens is not of its colour image."""
    height, width = frame.rgb.shape[:2]
    if frame.depth.shape != (height, width):
        sizes = f"colour is {width}x{height} but depth is {'x'.join(map(str, frame.depth.shape[::-1]))}"
        raise HarvestError(f"{sizes}; {HOW_TO_ALIGN}")
    require_size(frame.intrinsics, frame.rgb)
    if frame.depth.dtype.kind != "f":
        raise HarvestError(f"depth is {frame.depth.dtype}; give floats, in metres")


def straightened(frame: Frame, detections: Detections) -> tuple[Frame, Detections]:
    """The frame and its boxes as a perfect pinhole camera would have seen them."""
    require_aligned(frame)
    camera = frame.intrinsics
    rgb, depth = np.require(frame.rgb, np.uint8, ["C", "W"]), np.require(frame.depth, np.float32, ["C", "W"])
    if not np.isfinite(depth.max()):
        depth = np.nan_to_num(depth, nan=0, posinf=0, neginf=0)
    if not any(camera.distortion):
        return replace(frame, rgb=rgb, depth=depth), detections
    matrix, sources = camera.matrix, _sources(camera)
    rgb, depth = (cv2.remap(image, sources, None, cv2.INTER_NEAREST) for image in (rgb, depth))
    boxes = detections.boxes_xyxy
    if len(boxes):
        corners = boxes.reshape(-1, 2, 1, 2) - 0.5
        middles = np.where(np.eye(2, dtype=bool), corners, corners.mean(axis=1, keepdims=True))  # Of the four sides.
        moved = cv2.undistortPoints(middles.reshape(-1, 1, 2), matrix, np.array(camera.distortion), P=matrix)
        boxes = (moved.reshape(-1, 2, 2, 2).diagonal(axis1=2, axis2=3).reshape(-1, 4) + 0.5).astype(float)
    return Frame(frame.stamp, rgb, depth, replace(camera, distortion=())), replace(detections, boxes_xyxy=boxes)


@lru_cache(maxsize=2)
def _sources(camera: Intrinsics) -> Array:
    """For each straight pixel, the nearest distorted one. Blending would invent depths at edges."""
    matrix, size = camera.matrix, (camera.width, camera.height)
    sources = cv2.initUndistortRectifyMap(matrix, np.array(camera.distortion), None, matrix, size, cv2.CV_32FC2)[0]
    return sources.round().clip(-1, max(size)).astype(np.int16)
