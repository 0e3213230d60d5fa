"""Inverse kinematics for any six joints, by damped least squares from several seeds."""

import numpy as np
from numba import njit

from yolov8b_star.arm import JOINT_COUNT, Arm, Chain, new_frames, place_bodies
from yolov8b_star.values import Array

TABLE, SEEDS, STEPS = 3000, 14, 30
ELBOW = 2
REACH = 0.3
"""A radian of tilt counts as this many metres."""
TOLERANCE, MAX_STEP = 1e-7, 0.7
_kernel = njit(cache=True, fastmath=True, error_model="numpy")
_ANY_ROLL = np.zeros(3)


class Aimer:
    """Finds the joints that put the cup at a point, facing a direction."""

    def __init__(self, arm: Arm) -> None:
        self._arm = arm
        middle = np.clip(0, arm.lower + np.pi, np.maximum(arm.upper - np.pi, arm.lower + np.pi))
        bounds = np.maximum(arm.lower, middle - np.pi), np.minimum(arm.upper, middle + np.pi)
        self._seeds = np.random.default_rng(0).uniform(*bounds, (TABLE, JOINT_COUNT))
        tips = arm.base_from_tip(self._seeds)
        self._table = np.vstack([tips[:, :3, 3].T, REACH * tips[:, :3, 2].T], dtype=np.float32).copy()
        elbows = np.linspace(-np.pi, np.pi, 360, endpoint=False)
        origins = arm.bodies(np.outer(elbows, np.arange(JOINT_COUNT) == ELBOW))[..., :3, 3]
        self._straight = elbows[np.linalg.norm(origins[:, ELBOW + 2] - origins[:, ELBOW], axis=1).argmax()]

    def solutions(self, point: Array, direction: Array, near: Array, x_axis: Array | None = None) -> Array:
        """Solutions within the limits (N, 6), each at the turn nearest `near`, nearest first.

        The first joint stays within half a turn of zero, so that the arm never swings round behind its base.
        Without the tip's `x_axis`, a last joint that only spins the tool stays as it is in `near`.
        """
        arm, aim = self._arm, np.array([point, direction, _ANY_ROLL if x_axis is None else x_axis], float)
        return _solutions(arm.chain, arm.lower, arm.upper, self._table, self._seeds, aim, np.array(near, float))

    def keeping_elbow(self, solutions: Array, near: Array) -> Array:
        """Those with the elbow bent as in `near`. Changing it means stretching the arm right through the canopy."""
        return solutions[np.sin(solutions[:, ELBOW] - self._straight) * np.sin(near[ELBOW] - self._straight) >= 0]

    def nearest(self, point: Array, direction: Array, near: Array, max_change: float) -> Array | None:
        """The solution that continues from `near`, or None if a joint would have to turn more than `max_change`."""
        joints = np.array(near, float)
        is_found = descend(self._arm.chain, np.array([point, direction, _ANY_ROLL], float), joints)
        return (
            joints
            if is_found and np.abs(joints - near).max() <= max_change and self._arm.within_limits(joints)
            else None
        )


@_kernel
def _solutions(chain: Chain, lower: Array, upper: Array, table: Array, seeds: Array, aim: Array, near: Array) -> Array:
    aim[1] /= np.sqrt((aim[1] ** 2).sum())
    misses = np.zeros(len(seeds), np.float32)
    for row in range(6):
        wanted = np.float32(aim[0, row] if row < 3 else REACH * aim[1, row - 3])
        for n in range(len(seeds)):
            misses[n] += (table[row, n] - wanted) ** 2
    found, distances, count, share = np.empty((SEEDS + 1, JOINT_COUNT)), np.empty(SEEDS + 1), 0, len(seeds) // SEEDS
    for attempt in range(-1, SEEDS):
        joints = found[count]
        joints[:] = (
            near if attempt < 0 else seeds[attempt * share + misses[attempt * share : (attempt + 1) * share].argmin()]
        )
        joints[-1] = near[-1]
        is_new, distances[count] = descend(chain, aim, joints), 0.0
        for j in range(JOINT_COUNT):
            joints[j] -= 2 * np.pi * np.round((joints[j] - (near[j] if j else 0.0)) / (2 * np.pi))
            joints[j] += 2 * np.pi * (int(joints[j] < lower[j]) - int(joints[j] > upper[j]))
            is_new &= lower[j] <= joints[j] <= upper[j]
            distances[count] += (joints[j] - near[j]) ** 2
        for other in range(count):
            is_new &= abs(distances[other] - distances[count]) > 1e-3 or np.abs(found[other] - joints).max() > 1e-3
        count += is_new
    return found[np.argsort(distances[:count])]


@_kernel
def descend(chain: Chain, aim: Array, joints: Array) -> bool:
    """Move `joints` until the tip is at `aim`: rows of its point, its z axis, and its x axis or zeros."""
    frames, system, slopes, tip = new_frames(), np.empty((6, 7)), np.empty((7, 9)), np.empty((3, 3))
    parts, last, fixed = 3 if aim[2, 0] or aim[2, 1] or aim[2, 2] else 2, frames[-1], chain.last_from_tip
    for _ in range(STEPS):
        place_bodies(chain.parent_from_joint, joints, frames)
        miss = 0.0
        for part in range(parts):
            column, weight = (3, 2, 0)[part], REACH if part else 1.0
            for row in range(3):
                tip[part, row] = (
                    last[row, 0] * fixed[0, column]
                    + last[row, 1] * fixed[1, column]
                    + last[row, 2] * fixed[2, column]
                    + last[row, 3] * fixed[3, column]
                )
                slopes[6, 3 * part + row] = weight * (aim[part, row] - tip[part, row])
                miss += slopes[6, 3 * part + row] ** 2
            for j in range(JOINT_COUNT):
                for row in range(3):
                    a, b = (row + 1) % 3, (row + 2) % 3
                    lever_a, lever_b = (
                        tip[part, a] - (part == 0) * frames[j + 1, a, 3],
                        tip[part, b] - (part == 0) * frames[j + 1, b, 3],
                    )
                    slopes[j, 3 * part + row] = weight * (frames[j + 1, a, 2] * lever_b - frames[j + 1, b, 2] * lever_a)
        if miss < TOLERANCE**2:
            return True
        for i in range(6):
            for j in range(i, 7):
                total = 0.03 * miss + 1e-9 if i == j else 0.0
                for row in range(3 * parts):
                    total += slopes[i, row] * slopes[j, row]
                system[i, j] = total
        longest = _solve(system)
        for j in range(JOINT_COUNT):
            joints[j] += system[j, 6] * MAX_STEP / max(longest, MAX_STEP)
    return False


@njit(fastmath=True, error_model="numpy", forceinline=True)
def _solve(system: Array) -> float:
    """Solve a symmetric system, given by its upper half, into its last column. Returns that column's largest size.

    LAPACK's overhead alone takes five times as long.
    """
    for i in range(6):
        for row in range(i + 1, 6):
            factor = system[i, row] / system[i, i]
            for column in range(row, 7):
                system[row, column] -= factor * system[i, column]
    longest = 0.0
    for i in range(5, -1, -1):
        for column in range(i + 1, 6):
            system[i, 6] -= system[i, column] * system[column, 6]
        system[i, 6] /= system[i, i]
        longest = max(longest, abs(system[i, 6]))
    return longest
