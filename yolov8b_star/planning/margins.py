"""How near the arm may come to each sphere in one move: while searching, and in the check of the finished curve."""

from typing import NamedTuple

import numpy as np

from yolov8b_star.planning.body import ROBOT_MARGIN
from yolov8b_star.planning.clusters import ARM_RADIUS
from yolov8b_star.planning.kernel import Body, Field, robot_gaps, sphere_distances
from yolov8b_star.planning.scene import Scene
from yolov8b_star.values import Array, Fruit

SEARCH_CUT, CHECK_CUT = 0.002, 0.0007
ALLOWANCE = 0.003
"""The finished curve may use this much of a margin, since the search's own path may cut into it."""
LEAST_GAP = 0.0012
"""Less the check's cut and the sag of its chords, this still leaves a gap."""
EASE = 0.0005
STALK_ZONE = 0.006
"""The tool may touch wood this near the surface of the fruit that it is picking, since the fruit hangs from it."""


class Margins(NamedTuple):
    """The kernel's inputs for one move."""

    body: Body
    search: Field
    check: Field


def margins_from(
    body: Body,
    scene: Scene,
    joints: Array,
    room: tuple[float, float],
    risk_weight: float,
    target: Fruit | None,
    escape: bool,
) -> Margins:
    """`room` is the fixed margin and the number of spreads. What is within it at `joints` may be left, but not neared.

    The tool, and only the tool, may touch `target` and its stalk. With `escape`, an overlap may be left too.
    """
    clusters, members = scene.clustered(*room)
    solid = np.repeat(np.append(scene.radii, 0).astype(np.float32)[members][:, None], 2, axis=1)
    distances = sphere_distances(body, clusters.leaves, joints)
    searched, checked = clusters.leaves.copy(), clusters.leaves.copy()
    radii = np.minimum(searched[:, ARM_RADIUS:], distances - EASE)
    if target:
        away = (
            np.linalg.norm(clusters.leaves[:, :3] - target.centre.astype(np.float32)[:, None], axis=1)
            - target.diameter / 2
        )
        tracks = np.append(scene.tracks, 0)[members]
        ignored = (tracks == target.track) | (away < np.where(tracks == 0, STALK_ZONE, 0))
        radii[:, 1][ignored] = solid[:, 1][ignored] = -1
    least = np.minimum(solid + LEAST_GAP, distances - ALLOWANCE) if escape else solid + LEAST_GAP
    searched[:, ARM_RADIUS:], checked[:, ARM_RADIUS:] = radii, np.maximum(radii - ALLOWANCE, least)
    robot_margin = min(ROBOT_MARGIN, float(robot_gaps(body, joints).min()) - EASE)
    spreads = np.append(scene.spreads, 0)[members[:, 0]]
    search = Field(
        clusters._replace(leaves=searched), spreads, scene.unseen_depths, robot_margin, SEARCH_CUT, float(risk_weight)
    )
    robot_margin = max(robot_margin - ALLOWANCE, LEAST_GAP)
    return Margins(
        body,
        search,
        search._replace(clusters=clusters._replace(leaves=checked), robot_margin=robot_margin, cut=CHECK_CUT),
    )
