"""The frozen values that pass between stages.

Lengths are metres and times are seconds. Points are in the arm's base frame unless a name says
otherwise, and `a_from_b` is the 4x4 matrix that maps coordinates in frame b to frame a.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Mount: TypeAlias = Literal["eye-to-hand", "eye-in-hand"]

BASE_FRAME = "base_link"
MIN_SCORE = 0.35
"""The default for the weakest detection that is reported."""


@dataclass(frozen=True)
class Intrinsics:
    """A pinhole camera, with pixel centres at whole coordinates as in ROS's CameraInfo."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    """OpenCV's coefficients. `project` and `back_project` leave them out."""

    @property
    def pinhole(self) -> tuple[float, float, float, float]:
        """The four numbers that compiled kernels take."""
        return self.fx, self.fy, self.cx, self.cy

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def project(self, points: Array) -> Array:
        """Pixels (N, 2) of points (N, 3) in the optical frame."""
        return points[:, :2] / np.maximum(points[:, 2:], 1e-6) * (self.fx, self.fy) + (self.cx, self.cy)

    def back_project(self, pixels: Array, depths: Array) -> Array:
        """Points (N, 3) in the optical frame."""
        return np.column_stack([(pixels - (self.cx, self.cy)) / (self.fx, self.fy) * depths[:, None], depths])


@dataclass(frozen=True)
class CameraMount:
    """The pose of a camera's optical frame on one of the robot's links, and its RMS error."""

    link_from_camera: Array
    link: str = BASE_FRAME
    error: float = 0.002


@dataclass(frozen=True)
class Frame:
    """Colour (H, W, 3 uint8) with aligned depth (H, W float32, 0 where there is no return)."""

    stamp: float
    rgb: Array
    depth: Array
    intrinsics: Intrinsics


@dataclass(frozen=True)
class ArmState:
    """Measured joint angles in chain order, and whether the cup has a vacuum."""

    stamp: float
    joints: Array
    holding: bool = False


@dataclass(frozen=True)
class Detections:
    """Boxes in pixels from the image's top left corner, best score first."""

    boxes_xyxy: Array
    scores: Array
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Fruit:
    """A tracked fruit. One that is hidden for now stays at its average position."""

    track: int
    centre: Array
    covariance: Array
    diameter: float
    ripeness: float
    visible: float
    seen_at: float


@dataclass(frozen=True)
class Tracks:
    """The fruit and wood points measured in one frame. A fruit's id is its `Fruit.track`."""

    stamp: float
    ids: Array
    points: Array


@dataclass(frozen=True)
class Canopy:
    """Points on hard surfaces, where they rest, and the centres of the cells of size FREE_CELL seen to be empty."""

    points: Array
    free: Array


FREE_CELL = 0.06


@dataclass(frozen=True)
class Percept:
    """What the localizer makes of one frame."""

    fruits: tuple[Fruit, ...]
    tracks: Tracks
    canopy: Canopy


@dataclass(frozen=True)
class Forecast:
    """For N tracks at H times `ahead` of `stamp`: `mean` (N, H, 3) and its expected 3D RMS error, `spread` (N, H)."""

    stamp: float
    ids: Array
    ahead: Array
    mean: Array
    spread: Array
    rest: Array | None = None
    """The places (N, 3) about which the tracks sway; by default their farthest forecasts."""

    def at(self, ahead: float) -> tuple[Array, Array]:
        """The means (N, 3) and spreads (N,) at one time after `stamp`."""
        shares = np.array([np.interp(ahead, self.ahead, one) for one in np.eye(len(self.ahead))])
        return shares @ self.mean, self.spread @ shares

    @property
    def resting(self) -> Array:
        return self.mean[:, -1] if self.rest is None else self.rest

    def position(self, track: int, time: float) -> Array | None:
        """Where one track is expected at `time`, or None if it has no forecast."""
        return next(iter(self.at(time - self.stamp)[0][self.ids == track]), None)
