"""Tracks measured from rendered images, beside the true motion of what they follow."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from yolov8b_star.geometry import nearest_on_segments
from yolov8b_star.sim.filming import Film
from yolov8b_star.sim.orchard import Orchard
from yolov8b_star.sim.wind import TICK
from yolov8b_star.values import Array, Tracks

VOTES = 5


@dataclass(frozen=True)
class Clip:
    """N tracks in F frames, in the base frame. `measured` (N, F, 3) is NaN where a track was not seen.

    Each track stands for the point of its bough that, on average, lies where it was measured. So `true`
    (N, ticks, 3) leaves out a track's constant error, which no forecast could know, but not its slipping.
    """

    stamps: Array
    ids: Array
    measured: Array
    true: Array
    boughs: Array
    resting: Array
    """Each track's point on the resting tree, in the world."""

    @property
    def ticks(self) -> Array:
        return np.round(self.stamps / TICK).astype(int)

    def frames(self) -> Iterator[Tracks]:
        """What the localizer gave."""
        for stamp, points in zip(self.stamps.tolist(), self.measured.transpose(1, 0, 2), strict=True):
            seen = np.isfinite(points[:, 0])
            yield Tracks(stamp, self.ids[seen], points[seen])

    def future(self, ids: Array, frame: int, ahead: Array) -> Array:
        """Where these tracks truly are (N, H, 3) at times after one frame."""
        return self.true[
            np.searchsorted(self.ids, ids)[:, None], self.ticks[frame] + np.round(ahead / TICK).astype(int)
        ]


def record_clip(film: Film, seconds: float, seconds_after: float) -> Clip:
    """Film for a time, then let the tree sway on unseen."""
    frames = [percept.tracks for percept in film.percepts(seconds)]
    for _ in range(round(seconds_after / TICK)):
        film.tick()
    ids, stamps = np.unique(np.concatenate([frame.ids for frame in frames])), np.array([f.stamp for f in frames])
    measured = np.full((len(ids), len(frames), 3), np.nan)
    for number, frame in enumerate(frames):
        measured[np.searchsorted(ids, frame.ids), number] = frame.points
    base_from_resting = np.linalg.inv(film.world.world_from_base) @ np.array(film.boughs)
    resting_from_base = np.linalg.inv(base_from_resting[np.round(stamps / TICK).astype(int)])
    boughs, resting = np.zeros(len(ids), int), np.zeros((len(ids), 3))
    for row, points in enumerate(measured):
        seen = np.isfinite(points[:, 0])
        places = np.einsum("fbij,fj->fbi", resting_from_base[seen, :, :3, :3], points[seen])
        places += resting_from_base[seen, :, :3, 3]
        boughs[row] = _nearest_bough(film.world.orchard, places[:: 1 + len(places) // VOTES])
        resting[row] = places[:, boughs[row]].mean(axis=0)
    return Clip(stamps, ids, measured, carried(base_from_resting, boughs, resting), boughs, resting)


def carried(poses: Array, boughs: Array, resting: Array) -> Array:
    """The paths (N, T, 3) of resting points on their boughs, whose poses are (T, boughs, 4, 4)."""
    return np.einsum("tnij,nj->nti", poses[:, :, :3][:, boughs], np.column_stack([resting, np.ones(len(boughs))]))


def _nearest_bough(orchard: Orchard, places: Array) -> int:
    """`places` (F, boughs, 3) says where a track would rest, in several frames, if it were on each bough."""
    tree, gaps = orchard.tree, np.full(len(orchard.boughs), np.inf)
    for bough, points in enumerate(places.transpose(1, 0, 2)):
        wood, fruit = orchard.boughs.of_wood == bough, orchard.fruit_boughs == bough
        starts = np.vstack([tree.starts[wood], tree.fruit_centres[fruit]])
        vectors, radii = (
            np.concatenate([each[wood], np.zeros((fruit.sum(), *each.shape[1:]))])
            for each in (tree.vectors, tree.radii)
        )
        distances = np.linalg.norm(nearest_on_segments(points, starts, vectors) - points[:, None], axis=2) - radii
        gaps[bough] = distances.min(axis=1).mean()
    return int(gaps.argmin())
