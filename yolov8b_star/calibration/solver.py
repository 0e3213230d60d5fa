"""The hand-eye equation: `left @ camera @ seen = board`, for one camera pose and one board pose in all samples.

With the camera on the wrist, `left` is base_from_flange, and the board stands in the base frame. With the board
on the wrist, `left` is flange_from_base, and the camera stands there. `seen` is camera_from_board.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from yolov8b_star.geometry import pose, pose_of_vector
from yolov8b_star.values import Array

METHODS = [getattr(cv2, f"CALIB_HAND_EYE_{name}") for name in ("TSAI", "PARK", "HORAUD", "ANDREFF", "DANIILIDIS")]
LEVER = 0.3
"""The metres that count as much as a radian, when fits are compared."""
POOLING = np.kron(np.eye(2), 0.7 * np.array([[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]]) + 0.1)
"""Variances from mean squares. A camera sees a board's x and y about equally well, and its z otherwise."""
STEPS = 6
MAX_CLOSED_FORM = 40
"""OpenCV's solvers take every pair of samples, so they get no more than this."""
TRIALS, TRIAL_SIZE = 100, 4
OUTLIER_RATIO, OUTLIER_FLOOR = 5.0, np.array([0.004, np.radians(3)])
"""An outlier is off by this many times the median, and by this much in position or in angle."""


@dataclass(frozen=True)
class Samples:
    """Poses (N, 4, 4) on either side of the camera's."""

    left: Array
    seen: Array

    def __len__(self) -> int:
        return len(self.left)

    def __getitem__(self, chosen: Array) -> "Samples":
        return Samples(self.left[chosen], self.seen[chosen])


@dataclass(frozen=True)
class Fit:
    """The two constant poses."""

    camera: Array
    board: Array

    @classmethod
    def of_camera(cls, camera: Array, samples: Samples) -> "Fit":
        """With the board at the mean of where the samples put it."""
        boards = samples.left @ camera @ samples.seen
        return cls(camera, pose(Rotation.from_matrix(boards[:, :3, :3]).mean().as_matrix(), boards[:, :3, 3].mean(0)))

    def residuals(self, samples: Samples) -> Array:
        """How far each sample puts the board from its place (N, 2, 3): a shift, and a rotation vector."""
        off = np.linalg.inv(self.board) @ samples.left @ self.camera @ samples.seen
        return np.stack([off[:, :3, 3], Rotation.from_matrix(off[:, :3, :3]).as_rotvec()], axis=1)

    def errors(self, samples: Samples) -> Array:
        """A distance and an angle (N, 2) for each sample."""
        return np.linalg.norm(self.residuals(samples), axis=2)

    def misfit(self, samples: Samples) -> float:
        """The median error, with angles as distances."""
        return float(np.median(self.errors(samples) @ (1, LEVER)))


def closed_form(samples: Samples, method: int) -> Fit | None:
    """One of OpenCV's solutions; None where it breaks down."""
    some = samples[np.arange(0, len(samples), -(-len(samples) // MAX_CLOSED_FORM))]
    parts = (part for poses in (some.left, some.seen) for part in (poses[:, :3, :3], poses[:, :3, 3]))
    try:
        rotation, translation = cv2.calibrateHandEye(*map(list, parts), method=method)
    except cv2.error:
        return None
    camera = pose(rotation, translation.ravel())
    return Fit.of_camera(camera, samples) if np.isfinite(camera).all() and np.linalg.det(rotation) > 0.5 else None


def consensus(samples: Samples) -> Fit:
    """The closed form with the least median error, among those of many small subsets. Outliers cannot sway it."""
    random, fits = np.random.default_rng(0), [Fit.of_camera(np.eye(4), samples)]
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    for trial in range(TRIALS):
        subset = samples[random.choice(len(samples), min(TRIAL_SIZE, len(samples)), replace=False)]
        if fit := closed_form(subset, METHODS[trial % len(METHODS)]):
            fits.append(fit)
    return min(fits, key=lambda fit: fit.misfit(samples))


def refine(fit: Fit, samples: Samples) -> Fit:
    """The least-squares fit near a first guess, with each kind of residual weighed by its own scatter."""
    board_from_camera = np.linalg.inv(samples.seen)
    turns, shifts = board_from_camera[:, :3, :3], board_from_camera[:, :3, 3:]
    # Small moves of the camera reach the residuals through this adjoint, and those of the board directly.
    adjoints = np.block([[turns, np.cross(shifts, turns, axis=1)], [0 * turns, turns]])
    jacobian = np.concatenate([adjoints, -np.broadcast_to(np.eye(6), adjoints.shape)], axis=2)
    for _ in range(STEPS):
        residuals = fit.residuals(samples).reshape(-1, 6)
        weights = (POOLING @ (residuals**2).mean(axis=0) + 1e-14) ** -0.5
        step = np.linalg.lstsq((jacobian * weights[:, None]).reshape(-1, 12), -(residuals * weights).ravel())[0]
        fit = Fit(fit.camera @ pose_of_vector(step[:6]), fit.board @ pose_of_vector(step[6:]))
    return fit


def solve(samples: Samples) -> tuple[Fit, Array]:
    """The fit, and a mask of the samples that it uses."""
    fit = consensus(samples)
    for _ in range(3):
        errors = fit.errors(samples)
        kept = (errors <= np.maximum(OUTLIER_RATIO * np.median(errors, axis=0), OUTLIER_FLOOR)).all(axis=1)
        fit = refine(fit, samples[kept])
    return fit, kept
