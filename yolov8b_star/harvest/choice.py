"""Which fruit to try next, from which side, and where to let go of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from yolov8b_star.config import HarvestConfig
from yolov8b_star.geometry import frame_along, unit
from yolov8b_star.planning.kernel import path_cost, tool_gaps
from yolov8b_star.planning.planner import Planner
from yolov8b_star.planning.scene import WOOD_RADIUS, Scene
from yolov8b_star.values import Array, Fruit

STANDOFF = 0.08
"""The length of the straight final approach."""
MAX_APPROACH_TURN = 0.6
MIN_VISIBLE = 0.3
SAME_FRUIT = 0.035
"""Tries are counted by place, since a fruit may get a new track after the arm has hidden it."""
DIRECTIONS_TRIED, GOALS = 12, 4
SQUEEZE_COST = 100.0
"""Per metre by which a fruit would cut into the margin as it is pulled out."""
OVERHEAD_SQUEEZE = 0.03
"""Fruit hang below their wood, seen or not, so one pulled straight up is assumed to cut this far into it."""
RELEASE_HEIGHT = 0.09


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


def rank_fruit(fruits: Sequence[Fruit], tried: Sequence[Array], now: float, settings: HarvestConfig) -> list[Fruit]:
    """Ripe fruit worth a try: untried before tried, in view before hidden, near before far."""
    places, scored = np.reshape(tried, (-1, 3)), []
    for fruit in fruits:
        tries = (np.linalg.norm(places - fruit.centre, axis=1) < SAME_FRUIT).sum()
        if (
            fruit.ripeness >= settings.min_ripeness
            and fruit.visible >= MIN_VISIBLE
            and tries < settings.tries_per_fruit
        ):
            scored.append(
                (tries + 0.3 * (now - fruit.seen_at > 0.5) + np.linalg.norm(fruit.centre) - 0.4 * fruit.visible, fruit)
            )
    return [fruit for _, fruit in sorted(scored, key=lambda pair: pair[0])]


def find_approaches(planner: Planner, scene: Scene, fruit: Fruit, joints: Array) -> list[Approach]:
    """The few least risky ways in to a fruit that the whole arm can follow."""
    body, field = planner.prepare(scene, joints, target=fruit)
    shoulder = planner.arm.chain.parent_from_joint[0, :3, 3]
    directions = APPROACH_FAN @ frame_along(fruit.centre - shoulder).T
    touches = fruit.centre - directions * fruit.diameter / 2
    tool_length = np.linalg.norm(np.diff(body.ends[body.first_tool], axis=0))
    gaps = tool_gaps(field, np.hstack([touches, -directions * (tool_length + STANDOFF)]), body.radii[body.first_tool])
    # On the way out the fruit itself needs room, and its stalk zone is no longer an excuse.
    solid = field._replace(
        ignored_by_tool=field.ignored_by_tool & (field.radii > planner.settings.margin + 2 * WOOD_RADIUS)
    )
    exits = np.hstack([touches, -directions * (STANDOFF - fruit.diameter / 2)])
    squeezes = np.maximum(0, -tool_gaps(solid, exits, fruit.diameter / 2))
    squeezes += OVERHEAD_SQUEEZE * np.maximum(0, -directions[:, 2])
    found = []
    for index in np.argsort(np.where(gaps > 0, squeezes - np.minimum(gaps, 0.02), np.inf), kind="stable")[
        : min(DIRECTIONS_TRIED, (gaps > 0).sum())
    ]:
        direction, touch = directions[index], touches[index]
        for outside in planner.aimer.solutions(touch - direction * STANDOFF, direction, joints)[:4]:
            inside = planner.aimer.nearest(touch, direction, outside, MAX_APPROACH_TURN)
            if inside is not None and (cost := path_cost(body, field, np.array([outside, inside]))) >= 0:
                danger = cost / np.linalg.norm(inside - outside) + SQUEEZE_COST * squeezes[index]
                found.append((danger + 0.6 * np.linalg.norm(outside - joints), Approach(outside, direction)))
    return [approach for _, approach in sorted(found, key=lambda pair: pair[0])[:GOALS]]


def release_goals(planner: Planner, scene: Scene, joints: Array, held_radius: float) -> list[Array]:
    """The nearest free joints that hold a fruit just above the bin."""
    body, field = planner.prepare(scene, joints, held_radius=held_radius)
    rim, goals = planner.arm.bin_rim, []
    for spot in rim + np.array([(0, 0, RELEASE_HEIGHT), (-0.12, 0.05, RELEASE_HEIGHT), (0.12, 0.05, RELEASE_HEIGHT)]):
        for direction in _fan([(0, 1), (40, 6)]) @ frame_along(unit(rim) * 0.6 - (0, 0, 1)).T:
            goals += list(planner.aimer.solutions(spot - direction * held_radius, direction, joints))
    goals.sort(key=lambda goal: np.linalg.norm(goal - joints))
    return list(islice((goal for goal in goals if path_cost(body, field, goal[None]) >= 0), GOALS))
