"""A tree's bare wood and fruit, and the CSV files that measured trees come in."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import nearest_on_segments
from yolov8b_star.tables import read_table
from yolov8b_star.values import Array

COLUMNS = ["px", "py", "pz", "vx", "vy", "vz", "r"]
TWIG_RADIUS = 0.006
MAX_BRANCHES, MAX_FRUIT = 10_000, 2_000
MAX_EXTENT, MAX_WOOD_LENGTH = 15.0, 2_000.0


@dataclass(frozen=True)
class Tree:
    """Cylinders from `starts` along `vectors`, and fruit from `stems` along `fruit_axes`. z is up from the ground."""

    starts: Array
    vectors: Array
    radii: Array
    stems: Array
    fruit_axes: Array

    @property
    def lengths(self) -> Array:
        return np.linalg.norm(self.vectors, axis=1)

    @property
    def is_twig(self) -> Array:
        return self.radii <= TWIG_RADIUS

    @property
    def fruit_centres(self) -> Array:
        return self.stems + self.fruit_axes / 2

    @property
    def fruit_radii(self) -> Array:
        return np.linalg.norm(self.fruit_axes, axis=1) / 2

    def wood_gaps(self, point: Array) -> Array:
        """The distance from a point to the surface of each cylinder."""
        return (
            np.linalg.norm(nearest_on_segments(point[None], self.starts, self.vectors)[0] - point, axis=1) - self.radii
        )


def read_tree(path: Path) -> Tree:
    """The tree in NAME_branches.csv and the NAME_fruit.csv beside it."""
    wood = _read_table(path, "branches", MAX_BRANCHES)
    fruit_name, renamed = re.subn(r"_branches(\.csv)$", r"_fruit\1", path.name, flags=re.IGNORECASE)
    if not renamed:
        raise HarvestError(f"{path}: give a file named NAME_branches.csv, with NAME_fruit.csv beside it")
    beside = (file for file in sorted(path.parent.iterdir()) if file.name.lower() == fruit_name.lower())
    fruit_path = next(beside, path.with_name(fruit_name))
    fruit = _read_table(fruit_path, "fruit", MAX_FRUIT)
    wood = wood[np.linalg.norm(wood[:, 3:6], axis=1) > 1e-6]
    tree = Tree(wood[:, :3], wood[:, 3:6], wood[:, 6], fruit[:, :3], fruit[:, 3:6])
    if not 0 < tree.lengths.sum() <= MAX_WOOD_LENGTH:
        raise HarvestError(
            f"{path}: holds {tree.lengths.sum():.0f} m of wood; a tree needs some, and at most {MAX_WOOD_LENGTH:.0f} m"
        )
    if not ((tree.radii > 0) & (tree.radii <= 0.5)).all():
        raise HarvestError(f"{path}: every r must be above 0 and at most 0.5; give radii in metres")
    if not ((tree.fruit_radii > 0) & (tree.fruit_radii <= 0.25)).all():
        raise HarvestError(f"{fruit_path}: every fruit's axis v must be above 0 and at most 0.5 long; give metres")
    return tree


def _read_table(path: Path, what: str, max_rows: int) -> Array:
    rows = read_table(path, what, COLUMNS, max_rows)
    table = np.array([[row.number(column) for column in COLUMNS] for row in rows])
    for line, column in np.argwhere(np.abs(table) > MAX_EXTENT)[:1]:
        found = f"{rows[line].place}: {COLUMNS[column]} is {table[line, column]:g}"
        raise HarvestError(f"{found}; give metres from the foot of the trunk, at most {MAX_EXTENT:g}")
    return table
