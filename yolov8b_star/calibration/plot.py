"""A chart of each sample's held-out error, drawn with OpenCV, which the robot has anyway."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from yolov8b_star.calibration.hand_eye import HandEye

ROW, TOP, LEFT, BARS, WIDTH = 24, 60, 230, 400, 800
INK, USED, OUTLIER = (40, 40, 40), (180, 120, 30), (40, 40, 210)


def plot_errors(result: HandEye, names: Sequence[str]) -> bytes:
    """A PNG file with a bar for each sample."""
    canvas = np.full((TOP + ROW * len(names) + 10, WIDTH, 3), 255, np.uint8)
    write = partial(
        cv2.putText, canvas, fontFace=cv2.FONT_HERSHEY_SIMPLEX, fontScale=0.5, color=INK, lineType=cv2.LINE_AA
    )
    write(
        f"Held-out error of the board's position: {result.held_out_error * 1000:.1f} mm RMS", (10, 28), fontScale=0.65
    )
    longest = max(1e-6, min(result.errors.max(), 3 * result.errors[result.kept].max()))
    for number, (name, error, kept) in enumerate(zip(names, result.errors, result.kept, strict=True)):
        line, end = TOP + ROW * number + 12, LEFT + round(BARS * min(1, error / longest))
        write(name[-24:], (10, line))
        cv2.rectangle(canvas, (LEFT, line - 13), (end, line + 3), USED if kept else OUTLIER, cv2.FILLED)
        write(f"{error * 1000:.1f} mm{'' if kept else ', set aside'}", (end + 8, line))
    return cv2.imencode(".png", canvas)[1].tobytes()
