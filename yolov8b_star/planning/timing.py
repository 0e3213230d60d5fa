"""The fastest timing of a path with rounded corners, within the arm's limits.

It is the reachability analysis of Pham and Pham (TOPP-RA), with each small linear program solved in closed form.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from yolov8b_star.arm import JOINT_COUNT, Arm
from yolov8b_star.planning.smoothing import widest_roundings
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array

GRID_STEP, STEPS_PER_CORNER, LEAST_STEPS = 0.08, 6, 16
SHORTEST_STOP = 0.01
HEADROOM = 0.99
"""The limits are kept at grid points, and the cubics between them stray a little."""


@dataclass(frozen=True)
class Limits:
    """Of the joints' velocities and accelerations, and of the tool tip's speed."""

    velocity: Array
    acceleration: float
    tool_speed: float

    def excess(self, arm: Arm, trajectory: Trajectory) -> float:
        """By what factor the trajectory would have to be slowed to keep these limits; at most 1 if it does."""
        knots = np.arange(len(trajectory.times))
        joints, velocities = trajectory.sample(
            np.interp(np.linspace(0, knots[-1], 4 * len(knots) + 8), knots, trajectory.times)
        )
        return max(
            float(np.abs(velocities / self.velocity).max()),
            float(tool_speeds(arm, joints, velocities).max() / self.tool_speed),
            (trajectory.peak_acceleration() / self.acceleration) ** 0.5,
        )


def tool_speeds(arm: Arm, joints: Array, velocities: Array) -> Array:
    """The tip's speed in each of N states."""
    here, there = (
        arm.bodies(np.stack([joints, joints + 1e-6 * velocities]))[..., -1, :3, :] @ arm.chain.last_from_tip[:, 3]
    )
    return np.linalg.norm(there - here, axis=1) / 1e-6


def distinct(waypoints: Array) -> Array:
    """Without repeats."""
    return waypoints[np.append(True, np.linalg.norm(np.diff(waypoints, axis=0), axis=1) > 1e-6)]


def time_path(
    arm: Arm, waypoints: Array, limits: Limits, roundings: Array | None = None, speed: float = 0.0
) -> Trajectory:
    """A motion from time 0 that starts at `speed`, in rad/s along the first edge, and ends at rest.

    Each corner becomes a parabola that begins `roundings` from it; by default as far as the edges allow.
    """
    waypoints = distinct(waypoints)
    if len(waypoints) == 1:
        return Trajectory.resting(waypoints[0], 0.0)
    positions, tangents, steps = _grid(waypoints, widest_roundings(waypoints) if roundings is None else roundings)
    slowness = np.maximum(
        np.abs(tangents / limits.velocity).max(axis=1), tool_speeds(arm, positions, tangents) / limits.tool_speed
    )
    rates = _fastest(
        tangents, steps, (HEADROOM / (slowness + 1e-9)) ** 2, HEADROOM**2 * limits.acceleration, float(speed)
    )
    times, velocities = np.append(0, np.cumsum(2 * steps / (rates[:-1] + rates[1:]))), tangents * rates[:, None]
    excess = 1.0 if speed else max(1.0, limits.excess(arm, Trajectory(times, positions, velocities)))
    return Trajectory(times * excess, positions, velocities / excess)


@njit(cache=True)
def _grid(waypoints: Array, roundings: Array) -> tuple[Array, Array, Array]:
    """Points along the curve, its tangents there, and the steps between. A tangent changes evenly over a step."""
    edges = waypoints[1:] - waypoints[:-1]
    lengths = np.sqrt((edges**2).sum(axis=1))
    directions, longest = edges / lengths[:, None], min(GRID_STEP, lengths.sum() / LEAST_STEPS)
    most = int(lengths.sum() / longest) + (STEPS_PER_CORNER + 3) * len(waypoints)
    positions, tangents, steps, last = np.empty((most, JOINT_COUNT)), np.empty((most, JOINT_COUNT)), np.empty(most), 0
    positions[0], tangents[0] = waypoints[0], directions[0]
    for piece in range(2 * len(edges) - 1):
        edge, is_corner = piece // 2, piece % 2
        length = 2 * roundings[edge + 1] if is_corner else lengths[edge] - roundings[edge] - roundings[edge + 1]
        parts = max(int(np.ceil(length / longest)), STEPS_PER_CORNER if is_corner else 1)
        for part in range(1, parts + 1):
            steps[last], last = length / parts, last + 1
            for j in range(JOINT_COUNT):
                tangents[last, j] = directions[edge, j] + part / parts * (
                    directions[edge + is_corner, j] - directions[edge, j]
                )
                positions[last, j] = (
                    positions[last - 1, j] + length / parts * (tangents[last - 1, j] + tangents[last, j]) / 2
                )
    positions[last] = waypoints[-1]
    return positions[: last + 1], tangents[: last + 1], steps[:last]


@njit(cache=True, fastmath=True, error_model="numpy")
def _fastest(tangents: Array, steps: Array, ceilings: Array, acceleration: float, speed: float) -> Array:
    """The rate of progress at each grid point. With x its square and u its own rate, `|u + slope x| <= size`."""
    sizes, slopes = np.empty((len(steps), 2 * JOINT_COUNT)), np.empty((len(steps), 2 * JOINT_COUNT))
    ceilings[-1] = 0.0
    for n in range(len(steps) - 1, -1, -1):  # The most from which the rest of the path can still be kept.
        _constrain(tangents, n, steps[n], acceleration, sizes[n], slopes[n])
        own = 0.5 / steps[n]
        for k in range(2 * JOINT_COUNT):
            room = sizes[n, k] + (ceilings[n + 1] * own if own > slopes[n, k] else 0.0)
            ceilings[n] = min(ceilings[n], room / (abs(own - slopes[n, k]) + 1e-12))
            for other in range(k):
                ceilings[n] = min(
                    ceilings[n], (sizes[n, k] + sizes[n, other]) / (abs(slopes[n, k] - slopes[n, other]) + 1e-12)
                )
    squares = np.zeros(len(ceilings))
    squares[0] = speed * speed
    for n in range(len(steps) - 1):
        most, least = 1e9, -1e9
        for k in range(2 * JOINT_COUNT):
            most = min(most, sizes[n, k] - slopes[n, k] * squares[n])
            least = max(least, -sizes[n, k] - slopes[n, k] * squares[n])
        highest, lowest = squares[n] + 2 * steps[n] * most, squares[n] + 2 * steps[n] * least
        squares[n + 1] = max(min(ceilings[n + 1], highest), lowest, 1e-8)
    return np.sqrt(squares)


@njit(cache=True, fastmath=True, error_model="numpy")
def slowing(places: Array, tangents: Array, acceleration: float) -> tuple[Array, Array]:
    """Places along a curve, and the rate of progress at each, as that falls from 1 to 0 as quickly as it can."""
    sizes, slopes, squares, places = (
        np.empty(2 * JOINT_COUNT),
        np.empty(2 * JOINT_COUNT),
        np.ones(len(places)),
        places.copy(),
    )
    for n in range(len(places) - 1):
        step = places[n + 1] - places[n]
        _constrain(tangents, n, step, acceleration, sizes, slopes)
        fall = min(max(2 * step * (sizes + slopes * squares[n]).min(), 0.0), step / SHORTEST_STOP)
        squares[n + 1] = squares[n] - fall
        if squares[n + 1] < 1e-3:
            places[n + 1] = places[n] + step * squares[n] / max(fall, 1e-9)
            break
    squares[n + 1] = 0.0
    return places[: n + 2], np.sqrt(squares[: n + 2])


@njit(cache=True, fastmath=True, error_model="numpy")
def _constrain(tangents: Array, n: int, step: float, acceleration: float, sizes: Array, slopes: Array) -> None:
    """Write the acceleration limit at both ends of step n, for each joint."""
    for k in range(2 * JOINT_COUNT):
        j, at_end = k // 2, k % 2
        turn = tangents[n + 1, j] - tangents[n, j]
        factor = tangents[n, j] + 3 * at_end * turn
        factor = factor if abs(factor) > 1e-9 else 1e-9
        sizes[k], slopes[k] = acceleration / abs(factor), turn / step / factor
