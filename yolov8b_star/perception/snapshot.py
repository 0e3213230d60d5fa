"""3D fruit from a single frame, with no robot and no tracking."""

import numpy as np

from yolov8b_star.config import CropConfig
from yolov8b_star.geometry import unit
from yolov8b_star.perception import colours, surfaces
from yolov8b_star.perception.centres import MIN_BELIEF, Sighter, are_sound, as_fruits, beliefs
from yolov8b_star.perception.frames import straightened
from yolov8b_star.values import CameraMount, Detections, Frame, Fruit


def locate_fruit(
    frame: Frame, detections: Detections, mount: CameraMount | None = None, crop: CropConfig | None = None
) -> list[Fruit | None]:
    """For each box its fruit, or None where there is too little to go on.

    Centres are in the frame of the mount's link, or without a mount in the optical frame.
    """
    (frame, detections), crop = straightened(frame, detections), crop or CropConfig()
    kinds = surfaces.classify(frame.rgb, frame.depth, colours.palette(crop))
    sighter = Sighter(frame, kinds, mount.link_from_camera if mount else np.eye(4), mount.error if mount else 0.0)
    found = sighter.in_boxes(detections, crop)
    rays = unit(found["centre"] - sighter.base_from_camera[:3, 3])
    covariances = found["covariance"] + found["noise_variance"][:, None, None] * rays[:, :, None] * rays[:, None]
    covariances += sighter.calibration_covariances(found["centre"])
    fruits = as_fruits(range(len(found)), found, covariances, np.full(len(found), frame.stamp))
    are_placed = are_sound(found) & (beliefs(found) > MIN_BELIEF)
    return [fruit if is_placed else None for fruit, is_placed in zip(fruits, are_placed, strict=True)]
