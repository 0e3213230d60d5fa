"""How much of the fruit in range the detector finds in the standard scenario's pictures, by how much of it shows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from yolov8b_star.arm import Arm
from yolov8b_star.config import SimConfig
from yolov8b_star.geometry import transform
from yolov8b_star.perception.accuracy import Matches, overlap
from yolov8b_star.perception.detector import Detector
from yolov8b_star.sim.camera import INTRINSICS
from yolov8b_star.sim.meshes import dress
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.pickable import outlines, visible_shares
from yolov8b_star.sim.raster import Light, Renderer
from yolov8b_star.sim.station import BASE_FROM_CAMERA, START_JOINTS, choose_stations, in_range
from yolov8b_star.values import Array, Detections

STATIONS, PRECISION = 4, 0.95
BANDS = {"half_or_more": (0.5, np.inf), "quarter_to_half": (0.25, 0.5)}
ON_A_FRUIT = 0.1
"""A box belongs to the fruit that it overlaps most, if by more than this."""


def recall_by_visibility(detector: Detector, scenarios: Sequence[SimConfig]) -> dict[str, Any]:
    """Recall of ripe and unripe fruit in range, at the lowest score that keeps the precision.

    A box is right if it overlaps a fruit's whole outline by half. Boxes on fruit out of range are left out.
    """
    found, truth, visible, near = [], [], [], []
    for scenario in tqdm(scenarios, "rendering", unit="tree", leave=False, disable=None):
        for rgb, boxes, shares, reachable in _pictures(scenario):
            guess = detector(rgb)
            overlaps = np.column_stack([overlap(guess.boxes_xyxy, boxes), np.full(len(guess.scores), ON_A_FRUIT)])
            kept = np.append(reachable, True)[overlaps.argmax(axis=1)]
            found.append(Detections(guess.boxes_xyxy[kept], guess.scores[kept], ("fruit",) * kept.sum()))
            truth.append(Detections(boxes, np.ones(len(boxes)), ("fruit",) * len(boxes)))
            visible.append(shares)
            near.append(reachable)
    matches, share = Matches.of(found, truth), np.hstack(visible) * np.hstack(near)
    claims = matches.claims[:, 0]
    precise = np.flatnonzero(np.cumsum(claims >= 0) >= PRECISION * np.arange(1, len(claims) + 1))
    count = precise[-1] + 1 if len(precise) else 0
    hit = np.isin(np.arange(len(share)), claims[:count])
    bands = {name: hit[(low <= share) & (share < high)] for name, (low, high) in BANDS.items()}
    return {
        "precision": PRECISION,
        "min_score": round(float(matches.found.scores[count - 1]), 3) if count else None,
        "recall": {name: round(float(hits.mean()), 3) if len(hits) else None for name, hits in bands.items()},
        "fruit": {name: len(hits) for name, hits in bands.items()},
    }


def _pictures(scenario: SimConfig) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Each station's view, and for each fruit that shows: its box, its visible share and whether it is in range."""
    orchard, arm = plant(scenario), Arm()
    renderer, still = Renderer(orchard, dress(orchard), arm), np.tile(np.eye(4), (len(orchard.boughs), 1, 1))
    centres, size = orchard.tree.fruit_centres, (INTRINSICS.width, INTRINSICS.height)
    for station in choose_stations(orchard, STATIONS):
        camera = station @ BASE_FROM_CAMERA
        picture = renderer.draw(still, centres, station @ arm.bodies(START_JOINTS), camera, INTRINSICS, Light())
        boxes = outlines(transform(np.linalg.inv(camera), centres), orchard.tree.fruit_radii, INTRINSICS)
        shares = visible_shares(picture, boxes)
        shows = shares > 0
        yield picture.rgb, boxes[shows].clip(0, size * 2), shares[shows], in_range(station, centres[shows])
