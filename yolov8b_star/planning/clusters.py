"""Spheres in groups, and the groups in groups, so that the nearest to a capsule is found in a microsecond."""

from typing import NamedTuple

import numpy as np
from numba import njit

from yolov8b_star.values import Array

GROUP = 16
"""A group's members lie side by side, and are measured with one run of vector instructions."""
ARM_RADIUS, TOOL_RADIUS = 3, 4
"""A group's rows are x, y, z and these two."""
CELL, LEVELS = 0.025, 8
LEAF_WIDTH, BRANCH_WIDTH = 0.14, 0.5
_F = np.float32
_NOWHERE = 1e3
_kernel = njit(cache=True, fastmath=True, error_model="numpy")
_inlined = njit(fastmath=True, error_model="numpy", forceinline=True)


class Clusters(NamedTuple):
    """Each level is (groups, 5, GROUP). Member m of branch group b bounds leaf group `firsts[b] + m`."""

    leaves: Array
    branches: Array
    roots: Array
    firsts: Array


def nearby_order(centres: Array) -> Array:
    """An order in which neighbours in space mostly follow each other."""
    return np.sort(_morton_keys(centres)) & 0xFFFFFFFF


@_kernel
def _morton_keys(centres: Array) -> Array:
    steps, keys = np.arange(2**LEVELS), np.arange(len(centres))
    spaced = np.zeros_like(steps)
    for bit in range(LEVELS):
        spaced |= (steps >> bit & 1) << 3 * bit
    for n in range(len(centres)):
        for axis in range(3):
            cell = min(max(int(centres[n, axis] / CELL + 2 ** (LEVELS - 1)), 0), 2**LEVELS - 1)
            keys[n] |= spaced[cell] << 32 + axis
    return keys


def cluster(centres: Array, radii: Array) -> tuple[Clusters, Array]:
    """Group spheres that are in `nearby_order`. Also gives the sphere in each slot of `leaves`, or -1."""
    leaves, members, bounds = _group(np.column_stack([centres, radii]), LEAF_WIDTH)
    branches, below, bounds = _group(bounds, BRANCH_WIDTH)
    return Clusters(leaves, branches, _group(bounds, 1e9)[0], below[:, 0].copy()), members


@_kernel
def _group(spheres: Array, width: float) -> tuple[Array, Array, Array]:
    """Runs of spheres as groups, the rows that went into each, and a sphere round each."""
    starts, count = np.zeros(len(spheres) + 1, np.int64), 0
    for n in range(len(spheres)):
        first = starts[max(count - 1, 0)]
        x, y, z = (
            spheres[n, 0] - spheres[first, 0],
            spheres[n, 1] - spheres[first, 1],
            spheres[n, 2] - spheres[first, 2],
        )
        if n == 0 or n - first == GROUP or x * x + y * y + z * z > width * width:
            starts[count], count = n, count + 1
    starts[count] = len(spheres)
    groups, members, bounds = np.zeros((count, 5, GROUP), _F), np.full((count, GROUP), -1), np.zeros((count, 4))
    groups[:, :3] = _NOWHERE
    for group in range(count):
        first, end = starts[group], starts[group + 1]
        for axis in range(3):
            low = high = spheres[first, axis]
            for n in range(first, end):
                groups[group, axis, n - first] = spheres[n, axis]
                low, high = min(low, spheres[n, axis]), max(high, spheres[n, axis])
            bounds[group, axis] = (low + high) / 2
        for n in range(first, end):
            groups[group, ARM_RADIUS, n - first] = groups[group, TOOL_RADIUS, n - first] = spheres[n, 3]
            members[group, n - first] = n
            x, y, z = (
                spheres[n, 0] - bounds[group, 0],
                spheres[n, 1] - bounds[group, 1],
                spheres[n, 2] - bounds[group, 2],
            )
            bounds[group, 3] = max(bounds[group, 3], np.sqrt(x * x + y * y + z * z) + spheres[n, 3])
    return groups, members, bounds


@_inlined
def as_segment(rows: Array, n: int) -> tuple[_F, ...]:
    """A row of start and vector, in the form that `measure` takes."""
    dx, dy, dz = _F(rows[n, 3]), _F(rows[n, 4]), _F(rows[n, 5])
    return _F(rows[n, 0]), _F(rows[n, 1]), _F(rows[n, 2]), dx, dy, dz, _F(1) / (dx * dx + dy * dy + dz * dz + _F(1e-12))


@_inlined
def measure(groups: Array, group: int, radius_row: int, segment: tuple[_F, ...], out: Array, row: int) -> None:
    """Write each member's gap to a segment into one row of `out`."""
    x, y, z, dx, dy, dz, scale = segment
    for m in range(GROUP):
        px, py, pz = groups[group, 0, m] - x, groups[group, 1, m] - y, groups[group, 2, m] - z
        along = min(max((px * dx + py * dy + pz * dz) * scale, _F(0)), _F(1))
        px, py, pz = px - along * dx, py - along * dy, pz - along * dz
        out[row, m] = np.sqrt(px * px + py * py + pz * pz) - groups[group, radius_row, m]


@_inlined
def nearest(
    clusters: Clusters, radius_row: int, segment: tuple[_F, ...], sight: float, hint: int, gaps: Array
) -> tuple[_F, int]:
    """The least gap to a segment, up to `sight`, and the leaf group that has it.

    `hint` is a likely group, or -1, and comes back if nothing is in sight. `gaps` is scratch space (3, GROUP).
    """
    leaves, branches, roots, firsts = clusters
    least, found = _F(sight), hint
    if hint >= 0:
        measure(leaves, hint, radius_row, segment, gaps, 2)
        for m in range(GROUP):
            least = min(least, gaps[2, m])
    for root in range(len(roots)):
        measure(roots, root, ARM_RADIUS, segment, gaps, 0)
        for branch in range(GROUP):
            if gaps[0, branch] < least:
                measure(branches, root * GROUP + branch, ARM_RADIUS, segment, gaps, 1)
                for member in range(GROUP):
                    if gaps[1, member] < least:
                        leaf, before = firsts[root * GROUP + branch] + member, least
                        measure(leaves, leaf, radius_row, segment, gaps, 2)
                        for m in range(GROUP):
                            least = min(least, gaps[2, m])
                        found = leaf if least < before else found
    return least, found
