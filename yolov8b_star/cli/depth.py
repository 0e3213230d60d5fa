"""The part of `detect` that gives 3D fruit."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from yolov8b_star import images
from yolov8b_star.config import Config
from yolov8b_star.errors import HarvestError
from yolov8b_star.files import find_files
from yolov8b_star.values import Detections, Frame

KEYS = ("position_m", "covariance_m2", "diameter_m", "visible", "ripeness")


def find_depth_images(files: Sequence[Path], depth: Path) -> dict[Path, Path]:
    """Each colour image's depth image: the one given, or the one of the same name in a folder."""
    found = find_files(depth, images.DEPTH_SUFFIXES, "depth images")
    given = {path.resolve() for path in found}
    colours = [file for file in files if file.resolve() not in given]
    if not colours or any(file.suffix.lower() not in images.SUFFIXES for file in colours):
        raise HarvestError("--depth is for colour images, which must lie apart from it; a bag brings its own depth")
    if depth.is_file():
        if len(colours) > 1:
            raise HarvestError(f"{depth} is one depth image for {len(colours)} colour images; give --depth a folder")
        return {colours[0]: depth}
    by_stem = {path.stem: path for path in found}
    if len(by_stem) < len(found) or len({file.stem for file in colours}) < len(colours):
        raise HarvestError("two depth or colour images share a name, so they cannot be paired; give one folder of each")
    return {file: by_stem.get(file.stem, depth / f"{file.stem}.png") for file in colours}


class Placer:
    """Gives each box the keys of its 3D fruit, or None under each."""

    def __init__(self, config: Config) -> None:
        self._crop, self._calibration = config.crop, None
        if config.localizer.calibration:
            from yolov8b_star.calibration.file import Calibration

            self._calibration = Calibration.load(config.localizer.calibration)
        self.frame = self._calibration.parent_frame if self._calibration else "the optical frame"

    def require_camera(self, camera_frame: str) -> None:
        """Refuse images from another camera than the calibrated one."""
        if self._calibration:
            self._calibration.require_camera(camera_frame)

    def __call__(self, frame: Frame, detections: Detections) -> list[dict[str, Any]]:
        from yolov8b_star.perception.snapshot import locate_fruit  # Numba and SciPy would slow a plain photo's start.

        places, mount = [], self._calibration.camera_mount if self._calibration else None
        for fruit in locate_fruit(frame, detections, mount, self._crop):
            values: list[Any] = [None] * len(KEYS)
            if fruit:
                values = [fruit.centre.round(4).tolist(), fruit.covariance.round(9).tolist(), round(fruit.diameter, 4)]
                values += [round(fruit.visible, 2), round(fruit.ripeness, 2)]
            places.append(dict(zip(KEYS, values, strict=True)))
        return places
