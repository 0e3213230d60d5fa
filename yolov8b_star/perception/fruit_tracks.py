"""Fruit that keep their identity from frame to frame, and are remembered while hidden."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from yolov8b_star.perception.centres import Sighting
from yolov8b_star.values import Array, Fruit

GATE = 0.05
"""The farthest that a sighting may be from where its fruit was."""
CONFIRMING_SIGHTINGS = 4
SMOOTHING = 0.04
RECENT, MEMORY = 0.3, 60.0
MAX_ABSENCES = 8


@dataclass
class _Track:
    id: int
    last: Sighting
    seen_at: float
    average: Array
    """Of x, y, z, diameter, ripeness and visible share."""
    sway_variance: float = 0.0
    sightings: int = 0
    absences: int = 0

    def see(self, sighting: Sighting, stamp: float) -> None:
        self.sightings += 1
        weight = max(1 / self.sightings, SMOOTHING)
        self.average += weight * (
            np.array([*sighting.centre, sighting.diameter, sighting.ripeness, sighting.visible]) - self.average
        )
        self.sway_variance += weight * (((sighting.centre - self.average[:3]) ** 2).mean() - self.sway_variance)
        self.last, self.seen_at, self.absences = sighting, stamp, 0

    def expected(self, stamp: float) -> Array:
        return self.last.centre if stamp - self.seen_at < RECENT else self.average[:3]

    def fruit(self, stamp: float) -> Fruit:
        centre, covariance = self.last.centre, self.last.covariance
        if self.seen_at < stamp:
            centre, covariance = self.average[:3].copy(), covariance + self.sway_variance * np.eye(3)
        diameter, ripeness, visible = self.average[3:].tolist()
        return Fruit(self.id, centre, covariance, diameter, ripeness, visible, self.seen_at)


class FruitTracker:
    """Matches each frame's sightings to known fruit."""

    def __init__(self, ids: Iterator[int]) -> None:
        self._ids = ids
        self._tracks: list[_Track] = []

    def update(
        self, stamp: float, sightings: Sequence[Sighting], look_past: Callable[[Array], Array]
    ) -> tuple[Fruit, ...]:
        """The confirmed fruit. One is forgotten once the camera has often seen through its place."""
        expected = np.array([track.expected(stamp) for track in self._tracks]).reshape(-1, 3)
        seen = np.array([sighting.centre for sighting in sightings]).reshape(-1, 3)
        distances = np.linalg.norm(expected[:, None] - seen, axis=2)
        for track, beyond, nearest in zip(
            self._tracks, look_past(expected), distances.min(axis=1, initial=np.inf), strict=True
        ):
            # Being seen clears this count, so a sighting in its place counts only if another track claims it.
            track.absences += beyond > track.last.diameter / 2 or nearest < 0.6 * track.last.diameter
        unclaimed = set(range(len(sightings)))
        for row, column in zip(*linear_sum_assignment(np.minimum(distances, GATE)), strict=True):
            if distances[row, column] < GATE:
                self._tracks[row].see(sightings[column], stamp)
                unclaimed.remove(column)
        for column in sorted(unclaimed):
            self._tracks.append(_Track(next(self._ids), sightings[column], stamp, np.zeros(6)))
            self._tracks[-1].see(sightings[column], stamp)
        self._tracks = [track for track in self._tracks if self._is_alive(track, stamp)]
        return tuple(track.fruit(stamp) for track in self._tracks if track.sightings >= CONFIRMING_SIGHTINGS)

    def forget_near(self, point: Array, distance: float) -> None:
        """Drop the fruit that the cup has taken."""
        self._tracks = [track for track in self._tracks if np.linalg.norm(track.last.centre - point) > distance]

    @staticmethod
    def _is_alive(track: _Track, stamp: float) -> bool:
        """A fruit is remembered for longer the more often it was seen, so a false one soon goes."""
        memory = min(MEMORY, RECENT * track.sightings) if track.sightings >= CONFIRMING_SIGHTINGS else RECENT
        return stamp - track.seen_at <= memory and track.absences < MAX_ABSENCES
