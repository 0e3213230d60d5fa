"""From one frame and its detections to fruit, moving points and the canopy, all in the base frame."""

import itertools

import numpy as np

from yolov8b_star.arm import Arm
from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import transform
from yolov8b_star.perception import surfaces
from yolov8b_star.perception.canopy import CanopyMap, outside
from yolov8b_star.perception.centres import sight_fruit
from yolov8b_star.perception.fruit_tracks import FruitTracker
from yolov8b_star.perception.wood_tracks import WoodTracker
from yolov8b_star.values import ArmState, Array, Detections, Frame, Intrinsics, Percept, Tracks

HELD_CENTRE, HELD_RADIUS = np.array([0.0, 0.0, 0.035]), 0.04
"""Where a fruit in the cup is, in the tip's frame."""
FRUIT_SKIN, RIPE_SKIN = 0.004, 0.035
"""Depth this near a fruit's surface belongs to the fruit. Ripe colour cannot be wood, so it may be farther off."""
BIN_RADIUS = 0.27


class Localizer:
    """Call it with each frame in turn.

    Args:
        base_from_camera: The pose of the camera's optical frame, from a `Calibration`.
        arm: The robot to filter out of the depth image; the shipped one by default.
        radius: Things farther from the base are left out.
    """

    def __init__(self, base_from_camera: Array, arm: Arm | None = None, radius: float = 1.5) -> None:
        self._base_from_camera, self._camera_from_base = base_from_camera, np.linalg.inv(base_from_camera)
        self._arm, self._radius = arm or Arm(), radius
        ids = itertools.count(1)
        self._fruit, self._wood, self._map = FruitTracker(ids), WoodTracker(ids, base_from_camera), CanopyMap(radius)

    def __call__(self, frame: Frame, detections: Detections, state: ArmState) -> Percept:
        """`state` is the arm's at the frame's stamp."""
        arm, camera = self._arm, frame.intrinsics
        if not frame.rgb.shape[:2] == frame.depth.shape == (camera.height, camera.width):
            sizes = (
                f"colour is {frame.rgb.shape[:2]}, depth {frame.depth.shape}, camera info {camera.height, camera.width}"
            )
            raise HarvestError(
                f"{sizes}; align depth to colour in the camera's driver, and use the colour camera's info"
            )
        capsules, radii = arm.capsules(state.joints), arm.chain.capsule_radii
        held = transform(arm.base_from_tip(state.joints), HELD_CENTRE)
        if state.holding:
            capsules, radii = np.vstack([capsules, [[held, held]]]), np.append(radii, HELD_RADIUS)
            self._fruit.forget_near(held, HELD_RADIUS * 0.75)
        kinds, hard = surfaces.classify(frame, self._base_from_camera, capsules, radii, arm.boxes, self._radius)

        def look_past(points: Array) -> Array:
            return surfaces.look_past(points, frame.depth, kinds, camera.pinhole, self._camera_from_base)

        sightings = [
            sighting
            for sighting in sight_fruit(frame, kinds, detections, self._base_from_camera)
            if self._may_hang_at(sighting.centre)
            and not (state.holding and np.linalg.norm(sighting.centre - held) < HELD_RADIUS)
        ]
        fruits = self._fruit.update(frame.stamp, sightings, look_past)
        spheres = np.array([(*fruit.centre, fruit.diameter / 2 + FRUIT_SKIN) for fruit in fruits]).reshape(-1, 4)
        is_ripe = kinds.ravel()[hard[:, 3].astype(int)] == surfaces.RIPE
        kept = np.empty(len(hard), bool)
        kept[~is_ripe] = outside(hard[~is_ripe], spheres)
        kept[is_ripe] = outside(hard[is_ripe], spheres + np.array([0, 0, 0, RIPE_SKIN]))
        hard = hard[kept]
        canopy = self._map.update(np.ascontiguousarray(hard[:, :3]), spheres, look_past)
        is_wood = np.zeros(kinds.shape, bool)
        is_wood.ravel()[hard[:, 3].astype(int)] = True
        wood_ids, wood_points = self._wood.update(frame, is_wood & (kinds == surfaces.HARD))
        seen = [fruit for fruit in fruits if fruit.seen_at == frame.stamp]
        ids = np.concatenate([np.array([fruit.track for fruit in seen], int), wood_ids])
        return Percept(
            fruits, Tracks(frame.stamp, ids, np.vstack([*(fruit.centre for fruit in seen), wood_points])), canopy
        )

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first real frame is as quick as the rest."""
        frame = Frame(
            0.0, np.zeros((16, 16, 3), np.uint8), np.ones((16, 16), np.float32), Intrinsics(16, 16, 9.0, 9.0, 8.0, 8.0)
        )
        box = Detections(np.array([[2.0, 2.0, 9.0, 9.0]]), np.ones(1), ("fruit",))
        Localizer(self._base_from_camera, self._arm, 0.5)(frame, box, ArmState(0.0, 0 * self._arm.lower))

    def _may_hang_at(self, centre: Array) -> bool:
        from_rim = centre - self._arm.bin_rim
        return bool(centre @ centre < self._radius**2 and (from_rim[2] > 0 or np.hypot(*from_rim[:2]) > BIN_RADIUS))
