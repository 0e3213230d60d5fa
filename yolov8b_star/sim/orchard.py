"""The one description of a tree in its weather, from which both simulators are built."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from yolov8b_star.config import SimConfig
from yolov8b_star.sim.boughs import Boughs, divide
from yolov8b_star.sim.peach import grow_peach
from yolov8b_star.sim.tree import Tree, read_tree
from yolov8b_star.sim.wind import TIP_SWAY, Springs, tune_springs
from yolov8b_star.values import Array

UNRIPE_SHARE = 0.2
_STREAMS = ["shape", "ripeness", "springs", "looks", "wind", "camera", "calibration", "renders"]


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers for one purpose, so that drawing more for one never changes another."""
    return np.random.default_rng([seed, _STREAMS.index(purpose)])


@dataclass(frozen=True)
class Orchard:
    """A tree at the world's origin. `fruit_wood` is the cylinder that each fruit hangs from."""

    seed: int
    tree: Tree
    boughs: Boughs
    springs: Springs
    fruit_wood: Array
    ripe: Array

    @property
    def fruit_boughs(self) -> Array:
        return self.boughs.of_wood[self.fruit_wood]


def plant(settings: SimConfig) -> Orchard:
    """The orchard that the settings describe."""
    seed = settings.seed
    tree = read_tree(Path(settings.tree)) if settings.tree else grow_peach(stream(seed, "shape"))
    boughs = divide(tree)
    fruit_wood = np.array([tree.wood_gaps(stem).argmin() for stem in tree.stems])
    springs = tune_springs(tree, boughs, fruit_wood, TIP_SWAY[settings.wind], stream(seed, "springs"))
    ripe = stream(seed, "ripeness").permutation(len(tree.stems)) >= round(UNRIPE_SHARE * len(tree.stems))
    return Orchard(seed, tree, boughs, springs, fruit_wood, ripe)
