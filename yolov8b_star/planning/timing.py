"""Timing a path within the arm's limits, with toppra."""

from dataclasses import dataclass

import numpy as np
import toppra
from scipy.interpolate import CubicSpline

from yolov8b_star.arm import Arm
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array

GRID_STEP = 0.06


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
    here, there = arm.base_from_tip(np.stack([joints, joints + 1e-6 * velocities]))[..., :3, 3]
    return np.linalg.norm(there - here, axis=1) / 1e-6


def time_path(arm: Arm, waypoints: Array, limits: Limits, spacing: float = np.inf) -> Trajectory:
    """The fastest motion from rest to rest along a spline through the waypoints, starting at time 0.

    The spline also passes through points `spacing` apart on the straight edges, which pulls it toward them.
    """
    lengths = np.linalg.norm(np.diff(waypoints, axis=0), axis=1)
    waypoints, lengths = waypoints[np.append(True, lengths > 1e-6)], lengths[lengths > 1e-6]
    if not len(lengths):
        return Trajectory.resting(waypoints[0], 0.0)
    corners = np.append(0, lengths.cumsum())
    knots = _subdivide(corners, spacing, 1)
    points = np.column_stack([np.interp(knots, corners, joint) for joint in waypoints.T])
    curve, grid = CubicSpline(knots, points, bc_type="natural"), _subdivide(knots, min(GRID_STEP, corners[-1] / 16), 3)
    positions, tangents = curve(grid), curve(grid, 1)
    fastest = np.minimum(
        limits.velocity,
        np.abs(tangents) * limits.tool_speed / (tool_speeds(arm, positions, tangents)[:, None] + 1e-9) + 1e-6,
    )
    bounds = dict(zip(grid.tolist(), np.stack([-fastest, fastest], axis=2), strict=True))
    constraints = [
        toppra.constraint.JointVelocityConstraintVarying(lambda place: bounds[place]),
        toppra.constraint.JointAccelerationConstraint(np.full(len(limits.velocity), limits.acceleration)),
    ]
    problem = toppra.algorithm.TOPPRA(
        constraints, toppra.SplineInterpolator(knots, points, bc_type="natural"), gridpoints=grid
    )
    rates = problem.compute_parameterization(0, 0)[1]
    rates[[0, -1]] = 0
    times = np.append(0, np.cumsum(2 * np.diff(grid) / (rates[:-1] + rates[1:])))
    velocities = tangents * rates[:, None]
    # toppra keeps the limits only at its grid points.
    excess = max(1.0, limits.excess(arm, Trajectory(times, positions, velocities)))
    return Trajectory(times * excess, positions, velocities / excess)


def _subdivide(places: Array, step: float, least: int) -> Array:
    parts = np.maximum(np.ceil(np.diff(places) / step), least).astype(int)
    pieces = [
        np.linspace(low, high, count, endpoint=False)
        for low, high, count in zip(places, places[1:], parts, strict=False)
    ]
    return np.concatenate([*pieces, places[-1:]])
