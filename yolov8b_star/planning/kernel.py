"""Compiled clearance and risk checks of the arm's capsules among spheres."""

from typing import NamedTuple

import numpy as np
from numba import njit

from yolov8b_star.arm import JOINT_COUNT, place_bodies
from yolov8b_star.geometry import segment_distance_squared
from yolov8b_star.values import FREE_CELL, Array

SIGHT = 0.08
"""Obstacles are looked for this far from a capsule, which also bounds each step along an edge."""
SLACK = 0.003
"""An edge may cut this far into a margin between two checked states."""
ROBOT_MARGIN = 0.005
"""The margin between the robot's own parts."""
BASE_SPREAD = 0.01
"""Added to every forecast spread, for errors of depth and calibration."""
UNSEEN_RISK = 0.06
"""For each capsule whose far end lies in space that was never seen empty."""


class Body(NamedTuple):
    """The moving capsules. `levers[c, j]` bounds how far capsule c moves per radian of joint j."""

    parent_from_joint: Array
    bodies: Array
    ends: Array
    radii: Array
    levers: Array
    first_tool: int
    """Capsules from this one on are the tool and what it holds."""
    pairs: Array
    boxes: Array
    floor: float


class Field(NamedTuple):
    """Spheres, sorted into clusters: cluster n is rows `starts[n]` to `starts[n + 1]`, inside `bounds[n]`."""

    centres: Array
    radii: Array
    """With the margin included."""
    spreads: Array
    ignored_by_tool: Array
    starts: Array
    bounds: Array
    free: Array
    """Whether each FREE_CELL was seen empty. The base is at the middle of the grid."""
    risk_weight: float


@njit(cache=True, fastmath=True)
def place_capsules(body: Body, joints: Array, frames: Array, out: Array) -> None:
    """Write each capsule's start and its vector to the other end into the six columns of `out`."""
    place_bodies(body.parent_from_joint, joints, frames)
    ends = body.ends
    for c in range(len(body.radii)):
        b = body.bodies[c]
        for row in range(3):
            x, y, z = frames[b, row, 0], frames[b, row, 1], frames[b, row, 2]
            start = x * ends[c, 0, 0] + y * ends[c, 0, 1] + z * ends[c, 0, 2]
            out[c, row] = start + frames[b, row, 3]
            out[c, row + 3] = x * ends[c, 1, 0] + y * ends[c, 1, 1] + z * ends[c, 1, 2] - start


@njit(cache=True)
def _scratch(body: Body) -> tuple[Array, Array]:
    frames = np.zeros((JOINT_COUNT + 1, 4, 4))
    frames[0] = np.eye(4)
    return frames, np.empty((len(body.radii), 6))


@njit(cache=True, fastmath=True, inline="always")
def _to_spheres(field: Field, capsules: Array, c: int, radius: float, is_tool: bool) -> tuple[float, float]:
    """The least gap, up to SIGHT, and the least gap in units of its obstacle's spread."""
    x, y, z, dx, dy, dz = capsules[c, 0], capsules[c, 1], capsules[c, 2], capsules[c, 3], capsules[c, 4], capsules[c, 5]
    bounds, centres, radii, spreads, ignored, starts = (
        field.bounds,
        field.centres,
        field.radii,
        field.spreads,
        field.ignored_by_tool,
        field.starts,
    )
    gap, sigmas = SIGHT, 10.0
    for cluster in range(len(bounds)):
        away = segment_distance_squared(
            bounds[cluster, 0] - x, bounds[cluster, 1] - y, bounds[cluster, 2] - z, dx, dy, dz
        )
        if away < (bounds[cluster, 3] + radius + SIGHT) ** 2:
            for n in range(starts[cluster], starts[cluster + 1]):
                away = segment_distance_squared(centres[n, 0] - x, centres[n, 1] - y, centres[n, 2] - z, dx, dy, dz)
                if away < (radii[n] + radius + SIGHT) ** 2 and not (is_tool and ignored[n]):
                    own = np.sqrt(away) - radii[n] - radius
                    gap, sigmas = min(gap, own), min(sigmas, own / (spreads[n] + BASE_SPREAD))
    return gap, sigmas


@njit(cache=True, fastmath=True, inline="always")
def _to_box(boxes: Array, n: int, capsules: Array, c: int, low: float, high: float) -> float:
    """A lower bound on the distance to a box of the part of a capsule's axis between two shares; exact for a point."""
    total = 0.0
    for axis in range(3):
        middle = capsules[c, axis] + capsules[c, axis + 3] * (low + high) / 2
        half = abs(capsules[c, axis + 3]) * (high - low) / 2
        total += max(0.0, abs(middle - boxes[n, 0, axis]) - boxes[n, 1, axis] - half) ** 2
    return np.sqrt(total)


@njit(cache=True, fastmath=True, inline="always")
def _to_platform(boxes: Array, floor: float, capsules: Array, c: int, radius: float) -> float:
    distance = min(capsules[c, 2], capsules[c, 2] + capsules[c, 5]) - floor
    for n in range(len(boxes)):
        if _to_box(boxes, n, capsules, c, 0.0, 1.0) < radius + SIGHT + ROBOT_MARGIN:
            for part in range(12):
                distance = min(distance, _to_box(boxes, n, capsules, c, part / 12, (part + 1) / 12))
    return distance - radius - ROBOT_MARGIN


@njit(cache=True, fastmath=True, inline="always")
def _between(capsules: Array, a: int, b: int) -> float:
    """The distance between two capsules' axes."""
    uu = uv = vv = uw = vw = ww = 0.0
    for axis in range(3):
        u, v, w = capsules[a, axis + 3], capsules[b, axis + 3], capsules[a, axis] - capsules[b, axis]
        uu, uv, vv, uw, vw, ww = uu + u * u, uv + u * v, vv + v * v, uw + u * w, vw + v * w, ww + w * w
    s = min(1.0, max(0.0, (uv * vw - vv * uw) / (uu * vv - uv * uv + 1e-15)))
    t = min(1.0, max(0.0, (uv * s + vw) / (vv + 1e-15)))
    s = min(1.0, max(0.0, (uv * t - uw) / (uu + 1e-15)))
    return np.sqrt(max(0.0, ww + s * s * uu + t * t * vv + 2 * (s * uw - t * vw - s * t * uv)))


@njit(cache=True, fastmath=True, inline="always")
def _is_unseen(free: Array, capsules: Array, c: int) -> bool:
    half = len(free) // 2
    i = int(np.floor((capsules[c, 0] + capsules[c, 3]) / FREE_CELL)) + half
    j = int(np.floor((capsules[c, 1] + capsules[c, 4]) / FREE_CELL)) + half
    k = int(np.floor((capsules[c, 2] + capsules[c, 5]) / FREE_CELL)) + half
    return min(i, j, k) < 0 or max(i, j, k) >= len(free) or not free[i, j, k]


@njit(cache=True, fastmath=True)
def _probe(body: Body, field: Field, capsules: Array, travel: Array) -> tuple[float, float]:
    """The share of an edge that is surely clear from this state on (negative in collision), and the state's risk.

    `travel[c, b]` bounds how far capsule c moves over the whole edge, as seen from body b.
    """
    step, sigmas, risk = 1.0, 10.0, 0.0
    radii, bodies, pairs = body.radii, body.bodies, body.pairs
    for c in range(len(radii) - 1, -1, -1):
        if bodies[c] < 2:  # These never leave their place.
            break
        gap, own_sigmas = _to_spheres(field, capsules, c, radii[c], c >= body.first_tool)
        gap = min(gap, _to_platform(body.boxes, body.floor, capsules, c, radii[c]))
        if gap < 0:
            return -1.0, 0.0
        step, sigmas = min(step, (gap + SLACK) / travel[c, 0]), min(sigmas, own_sigmas)
        risk += UNSEEN_RISK * _is_unseen(field.free, capsules, c)
    for n in range(len(pairs)):
        a, b = pairs[n, 0], pairs[n, 1]
        gap = _between(capsules, a, b) - radii[a] - radii[b] - ROBOT_MARGIN
        if gap < 0:
            return -1.0, 0.0
        step = min(step, (gap + SLACK) / travel[b, bodies[a]])
    return step, risk + np.exp(-0.5 * sigmas * sigmas)


@njit(cache=True, fastmath=True)
def edge_cost(body: Body, field: Field, start: Array, end: Array) -> float:
    """Length x (1 + weight x mean risk) of a straight joint-space edge, or -1 if any point of it collides.

    Each step is bounded by the clearance, so nothing is jumped over, however thin.
    """
    frames, capsules = _scratch(body)
    change, joints = end - start, start.copy()
    travel = np.full((len(body.radii), JOINT_COUNT + 1), 1e-9)
    for c in range(len(travel)):
        for joint in range(JOINT_COUNT - 1, -1, -1):
            travel[c, joint] = travel[c, joint + 1] + abs(change[joint]) * body.levers[c, joint]
    share = total = last_risk = last_step = 0.0
    while True:
        for joint in range(JOINT_COUNT):
            joints[joint] = start[joint] + share * change[joint]
        place_capsules(body, joints, frames, capsules)
        step, risk = _probe(body, field, capsules, travel)
        if step < 0:
            return -1.0
        total += last_step * (risk + last_risk) / 2
        if share >= 1 or not change.any():
            return np.sqrt((change * change).sum()) * (1 + field.risk_weight * total)
        last_risk, last_step, share = risk, min(step, 1 - share), min(1.0, share + step)


@njit(cache=True)
def path_cost(body: Body, field: Field, waypoints: Array) -> float:
    """The sum of the edges' costs, or -1 if any collides."""
    total = 0.0
    for n in range(max(1, len(waypoints) - 1)):
        cost = edge_cost(body, field, waypoints[n], waypoints[min(n + 1, len(waypoints) - 1)])
        if cost < 0:
            return -1.0
        total += cost
    return total


@njit(cache=True, fastmath=True)
def sphere_gaps(body: Body, field: Field, joints: Array) -> Array:
    """Each sphere's gap to the nearest capsule that must avoid it."""
    frames, capsules = _scratch(body)
    place_capsules(body, joints, frames, capsules)
    gaps, centres = np.full(len(field.radii), 1e9), field.centres
    for c in range(len(capsules)):
        x, y, z, dx, dy, dz = capsules[c]
        for n in range(len(gaps)):
            if not (c >= body.first_tool and field.ignored_by_tool[n]):
                away = segment_distance_squared(centres[n, 0] - x, centres[n, 1] - y, centres[n, 2] - z, dx, dy, dz)
                gaps[n] = min(gaps[n], np.sqrt(away) - body.radii[c] - field.radii[n])
    return gaps


@njit(cache=True)
def tool_gaps(field: Field, segments: Array, radius: float) -> Array:
    """The gap of the tool alone, up to SIGHT, along each row of start and vector."""
    return np.array([_to_spheres(field, segments, n, radius, True)[0] for n in range(len(segments))])


@njit(cache=True)
def pair_gaps(body: Body, joints: Array) -> Array:
    """The gap of each of the body's own pairs of capsules, less their margin."""
    frames, capsules = _scratch(body)
    place_capsules(body, joints, frames, capsules)
    return np.array([_between(capsules, a, b) - body.radii[a] - body.radii[b] - ROBOT_MARGIN for a, b in body.pairs])
