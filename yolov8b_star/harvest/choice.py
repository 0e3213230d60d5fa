"""Which fruit to try next, from which side, and where to let go of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from yolov8b_star.config import HarvestConfig
from yolov8b_star.geometry import frame_along
from yolov8b_star.planning.kernel import NO_LIMIT, path_cost, tool_gaps
from yolov8b_star.planning.planner import Planner
from yolov8b_star.planning.scene import Scene
from yolov8b_star.values import Array, Fruit

STANDOFF = 0.08
"""The length of the straight final approach."""
MAX_APPROACH_TURN = 0.6
MIN_VISIBLE = 0.3
MAX_EXTRA_SPREAD = 0.008
"""A fruit whose place is this much less sure than the median's is often two, or of another size, and gets bruised."""
SAME_FRUIT = 0.035
"""Tries are counted by place as well as by track, since a fruit may get a new one after the arm has hidden it."""
SOLUTIONS_TRIED, WAYS_COMPARED, GOALS = 4, 12, 4
SQUEEZE_COST = 150.0
"""Per metre by which a fruit would cut into the margin as it is pulled out."""
OVERHEAD_SQUEEZE = 0.03
"""Fruit hang below their wood, seen or not, so one pulled straight up is assumed to cut this far into it."""
SAME_WAY, RETRY_SQUEEZE = np.radians(25), 0.03
"""A direction this near one that has failed counts as this much squeeze."""
RELEASE_SPOT = np.array([0.12, 0.05, 0.11])
"""From the middle of the bin's rim, toward the tree."""
LOOKING_TURN = np.radians(60)


def _fan(rings: Sequence[tuple[float, int]]) -> Array:
    """Unit vectors round z: for each ring, its angle from z in degrees and how many."""
    angles = np.radians([(tilt, 360 * n / count) for tilt, count in rings for n in range(count)])
    return np.column_stack(
        [np.sin(angles[:, 0]) * np.cos(angles[:, 1]), np.sin(angles[:, 0]) * np.sin(angles[:, 1]), np.cos(angles[:, 0])]
    )


APPROACH_FAN = _fan([(0, 1), (22, 6), (44, 12), (66, 14)])


@dataclass(frozen=True)
class Approach:
    """The joints at which the cup faces a fruit from STANDOFF away, and the direction in which it then moves."""

    joints: Array
    direction: Array


class Try(NamedTuple):
    """Which fruit was tried for, where, and from which direction."""

    track: int
    place: Array
    direction: Array


def _tries_for(fruit: Fruit, tried: Sequence[Try]) -> list[Try]:
    return [each for each in tried if each.track == fruit.track or math.dist(each.place, fruit.centre) < SAME_FRUIT]


def aside(home: Array) -> Array:
    """The arm turned on its base, so that the camera sees what it hid at `home`."""
    return np.append(home[0] - np.copysign(LOOKING_TURN, home[0]), home[1:])


def rank_fruit(fruits: Sequence[Fruit], tried: Sequence[Try], now: float, settings: HarvestConfig) -> list[Fruit]:
    """Ripe fruit worth a try: untried before tried, in view before hidden, near before far."""
    scored, variances = [], [fruit.covariance.trace() for fruit in fruits]
    most = np.median(variances or 0) + MAX_EXTRA_SPREAD**2
    for fruit, variance in zip(fruits, variances, strict=True):
        tries = len(_tries_for(fruit, tried))
        if (
            fruit.ripeness >= settings.min_ripeness
            and fruit.visible >= MIN_VISIBLE
            and variance <= most
            and tries < settings.tries_per_fruit
        ):
            scored.append(
                (tries + 0.3 * (now - fruit.seen_at > 0.5) + np.linalg.norm(fruit.centre) - 0.4 * fruit.visible, fruit)
            )
    return [fruit for _, fruit in sorted(scored, key=lambda pair: pair[0])]


def too_lively(scene: Scene, max_spread: float) -> set[int]:
    """The fruit whose sway is forecast so loosely that they would swing into the cup, and be bruised."""
    return set(scene.tracks[scene.spreads > max_spread].tolist())


def find_approaches(
    planner: Planner, scene: Scene, fruit: Fruit, joints: Array, tried: Sequence[Try] = (), max_risk: float = np.inf
) -> list[Approach]:
    """The few least risky ways in to a fruit that the whole arm can follow, with a mean risk up to `max_risk`."""
    fruit = replace(fruit, centre=next(iter(scene.centres[scene.tracks == fruit.track]), fruit.centre))
    body, field, _ = planner.margins(scene, joints, target=fruit)
    field, weight = field._replace(risk_weight=1.0), planner.settings.risk_weight
    directions = APPROACH_FAN @ frame_along(fruit.centre - planner.arm.chain.parent_from_joint[0, :3, 3]).T
    touches = fruit.centre - directions * fruit.diameter / 2
    tool_length = np.linalg.norm(body.ends[body.first_tool :] - planner.arm.chain.last_from_tip[:3, 3], axis=2).max()
    shafts = np.hstack([touches, -directions * (tool_length + STANDOFF)])
    gaps, risks = tool_gaps(body, field, shafts, body.radii[body.first_tool])
    squeezes = _squeezes(scene, fruit, directions, 2 * planner.settings.margin)
    for earlier in _tries_for(fruit, tried):
        squeezes += RETRY_SQUEEZE * (directions @ earlier.direction > np.cos(SAME_WAY))
    found, best_first = [], np.argsort(SQUEEZE_COST * squeezes + weight * risks, kind="stable")
    for index in best_first[gaps[best_first] > 0]:
        direction, touch = directions[index], touches[index]
        solutions = planner.aimer.solutions(touch - direction * STANDOFF, direction, joints)
        for outside in planner.aimer.keeping_elbow(solutions, joints)[:SOLUTIONS_TRIED]:
            inside = planner.aimer.nearest(touch, direction, outside, MAX_APPROACH_TURN)
            cost = -1 if inside is None else path_cost(body, field, np.array([outside, inside]), NO_LIMIT)
            if cost >= 0 and (risk := cost / np.linalg.norm(inside - outside) - 1) <= max_risk:
                danger = weight * risk + SQUEEZE_COST * squeezes[index]
                found.append((danger + 0.6 * np.linalg.norm(outside - joints), Approach(outside, direction)))
        if len(found) >= WAYS_COMPARED:
            break
    return [approach for _, approach in sorted(found, key=lambda pair: pair[0])[:GOALS]]


def _squeezes(scene: Scene, fruit: Fruit, directions: Array, margin: float) -> Array:
    """How far a fruit would cut into the margin of other things as it is pulled out against each direction."""
    radius, offsets = fruit.diameter / 2, scene.centres - fruit.centre
    near = (np.einsum("ni,ni->n", offsets, offsets) < (STANDOFF + 3 * radius) ** 2) & (scene.tracks != fruit.track)
    offsets = offsets[near]
    along = -offsets @ directions.T
    passing, squares = along.clip(0, STANDOFF), (offsets**2).sum(axis=1)[:, None]
    distances = np.sqrt(np.maximum(squares - 2 * along * passing + passing**2, 0))
    # What already touches the fruit where it hangs counts only if pulling takes it nearer.
    squeezes = (np.minimum(radius + margin + scene.radii[near, None], np.sqrt(squares)) - distances).max(
        axis=0, initial=0
    )
    return squeezes + OVERHEAD_SQUEEZE * np.maximum(0, -directions[:, 2])


def release_goals(planner: Planner, joints: Array, held_radius: float) -> Array:
    """Joints that hold a fruit just above the bin, nearest first."""
    rim = planner.arm.bin_rim
    assert rim is not None
    spot, bearing = rim + RELEASE_SPOT, np.arctan2(rim[1], rim[0])
    angles = [(bearing + np.radians(yaw), np.radians(dip)) for yaw in (-45, 0, 45, 90) for dip in (0, 35, 70)]
    ways = np.array([(np.cos(yaw) * np.cos(dip), np.sin(yaw) * np.cos(dip), -np.sin(dip)) for yaw, dip in angles])
    goals = np.vstack([planner.aimer.solutions(spot - way * held_radius, way, joints) for way in ways])
    return planner.aimer.keeping_elbow(goals[np.argsort(np.linalg.norm(goals - joints, axis=1))], joints)
