"""A hand-eye calibration that has been checked against held-out samples, or the reason why there is none."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from yolov8b_star.calibration.file import MAX_DISTANCE
from yolov8b_star.calibration.solver import METHODS, Fit, Samples, closed_form, refine, solve
from yolov8b_star.errors import HarvestError
from yolov8b_star.values import Array, Mount

MIN_POSES, MAX_POSES, MAX_FOLDS = 6, 500, 20
SAME_SHIFT, SAME_TURN = 0.01, np.radians(3)
"""Poses this near to each other count as one, and are held out together."""
MIN_TURN = np.radians(4)
"""The least spread, as a root mean square, of the flange's rotations about each of two axes."""
MAX_MISFIT, MAX_HELD_OUT_ERROR, MAX_UNCERTAINTY = 0.025, 0.015, 0.010
MAX_OUTLIER_SHARE, MAX_SCALE_ERROR = 1 / 3, 0.02
SUGGESTS, PROVES = 1.5, 3.0
"""How many times smaller the scatter becomes with the board's size set free."""

Solver = Callable[[Samples], Fit | None]


@dataclass(frozen=True)
class HandEye:
    """The camera's pose in the flange frame (eye-in-hand) or the base frame (eye-to-hand).

    Attributes:
        kept: A mask of the samples that were used. The others are outliers.
        errors: For each sample, how far from its place it puts the board, by a fit that did not use it.
        uncertainty: The jackknife's standard error of the camera's position.
        doubtful_scale: How much larger the board seems than stated, where the samples suggest but do not prove it.
    """

    parent_from_camera: Array
    kept: Array
    errors: Array
    uncertainty: float
    doubtful_scale: float | None = None

    @property
    def held_out_error(self) -> float:
        """The root mean square over the samples used."""
        return float(np.sqrt(np.mean(self.errors[self.kept] ** 2)))


def calibrate(mount: Mount, base_from_flange: Array, camera_from_board: Array) -> HandEye:
    """Solve for poses (N, 4, 4) taken in pairs. Samples that cannot give a sound answer are refused."""
    for poses, name in ((base_from_flange, "flange"), (camera_from_board, "board")):
        if (farthest := np.linalg.norm(poses[:, :3, 3], axis=1).max(initial=0)) > MAX_DISTANCE:
            raise HarvestError(f"the {name} is up to {farthest:.0f} m away; give metres, not millimetres")
    _require_variety(base_from_flange, "")
    samples = as_samples(mount, base_from_flange, camera_from_board)
    fit, kept = solve(samples)
    _require_agreement(mount, samples, fit)
    if (~kept).mean() > MAX_OUTLIER_SHARE:
        raise HarvestError(f"{(~kept).sum()} of {len(kept)} samples disagree with the rest; {_STEADY}")
    _require_variety(base_from_flange[kept], "with the outliers set aside, ")
    scale = _doubtful_scale(samples[kept], fit)
    folds = np.unique(distinct(base_from_flange), return_inverse=True)[1] % MAX_FOLDS
    solvers: list[Solver] = [partial(refine, fit), *(partial(closed_form, method=method) for method in METHODS)]
    tried = (_cross_validate(solver, samples, kept, folds) for solver in solvers)
    result = replace(min(filter(None, tried), key=lambda each: each.held_out_error), doubtful_scale=scale)
    if result.held_out_error > MAX_HELD_OUT_ERROR:
        raise HarvestError(
            f"the held-out error is {result.held_out_error * 1000:.0f} mm, too much to pick by; {_STEADY}"
        )
    if result.uncertainty > MAX_UNCERTAINTY:
        raise HarvestError(
            f"these poses fix the camera only to within {result.uncertainty * 1000:.0f} mm; "
            "add poses that tilt the flange further, about each of its axes"
        )
    return result


def _cross_validate(solver: Solver, samples: Samples, kept: Array, folds: Array) -> HandEye | None:
    if (fit := solver(samples[kept])) is None:
        return None
    errors, positions = fit.errors(samples)[:, 0], []
    for fold in np.unique(folds[kept]):
        if (without := solver(samples[kept & (folds != fold)])) is None:
            return None
        errors[folds == fold] = without.errors(samples[folds == fold])[:, 0]
        positions.append(without.camera[:3, 3])
    return HandEye(fit.camera, kept, errors, float(np.sqrt((len(positions) - 1) * np.var(positions, axis=0).sum())))


def as_samples(mount: Mount, base_from_flange: Array, camera_from_board: Array) -> Samples:
    """The pairs as terms of the solver's equation."""
    return Samples(base_from_flange if mount == "eye-in-hand" else np.linalg.inv(base_from_flange), camera_from_board)


def separation(first: Array, second: Array) -> tuple[Array, Array]:
    """The distances and angles between poses (..., 4, 4)."""
    cosines = ((first[..., :3, :3] * second[..., :3, :3]).sum(axis=(-2, -1)) - 1) / 2
    return np.linalg.norm(first[..., :3, 3] - second[..., :3, 3], axis=-1), np.arccos(cosines.clip(-1, 1))


def distinct(poses: Array) -> Array:
    """For each pose, the number of the first that is much the same."""
    shifts, turns = separation(poses[:, None], poses)
    return ((shifts < SAME_SHIFT) & (turns < SAME_TURN)).argmax(axis=1) if len(poses) else np.zeros(0, int)


_STEADY = (
    "take each image with the arm at rest and the board and camera fixed firmly, "
    "and check that poses and images are in the same order"
)


def _require_variety(base_from_flange: Array, when: str) -> None:
    if len(base_from_flange) > MAX_POSES:
        raise HarvestError(f"{len(base_from_flange)} poses are over the limit of {MAX_POSES}; 15 to 30 are plenty")
    if (count := len(set(distinct(base_from_flange)))) < MIN_POSES:
        raise HarvestError(f"{when}{count} different poses are too few; record at least {MIN_POSES}, better 15")
    # How far each direction of the flange swings in the base frame. One that stays put is the only axis.
    matrices = base_from_flange[:, :3, :3]
    _, spreads, axes = np.linalg.svd((matrices - matrices.mean(axis=0)).reshape(-1, 3), full_matrices=False)
    swings = spreads / np.sqrt(len(matrices))
    if swings[0] < MIN_TURN:
        raise HarvestError(f"{when}the flange hardly rotates; add poses turned by 20 degrees or more about each axis")
    if swings[2] < MIN_TURN:
        axis = "xyz"[np.abs(axes[2]).argmax()]
        raise HarvestError(
            f"{when}the flange rotates about one axis only, near its {axis}; "
            f"add poses tilted by 20 degrees or more about its {' and '.join('xyz'.replace(axis, ''))}"
        )


def _require_agreement(mount: Mount, samples: Samples, fit: Fit) -> None:
    """Refuse samples that fit badly, or far better with the other mount."""
    misfit, swapped = fit.misfit(samples), Samples(np.linalg.inv(samples.left), samples.seen)
    if solve(swapped)[0].misfit(swapped) < min(MAX_MISFIT, misfit / 2):
        other = "eye-to-hand" if mount == "eye-in-hand" else "eye-in-hand"
        raise HarvestError(
            f"these poses fit {other}, not {mount}; use --mount {other}. If the mount is right, one kind of pose is "
            "inverted: give the flange in the base frame, and the board in the camera's"
        )
    if misfit > MAX_MISFIT:
        _doubtful_scale(samples, fit)
        raise HarvestError(
            f"no calibration fits these poses: the best is off by {misfit * 1000:.0f} mm; "
            f"give rotation vectors in radians and lengths in metres, {_STEADY}"
        )


def _doubtful_scale(samples: Samples, fit: Fit) -> float | None:
    """Refuse a board whose distances are in other units than the arm's, or whose size was given wrongly."""
    turns, rays = samples.left[:, :3, :3], (samples.left @ fit.camera)[:, :3, :3] @ samples.seen[:, :3, 3:]
    terms = np.concatenate([rays, turns, -np.broadcast_to(np.eye(3), turns.shape)], axis=2).reshape(-1, 7)
    wanted = -samples.left[:, :3, 3].ravel()
    free, fixed = np.linalg.lstsq(terms, wanted)[0], np.linalg.lstsq(terms[:, 1:], wanted - terms[:, 0])[0]
    scatters = [np.linalg.norm(terms @ each - wanted) + 1e-6 for each in (np.append(1, fixed), free)]
    gain = scatters[0] / scatters[1] * (abs(free[0] - 1) > MAX_SCALE_ERROR)
    if gain > PROVES:
        raise HarvestError(
            f"the arm moved {free[0]:.3g} times as far as the board seems to; "
            "measure the printed board again, and give all lengths in metres"
        )
    return float(free[0]) if gain > SUGGESTS else None
