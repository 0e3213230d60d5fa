"""Generated open-vase peach trees, of the size and density of measured ones."""

import numpy as np

from yolov8b_star.geometry import unit
from yolov8b_star.sim.tree import Tree
from yolov8b_star.values import Array

UP = np.array([0.0, 0.0, 1.0])
TWIG = 0.005
FRUIT_COUNT = (110, 170)

Segment = tuple[Array, Array, float]


def grow_peach(random: np.random.Generator) -> Tree:
    """A short trunk, four or five scaffolds with side limbs, and fruiting twigs along both."""
    trunk = _shoot(random, np.zeros(3), UP, random.uniform(0.4, 0.55), (0.055, 0.05), 1, 0.0)
    count, turn = random.integers(4, 6), random.uniform(0, 2 * np.pi)
    limbs, twigs = [], []
    for bearing in turn + np.arange(count) * 2 * np.pi / count + random.normal(0, 0.15, count):
        outward = np.array([np.cos(bearing), np.sin(bearing), 0.0])
        lean = outward + UP * random.uniform(0.7, 1.0)
        scaffold = _shoot(random, trunk[0][0] + trunk[0][1], lean, random.uniform(1.9, 2.3), (0.038, 0.009), 6, 0.14)
        limbs += scaffold
        for side, (start, vector, radius) in enumerate(scaffold[2:5]):
            heading = np.cross(UP, outward) * (-1) ** side + outward * random.uniform(0.2, 1.0) + UP * 0.35
            limbs += _shoot(
                random,
                start + vector * random.random(),
                heading,
                random.uniform(0.5, 0.9),
                (radius * 0.6, 0.007),
                3,
                0.15,
            )
    for start, vector, radius in limbs:
        for along in random.random(random.poisson(np.linalg.norm(vector) * 12) * (radius < 0.033)):
            heading = unit(np.cross(vector, random.normal(size=3))) + unit(vector) * 0.5
            twigs += _shoot(random, start + vector * along, heading, random.uniform(0.2, 0.55), (TWIG, TWIG), 2, -0.2)
    starts, vectors, radii = (np.array(column) for column in zip(*trunk, *limbs, *twigs, strict=True))
    return Tree(starts, vectors, radii, *_hang_fruit(random, twigs))


def _shoot(
    random: np.random.Generator,
    start: Array,
    heading: Array,
    length: float,
    radii: tuple[float, float],
    pieces: int,
    rise: float,
) -> list[Segment]:
    segments = []
    for radius in np.linspace(*radii, pieces):
        heading = unit(unit(heading) + random.normal(0, 0.09, 3))
        segments.append((start, heading * length / pieces, float(radius)))
        start, heading = start + segments[-1][1], heading + UP * rise
    return segments


def _hang_fruit(random: np.random.Generator, twigs: list[Segment]) -> tuple[Array, Array]:
    wanted = random.integers(*FRUIT_COUNT)
    stems, axes = np.empty((0, 3)), np.empty((0, 3))
    for index in random.integers(len(twigs), size=3 * wanted):
        start, vector, _ = twigs[index]
        down = unit(np.cross(vector, np.cross(random.normal(0, 0.45, 3) - UP, vector)))
        stem, axis = start + vector * random.uniform(0.15, 1) + down * TWIG, down * random.uniform(0.05, 0.072)
        gaps = np.linalg.norm(stems + axes / 2 - stem - axis / 2, axis=1) - np.linalg.norm(axes, axis=1) / 2
        if len(stems) < wanted and (gaps > np.linalg.norm(axis) / 2).all():
            stems, axes = np.vstack([stems, stem]), np.vstack([axes, axis])
    return stems, axes
