"""Hand-eye calibration files."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, field_validator
from scipy.spatial.transform import Rotation

from yolov8b_star.files import ANY_CASE, read_yaml, validate, write_whole
from yolov8b_star.geometry import pose
from yolov8b_star.values import Array

MAX_DISTANCE = 5.0


class Calibration(BaseModel):
    """The pose of a fixed camera's optical frame (x right, y down, z forward) in the arm's base frame."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format: Literal[1]
    mount: Annotated[Literal["eye-to-hand"], ANY_CASE]
    parent_frame: Literal["base_link"]
    camera_frame: str
    translation_m: tuple[float, float, float]
    quaternion_xyzw: tuple[float, float, float, float]

    @field_validator("translation_m")
    @classmethod
    def _in_metres(cls, translation: tuple[float, ...]) -> tuple[float, ...]:
        if np.linalg.norm(translation) > MAX_DISTANCE:
            raise ValueError(f"that is over {MAX_DISTANCE:g} m from the base; give metres, not millimetres")
        return translation

    @field_validator("quaternion_xyzw")
    @classmethod
    def _unit_length(cls, quaternion: tuple[float, ...]) -> tuple[float, ...]:
        if abs(np.linalg.norm(quaternion) - 1) > 0.01:
            raise ValueError("a rotation's quaternion has length 1; copy all four numbers from the calibration")
        return quaternion

    @classmethod
    def of(cls, base_from_camera: Array, camera_frame: str) -> "Calibration":
        """The calibration of a known pose."""
        return cls(
            format=1,
            mount="eye-to-hand",
            parent_frame="base_link",
            camera_frame=camera_frame,
            translation_m=base_from_camera[:3, 3].tolist(),
            quaternion_xyzw=Rotation.from_matrix(base_from_camera[:3, :3]).as_quat().tolist(),
        )

    @classmethod
    def load(cls, path: str | Path) -> "Calibration":
        """Read and check a file."""
        return validate(cls, read_yaml(Path(path), "calibration"), path)

    def save(self, path: Path) -> None:
        """Write the file that `load` reads."""
        write_whole(path, yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, default_flow_style=None))

    @property
    def base_from_camera(self) -> Array:
        return pose(Rotation.from_quat(self.quaternion_xyzw).as_matrix(), self.translation_m)
