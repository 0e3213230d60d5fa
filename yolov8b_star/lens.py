"""A camera's lens, from ROS's camera-info YAML or ViSP's XML."""

import xml.etree.ElementTree as ET
from pathlib import Path

import yaml
from pydantic import AliasChoices, AliasPath, BaseModel, Field

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import read_text, write_whole
from yolov8b_star.values import Array, Intrinsics
from yolov8b_star.yaml_files import DECIMAL_POINTS, MAX_YAML_BYTES, read_yaml, validate

DISTORTIONS = ("plumb_bob", "rational_polynomial", "")


class _Info(BaseModel, allow_inf_nan=False):
    """As camera_calibration saves it, or as `ros2 topic echo` prints a CameraInfo."""

    width: int = Field(validation_alias=AliasChoices("image_width", "width"))
    height: int = Field(validation_alias=AliasChoices("image_height", "height"))
    k: list[float] = Field(validation_alias=AliasChoices(AliasPath("camera_matrix", "data"), "k"))
    d: list[float] = Field([], validation_alias=AliasChoices(AliasPath("distortion_coefficients", "data"), "d"))
    distortion_model: str = ""


def lens_of(info: dict[str, object], source: object) -> Intrinsics:
    """From the fields of a CameraInfo."""
    given = validate(_Info, info, source)
    if len(given.k) > 9:
        raise HarvestError(f"{source}: its camera matrix has {len(given.k)} numbers, not 9; {DECIMAL_POINTS}")
    if len(given.k) != 9 or min(given.k[0], given.k[4]) <= 0:
        raise HarvestError(f"{source}: has no 3x3 camera matrix with focal lengths; calibrate the camera's lens")
    if any(given.d) and (given.distortion_model.lower() not in DISTORTIONS or any(given.d[8:])):
        raise HarvestError(f"{source}: distortion is not {' or '.join(DISTORTIONS[:2])}; use rectified images")
    fx, _, cx, _, fy, cy = given.k[:6]
    return Intrinsics(given.width, given.height, fx, fy, cx, cy, tuple([*given.d, *[0.0] * 8][:8]))


def load_lens(path: Path) -> Intrinsics:
    return lens_of(_from_visp(path) if path.suffix.lower() == ".xml" else read_yaml(path, "camera info"), path)


def save_lens(lens: Intrinsics, path: Path) -> None:
    info = {"format": 1, "width": lens.width, "height": lens.height, "distortion_model": "rational_polynomial"}
    numbers = {"k": lens.matrix.ravel().tolist(), "d": list(lens.distortion)}
    write_whole(path, yaml.safe_dump(info | numbers, sort_keys=False, default_flow_style=None))


def require_size(lens: Intrinsics, image: Array) -> None:
    if image.shape[:2] != (lens.height, lens.width):
        raise HarvestError(
            f"an image is {image.shape[1]}x{image.shape[0]}, but the camera info is for {lens.width}x{lens.height}; "
            "use the colour stream's own camera_info, at the resolution that the driver is set to "
            "(RealSense: rgb_camera.color_profile)"
        )


def _from_visp(path: Path) -> dict[str, object]:
    """The last model in the file, which is the one with distortion where there are two."""
    try:
        tags = {each.tag: each.text for each in ET.fromstring(read_text(path, "camera info", MAX_YAML_BYTES)).iter()}
        k = [tags["px"], 0, tags["u0"], 0, tags["py"], tags["v0"], 0, 0, 1]
        return {"width": tags["image_width"], "height": tags["image_height"], "k": k, "d": [tags.get("kud", 0)]}
    except (ET.ParseError, KeyError):
        raise HarvestError(f"{path}: not ViSP's camera parameters; give ROS's camera-info YAML") from None
