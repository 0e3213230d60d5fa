"""Fruit that keep their identity from frame to frame, and are remembered while hidden.

A box starts a track. From then on the fruit is measured in every frame that shows it, with or without a box.
Each sways about an average place, and a Kalman filter on that model steadies its depth.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from yolov8b_star.geometry import unit
from yolov8b_star.perception.centres import MIN_BELIEF, Sighter, are_repeats, are_sound, as_fruits, beliefs
from yolov8b_star.perception.spreading import as_sightings
from yolov8b_star.values import Array, Fruit

GATE = 0.045
"""The farthest that a sighting may be from where its fruit was expected."""
RIPENESS_GAP = 0.03
"""A green sighting counts as this much farther from a ripe track, which would otherwise pass it off as ripe."""
CONFIRMING_SIGHTINGS = 4
SMOOTHING = 0.04
SWAY_TIME, LEAST_SWAY = 0.5, 0.0025
"""How long a swing away from the average place lasts, and the least that it is taken to be along each axis."""
RECENT, MEMORY = 0.3, 60.0
MAX_ABSENCES = 8
VISIBLE_TO_REPORT, VISIBLE_TO_KEEP = 0.3, 0.26
"""A fruit that shows less of itself is too often centimetres out."""
CLEAR, MIN_CLEAR_FRUIT, SMALL = 0.7, 5, 0.85
SCORE_WITHOUT_BOX = 0.1

_AVERAGED = ("diameter", "ripeness", "visible", "behind_robot", "common", "score", "tint", "covariance")
_TRACK = np.dtype(
    [(name, "f8") for name in (*_AVERAGED[:-2], "sway_variance", "seen_at")]
    + [(name, "f8", 3) for name in ("centre", "measured", "average", "tint")]
    + [(name, "f8", (3, 3)) for name in ("covariance", "wander")]
    + [(name, "i8") for name in ("id", "sightings", "absences", "reported")]
)
"""`wander` is the filter's own covariance, to which the outline's lasting `covariance` adds."""


class FruitTracker:
    """Matches each frame's sightings to known fruit."""

    def __init__(self, ids: Iterator[int]) -> None:
        self._ids, self._tracks, self._stamp = ids, np.zeros(0, _TRACK), 0.0

    def update(self, sighter: Sighter, boxed: Array, look_past: Callable[[Array], Array]) -> tuple[Fruit, ...]:
        """The confirmed fruit. One is forgotten once the camera has often seen through its place."""
        stamp = sighter.frame.stamp
        self._predict(stamp)
        tracks, rows, sightings = self._match(sighter, boxed)
        tracks["absences"] += look_past(tracks["centre"].copy()) > tracks["diameter"] / 2
        tracks[rows] = _corrected(tracks[rows], sightings, sighter.base_from_camera[:3, 3], stamp)
        # A fruit is remembered for longer the more often it was seen, so a false one soon goes.
        confirmed = tracks["sightings"] >= CONFIRMING_SIGHTINGS
        memory = np.where(confirmed, np.minimum(MEMORY, RECENT * tracks["sightings"]), RECENT)
        tracks["reported"] = confirmed & _shows_enough(tracks) & (beliefs(tracks) > MIN_BELIEF)
        tracks = tracks[(stamp - tracks["seen_at"] <= memory) & (tracks["absences"] < MAX_ABSENCES)]
        self._tracks = tracks[~are_repeats(tracks["centre"], tracks["diameter"])]
        shown = self._tracks[self._tracks["reported"] > 0]
        covariances = shown["covariance"] + shown["wander"] + sighter.calibration_covariances(shown["centre"])
        return as_fruits(shown["id"].tolist(), shown, covariances, shown["seen_at"])

    def measured(self) -> Array:
        """The reported fruit that the last frame showed, unfiltered, as rows of `spreading.SIGHTING`."""
        seen = (self._tracks["reported"] > 0) & (self._tracks["seen_at"] == self._stamp)
        return as_sightings(self._tracks[seen])

    def forget_near(self, point: Array, distance: float) -> None:
        """Drop the fruit that the cup has taken."""
        self._tracks = self._tracks[np.linalg.norm(self._tracks["centre"] - point, axis=1) > distance]

    def _predict(self, stamp: float) -> None:
        tracks, kept = self._tracks, np.exp(-abs(stamp - self._stamp) / SWAY_TIME)
        tracks["centre"] = tracks["average"] + kept * (tracks["centre"] - tracks["average"])
        sway = (tracks["sway_variance"] + LEAST_SWAY**2)[:, None, None] * np.eye(3)
        tracks["wander"] = kept**2 * tracks["wander"] + (1 - kept**2) * sway
        self._stamp = stamp

    def _match(self, sighter: Sighter, boxed: Array) -> tuple[Array, Array, Array]:
        """The tracks with a new one for each unclaimed box, the rows of those seen, and their sightings."""
        known, distances = self._tracks, cdist(self._tracks["centre"], boxed["centre"])
        distances += RIPENESS_GAP * (known["ripeness"][:, None] - boxed["ripeness"]) ** 2
        rows, columns = linear_sum_assignment(np.minimum(distances, GATE))
        near = distances[rows, columns] < GATE
        rows, columns = rows[near], columns[near]
        fresh = np.delete(boxed, columns)
        born = np.zeros(len(fresh), _TRACK)
        born["id"], born["centre"], born["wander"] = np.fromiter(self._ids, int, len(born)), fresh["centre"], np.eye(3)
        others = np.delete(np.arange(len(known)), rows)
        again = sighter.again(known["centre"][others], known["diameter"][others], known["tint"][others])
        again["ripeness"], again["score"] = known["ripeness"][others], SCORE_WITHOUT_BOX
        found = are_sound(again) & (again["visible"] > known["visible"][others] / 2)
        rows = np.concatenate([rows, len(known) + np.arange(len(born)), others[found]])
        return np.concatenate([known, born]), rows, np.concatenate([boxed[columns], fresh, again[found]])


def _shows_enough(tracks: Array) -> Array:
    """A glimpse of a fruit passes for a small one, so it counts as a share of one that is small for its crop."""
    clear = tracks["diameter"][tracks["visible"] > CLEAR]
    small = SMALL * np.median(clear) if len(clear) >= MIN_CLEAR_FRUIT else 0.0
    shown = tracks["visible"] * (tracks["diameter"] / np.maximum(tracks["diameter"], small)) ** 2
    is_new = shown * (1 - tracks["behind_robot"]) >= VISIBLE_TO_REPORT
    return is_new | (tracks["reported"] > 0) & (shown >= VISIBLE_TO_KEEP)


def _corrected(tracks: Array, sightings: Array, eye: Array, stamp: float) -> Array:
    rays, surprise = unit(sightings["centre"] - eye), sightings["centre"] - tracks["centre"]
    # A fruit that has jumped sideways, where noise is small, has probably jumped in depth too.
    jump = ((surprise**2).sum(axis=1) - (surprise * rays).sum(axis=1) ** 2) / 4
    wander = tracks["wander"] + jump[:, None, None] * np.eye(3)
    noise = sightings["noise_variance"][:, None, None] * rays[:, :, None] * rays[:, None] + sightings["covariance"]
    gain = wander @ np.linalg.inv(wander + noise + 0.0005**2 * np.eye(3))
    tracks["centre"] += (gain @ surprise[:, :, None])[:, :, 0]
    tracks["wander"], tracks["measured"] = wander - gain @ wander, sightings["centre"]
    tracks["sightings"] += 1
    tracks["seen_at"], tracks["absences"] = stamp, 0
    weight = np.maximum(1 / tracks["sightings"], SMOOTHING)
    for name in _AVERAGED:
        tracks[name] += ((sightings[name] - tracks[name]).T * weight).T
    tracks["average"] += weight[:, None] * (sightings["centre"] - tracks["average"])
    swing = ((tracks["centre"] - tracks["average"]) ** 2).mean(axis=1)
    tracks["sway_variance"] += weight * (swing - tracks["sway_variance"])
    return tracks
