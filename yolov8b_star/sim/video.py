"""The camera's view as a video, with the reported fruit, the forecast and the planned path drawn on it."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from yolov8b_star.arm import Arm
from yolov8b_star.geometry import transform
from yolov8b_star.perception.drawing import BOX_COLOUR
from yolov8b_star.perception.videos import VideoWriter
from yolov8b_star.sim.camera import INTRINSICS, RATE
from yolov8b_star.values import Array, Forecast, Frame, Fruit

FORECAST_TIME = 0.5
FORECAST_COLOUR, PATH_COLOUR, WHITE = (255, 255, 0), (255, 0, 200), (255, 255, 255)


class Video:
    """Writes `harvest.mp4`, which is readable once closed."""

    def __init__(self, folder: Path, arm: Arm, min_ripeness: float) -> None:
        self._writer = VideoWriter(folder / "harvest.mp4", RATE)
        self._arm, self._min_ripeness = arm, min_ripeness

    def add(
        self,
        frame: Frame,
        base_from_camera: Array,
        fruits: Sequence[Fruit],
        forecast: Forecast | None,
        path: Array | None,
        picked: int,
    ) -> None:
        """`path` holds the joints along the latest planned move."""
        canvas, camera_from_base = frame.rgb.copy(), np.linalg.inv(base_from_camera)
        centres = transform(camera_from_base, np.reshape([fruit.centre for fruit in fruits], (-1, 3)))
        for fruit, pixel, depth in zip(fruits, INTRINSICS.project(centres), centres[:, 2], strict=True):
            if depth < 0.1:
                continue
            radius = round(fruit.diameter / 2 / depth * INTRINSICS.fx) + 2
            cv2.circle(
                canvas,
                pixel.round().astype(int),
                radius,
                BOX_COLOUR if fruit.ripeness >= self._min_ripeness else WHITE,
                1,
                cv2.LINE_AA,
            )
        if forecast is not None:
            for trail in transform(camera_from_base, forecast.mean[:, forecast.ahead <= FORECAST_TIME]):
                if trail[:, 2].min() > 0.1:
                    cv2.polylines(
                        canvas, [np.int32(16 * INTRINSICS.project(trail))], False, FORECAST_COLOUR, 1, cv2.LINE_AA, 4
                    )
        if path is not None:
            tips = transform(camera_from_base, self._arm.base_from_tip(path)[:, :3, 3])
            cv2.polylines(
                canvas,
                [INTRINSICS.project(tips[tips[:, 2] > 0.1]).astype(np.int32)],
                False,
                PATH_COLOUR,
                2,
                cv2.LINE_AA,
            )
        cv2.putText(
            canvas,
            f"{frame.stamp:5.1f} s   {picked} in the bin",
            (170, 468),
            cv2.FONT_HERSHEY_SIMPLEX,
            0.6,
            WHITE,
            1,
            cv2.LINE_AA,
        )
        self._writer.add(canvas)

    def close(self) -> None:
        self._writer.close()
