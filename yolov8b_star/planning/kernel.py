"""Compiled clearance and risk checks of the arm's capsules among spheres."""

from typing import NamedTuple

import numpy as np
from numba import njit

from yolov8b_star.arm import JOINT_COUNT, new_frames, place_bodies
from yolov8b_star.planning.clusters import ARM_RADIUS, GROUP, TOOL_RADIUS, Clusters, as_segment, measure, nearest
from yolov8b_star.values import FREE_CELL, Array

SPHERES, PLATFORM = -1, -2
"""What a capsule is checked against, if not another capsule."""
NO_LIMIT = 1e18
"""Compiled arithmetic here assumes finite numbers."""
SIGHT = 0.25
"""Obstacles are looked for this far from a capsule."""
BASE_SPREAD = 0.01
"""Added to every forecast spread, for errors of depth and calibration."""
UNSEEN_RISKS = np.array([0.0, 0.25, 1.3, 2.0])
"""Of a point of the arm, by how many cells deep it is in space never seen empty."""
_kernel = njit(cache=True, fastmath=True, error_model="numpy")
_inlined = njit(fastmath=True, error_model="numpy", forceinline=True)


class Body(NamedTuple):
    """The capsules, and the checks to make: rows of a capsule and what it must clear.

    `levers[n, j]` bounds how far the gap of check n can change for each radian of joint j.
    """

    parent_from_joint: Array
    bodies: Array
    ends: Array
    radii: Array
    first_tool: int
    """Capsules from this one on are the tool and what it holds."""
    checks: Array
    levers: Array
    boxes: Array
    floor: float
    shelter: Array
    """The corners of the box round the platform, in which wood is unlikely even where nothing was seen."""


class Field(NamedTuple):
    """What the arm must clear. The spheres' radii include their margins."""

    clusters: Clusters
    spreads: Array
    """Of each leaf group."""
    unseen: Array
    """How many FREE_CELLs each is from one seen empty, up to three. The base is at the middle of the grid."""
    robot_margin: float
    """Between the robot's own parts, and to the floor."""
    cut: float
    """How far a path may go into a margin between two checked states."""
    risk_weight: float


@_inlined
def _place_capsules(body: Body, joints: Array, frames: Array, out: Array) -> None:
    """Write each capsule's start and its vector to the other end into the six columns of `out`."""
    place_bodies(body.parent_from_joint, joints, frames)
    ends, bodies = body.ends, body.bodies
    for c in range(len(bodies)):
        b = bodies[c]
        for row in range(3):
            x, y, z = frames[b, row, 0], frames[b, row, 1], frames[b, row, 2]
            start = x * ends[c, 0, 0] + y * ends[c, 0, 1] + z * ends[c, 0, 2]
            out[c, row] = start + frames[b, row, 3]
            out[c, row + 3] = x * ends[c, 1, 0] + y * ends[c, 1, 1] + z * ends[c, 1, 2] - start


@_inlined
def _scratch(body: Body) -> tuple[Array, Array, Array]:
    return new_frames(), np.empty((len(body.radii), 6)), np.empty((3, GROUP), np.float32)


@_inlined
def _to_box(boxes: Array, n: int, capsules: Array, c: int, low: float, high: float) -> float:
    """A lower bound on the squared distance to a box of the part of a capsule's axis between two shares."""
    total = 0.0
    for axis in range(3):
        middle = capsules[c, axis] + capsules[c, axis + 3] * (low + high) / 2
        half = abs(capsules[c, axis + 3]) * (high - low) / 2
        total += max(0.0, abs(middle - boxes[n, 0, axis]) - boxes[n, 1, axis] - half) ** 2
    return total


@_inlined
def _to_platform(boxes: Array, floor: float, capsules: Array, c: int, radius: float) -> float:
    least = max(0.0, min(capsules[c, 2], capsules[c, 2] + capsules[c, 5]) - floor) ** 2
    for n in range(len(boxes)):
        square = _to_box(boxes, n, capsules, c, 0.0, 1.0)
        if square < (radius + 0.06) ** 2:
            square = least
            for part in range(12):
                square = min(square, _to_box(boxes, n, capsules, c, part / 12, (part + 1) / 12))
        least = min(least, square)
    return np.sqrt(least) - radius


@_inlined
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


@_inlined
def _to_robot(boxes: Array, floor: float, radii: Array, capsules: Array, c: int, other: int) -> float:
    if other == PLATFORM:
        return _to_platform(boxes, floor, capsules, c, radii[c])
    return _between(capsules, c, other) - radii[c] - radii[other]


@_inlined
def _unseen_risk(unseen: Array, shelter: Array, capsules: Array, c: int, share: float) -> float:
    half, last = len(unseen) / 2, len(unseen) - 1.0
    x, y, z = (
        capsules[c, 0] + share * capsules[c, 3],
        capsules[c, 1] + share * capsules[c, 4],
        capsules[c, 2] + share * capsules[c, 5],
    )
    if shelter[0, 0] < x < shelter[1, 0] and shelter[0, 1] < y < shelter[1, 1] and z < shelter[1, 2]:
        return 0.0
    x, y, z = x / FREE_CELL + half, y / FREE_CELL + half, z / FREE_CELL + half
    i, j, k = int(min(max(x, 0.0), last)), int(min(max(y, 0.0), last)), int(min(max(z, 0.0), last))
    return UNSEEN_RISKS[unseen[i, j, k]]


@_inlined
def _risk(gap: float, spread: float) -> float:
    """1 at the margin, and next to nothing three spreads beyond it."""
    return max(0.0, 1 - gap / (4 * (spread + BASE_SPREAD))) ** 4


@_kernel
def path_cost(body: Body, field: Field, waypoints: Array, limit: float) -> float:
    """Length x (1 + weight x mean risk) of straight joint-space edges; -1 if any point collides, or past `limit`.

    A check is made again before its capsule can have used up its gap, so nothing is jumped over, however thin.
    """
    frames, capsules, gaps = _scratch(body)
    checks, levers, radii, boxes, shelter = body.checks, body.levers, body.radii, body.boxes, body.shelter
    count, clusters, unseen, spreads = len(checks), field.clusters, field.unseen, field.spreads
    room, due, rates, risks, risk_places = np.zeros((5, count))
    hints, joints, change = np.full(count, -1), waypoints[0].copy(), np.zeros(JOINT_COUNT)
    edge, left, length, danger = 0, 0.0, 0.0, 0.0
    while True:
        is_end = edge == len(waypoints) - 1 and left <= 0
        _place_capsules(body, joints, frames, capsules)
        for n in range(count):
            if room[n] > due[n] and not is_end:
                continue
            c, other = checks[n, 0], checks[n, 1]
            if other == SPHERES:
                row = TOOL_RADIUS if c >= body.first_tool else ARM_RADIUS
                to_axis, hints[n] = nearest(clusters, row, as_segment(capsules, c), SIGHT + radii[c], hints[n], gaps)
                gap = to_axis - radii[c]
                risk = _risk(gap, spreads[hints[n]]) if hints[n] >= 0 else 0.0
                for share in (0.5, 1.0):  # Hidden wood is likelier near wood that was seen.
                    risk += _unseen_risk(unseen, shelter, capsules, c, share) * (1.3 - gap / SIGHT)
                danger += (length - risk_places[n]) * (risk + risks[n]) / 2
                risks[n], risk_places[n] = risk, length
            else:
                gap = _to_robot(boxes, body.floor, radii, capsules, c, other) - field.robot_margin
            if not gap >= 0:
                return -1.0
            room[n] = gap + 2 * field.cut
            due[n] = 0.25 * room[n]
        cost = length + field.risk_weight * danger
        if cost > limit or is_end:
            return -1.0 if cost > limit else cost
        while True:  # On to where the first check runs out of room.
            if left <= 0:
                if edge == len(waypoints) - 1:
                    break
                edge += 1
                for joint in range(JOINT_COUNT):
                    change[joint] = waypoints[edge, joint] - waypoints[edge - 1, joint]
                    left += change[joint] ** 2
                left = np.sqrt(left)
                for joint in range(JOINT_COUNT):
                    change[joint] /= left + 1e-300
                for n in range(count):
                    rates[n] = 1e-9
                    for joint in range(JOINT_COUNT):
                        rates[n] += abs(change[joint]) * levers[n, joint]
            step = left
            for n in range(count):
                if step * rates[n] > room[n]:
                    step = max(room[n], 0.0) / rates[n]
            for n in range(count):
                room[n] -= step * rates[n]
            left, length = max(left - step, 0.0), length + step
            for joint in range(JOINT_COUNT):
                joints[joint] = waypoints[edge, joint] - left * change[joint]
            if left > 0:
                break


@_kernel
def sphere_distances(body: Body, leaves: Array, joints: Array) -> Array:
    """From each sphere's centre to the nearest capsule of the arm, and of the tool: (groups, 2, GROUP)."""
    frames, capsules, gaps = _scratch(body)
    _place_capsules(body, joints, frames, capsules)
    distances = np.full((len(leaves), 2, GROUP), 1e3, np.float32)
    for c in body.checks[body.checks[:, 1] == SPHERES, 0]:
        part, segment, radius = int(c >= body.first_tool), as_segment(capsules, c), np.float32(body.radii[c])
        for leaf in range(len(leaves)):
            measure(leaves, leaf, ARM_RADIUS, segment, gaps, 0)
            for m in range(GROUP):
                distances[leaf, part, m] = min(
                    distances[leaf, part, m], gaps[0, m] + leaves[leaf, ARM_RADIUS, m] - radius
                )
    return distances


@_kernel
def robot_gaps(body: Body, joints: Array) -> Array:
    """The gap of each check between the robot's own parts; SIGHT for the others."""
    frames, capsules, _ = _scratch(body)
    _place_capsules(body, joints, frames, capsules)
    gaps = np.full(len(body.checks), SIGHT)
    for n, (c, other) in enumerate(body.checks):
        if other != SPHERES:
            gaps[n] = _to_robot(body.boxes, body.floor, body.radii, capsules, c, other)
    return gaps


@_kernel
def tool_gaps(body: Body, field: Field, segments: Array, radius: float) -> tuple[Array, Array]:
    """The gap, up to SIGHT, and the risk of the tool alone along each row of start and vector."""
    gaps, risks, scratch = np.empty(len(segments)), np.zeros(len(segments)), np.empty((3, GROUP), np.float32)
    for n in range(len(segments)):
        gap, leaf = nearest(field.clusters, TOOL_RADIUS, as_segment(segments, n), SIGHT + radius, -1, scratch)
        gaps[n], risks[n] = gap - radius, _risk(gap - radius, field.spreads[leaf]) if leaf >= 0 else 0.0
        for share in (0.15, 0.5, 0.85):
            risks[n] += _unseen_risk(field.unseen, body.shelter, segments, n, share)
    return gaps, risks
