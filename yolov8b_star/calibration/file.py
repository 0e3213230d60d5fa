"""Hand-eye calibration files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, field_validator
from scipy.spatial.transform import Rotation

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import write_whole
from yolov8b_star.geometry import pose
from yolov8b_star.values import BASE_FRAME, Array, CameraMount, Mount
from yolov8b_star.yaml_files import ANY_CASE, read_yaml, validate

if TYPE_CHECKING:
    from yolov8b_star.arm import Arm

MAX_DISTANCE = 5.0


class Calibration(BaseModel):
    """The pose of a camera's optical frame (x right, y down, z forward) in the arm's base or flange frame."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format: Literal[1]
    mount: Annotated[Mount, ANY_CASE]
    parent_frame: str
    camera_frame: str
    translation_m: tuple[float, float, float]
    quaternion_xyzw: tuple[float, float, float, float]
    held_out_error_mm: float | None = None

    @field_validator("translation_m")
    @classmethod
    def _in_metres(cls, translation: tuple[float, ...]) -> tuple[float, ...]:
        if np.linalg.norm(translation) > MAX_DISTANCE:
            raise ValueError(f"that is over {MAX_DISTANCE:g} m from the arm; give metres, not millimetres")
        return translation

    @field_validator("quaternion_xyzw")
    @classmethod
    def _unit_length(cls, quaternion: tuple[float, ...]) -> tuple[float, ...]:
        if abs(np.linalg.norm(quaternion) - 1) > 0.01:
            raise ValueError("a rotation's quaternion has length 1; copy all four numbers from the calibration")
        return quaternion

    @classmethod
    def of(
        cls,
        parent_from_camera: Array,
        camera_frame: str,
        mount: Mount = "eye-to-hand",
        parent_frame: str = BASE_FRAME,
        held_out_error_mm: float | None = None,
    ) -> "Calibration":
        """The calibration of a known pose."""
        content = {
            "format": 1,
            "mount": mount,
            "parent_frame": parent_frame,
            "camera_frame": camera_frame,
            "translation_m": parent_from_camera[:3, 3].tolist(),
            "quaternion_xyzw": Rotation.from_matrix(parent_from_camera[:3, :3]).as_quat().tolist(),
            "held_out_error_mm": held_out_error_mm,
        }
        return validate(cls, content, "the calibration")

    @classmethod
    def load(cls, path: str | Path) -> "Calibration":
        """Read and check a file of this project's, or of easy_handeye2's."""
        content = read_yaml(Path(path), "calibration")
        return validate(
            cls, validate(_EasyHandEye, content, path).as_own() if "transform" in content else content, path
        )

    @classmethod
    def required(cls, path: str) -> "Calibration":
        """The same, of a setting that may be empty."""
        if not path:
            raise HarvestError("nothing moves without a calibration; run `calibrate`, and give its file as calibration")
        return cls.load(path)

    def save(self, path: Path) -> None:
        """Write the file that `load` reads."""
        content = self.model_dump(mode="json", exclude_none=True)
        write_whole(path, yaml.safe_dump(content, sort_keys=False, default_flow_style=None))

    @property
    def parent_from_camera(self) -> Array:
        return pose(Rotation.from_quat(self.quaternion_xyzw).as_matrix(), self.translation_m)

    @property
    def camera_mount(self) -> CameraMount:
        """What the `Localizer` takes, for an arm whose base is `base_link`."""
        return self._mount_if(self.parent_frame == BASE_FRAME)  # UR's `base` is turned by 180 degrees.

    def mount_on(self, arm: "Arm") -> CameraMount:
        """The same for any arm, whose URDF says where the parent frame is."""
        if self.parent_frame not in arm.links:
            raise HarvestError(f"the calibration is in {self.parent_frame}, which the URDF lacks; calibrate again")
        return self._mount_if(arm.links[self.parent_frame][0] == 0)

    def _mount_if(self, is_on_base: bool) -> CameraMount:
        if (self.mount == "eye-to-hand") != is_on_base:
            wanted = BASE_FRAME if self.mount == "eye-to-hand" else "the flange's frame"
            raise HarvestError(f"the {self.mount} calibration is in {self.parent_frame}; calibrate again in {wanted}")
        error = max(CameraMount.error, (self.held_out_error_mm or 0) / 1000)
        return CameraMount(self.parent_from_camera, self.parent_frame, error)

    def require_camera(self, camera_frame: str) -> None:
        """Refuse images in another frame than the calibrated one."""
        if camera_frame != self.camera_frame:
            raise HarvestError(
                f"the calibration is of {self.camera_frame}, but the images are in {camera_frame}; calibrate that frame"
            )


class _Frames(BaseModel):
    calibration_type: Literal["eye_in_hand", "eye_on_base"]
    robot_base_frame: str
    robot_effector_frame: str
    tracking_base_frame: str


class _EasyHandEye(BaseModel):
    """A `.calib` file: the pose of `tracking_base_frame` in the effector's or the base's frame."""

    parameters: _Frames
    transform: dict[str, dict[str, float]]

    def as_own(self) -> dict[str, object]:
        frames, in_hand = self.parameters, self.parameters.calibration_type == "eye_in_hand"
        return {
            "format": 1,
            "mount": "eye-in-hand" if in_hand else "eye-to-hand",
            "parent_frame": frames.robot_effector_frame if in_hand else frames.robot_base_frame,
            "camera_frame": frames.tracking_base_frame,
            "translation_m": [self.transform.get("translation", {}).get(axis) for axis in "xyz"],
            "quaternion_xyzw": [self.transform.get("rotation", {}).get(axis) for axis in "xyzw"],
        }
