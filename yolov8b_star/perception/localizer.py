"""From one frame and its detections to fruit, moving points and the canopy, all in the base frame."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np

from yolov8b_star.arm import Arm
from yolov8b_star.config import CropConfig, LocalizerConfig
from yolov8b_star.geometry import transform
from yolov8b_star.perception import colours, surfaces
from yolov8b_star.perception.canopy import CanopyMap
from yolov8b_star.perception.centres import Sighter, are_repeats, are_sound
from yolov8b_star.perception.frames import straightened
from yolov8b_star.perception.fruit_tracks import FruitTracker
from yolov8b_star.perception.jolt import JoltCheck
from yolov8b_star.perception.knock import KnockCheck
from yolov8b_star.perception.wood_tracks import WoodTracker
from yolov8b_star.values import ArmState, Array, CameraMount, Detections, Frame, Intrinsics, Percept, Tracks

HELD_CENTRE, HELD_RADIUS = np.array([0.0, 0.0, 0.035]), 0.04
"""Where a fruit in the cup is, in the tip's frame."""
FRUIT_SKIN = 0.004
"""Depth this near a fruit's surface belongs to the fruit."""
BIN_RADIUS = 0.27
_DEFAULTS = LocalizerConfig()
_SECOND_CORE = ThreadPoolExecutor(1)


class Localizer:
    """Call it with each frame in turn. It raises `HarvestError` once it sees that the camera has been knocked.

    Args:
        camera: A `Calibration`'s `camera_mount`, or base_from_camera for a camera on the platform.
        arm: The robot to filter out of the depth image; the shipped one by default.
        radius: Things farther from the base are left out.
        crop: What counts as ripe.
        max_turn_deg: How far the camera may seem to have turned from its calibration.
    """

    def __init__(
        self,
        camera: CameraMount | Array,
        arm: Arm | None = None,
        radius: float = _DEFAULTS.radius,
        crop: CropConfig | None = None,
        max_turn_deg: float = _DEFAULTS.max_turn_deg,
    ) -> None:
        self._mount = camera if isinstance(camera, CameraMount) else CameraMount(np.asarray(camera, float))
        self._arm, self._radius, self._crop = arm or Arm(), radius, crop or CropConfig()
        self._ids, self._max_turn = (itertools.count(1, 2), itertools.count(2, 2)), np.radians(max_turn_deg)
        self._check_for_knock = KnockCheck(self._arm, self._mount, self._max_turn)
        self.forget()

    def forget(self) -> None:
        """Drop the map and the tracks, the platform having moved. No track's id is used again."""
        self._fruit, self._wood = FruitTracker(self._ids[0]), WoodTracker(self._ids[1])
        self._map, self._spheres = CanopyMap(self._radius), np.zeros((0, 4))
        self._check_for_jolt = JoltCheck(self._max_turn)

    def __call__(self, frame: Frame, detections: Detections, state: ArmState) -> Percept:
        """`state` is the arm's at the frame's stamp."""
        frame, detections = straightened(frame, detections)
        base_from_camera = self._arm.base_from_camera(self._mount, state.joints)
        capsules, radii = self._arm.capsules(state.joints), self._arm.chain.capsule_radii
        held = transform(self._arm.base_from_tip(state.joints), HELD_CENTRE)
        if state.holding:
            capsules, radii = np.vstack([capsules, [[held, held]]]), np.append(radii, HELD_RADIUS)
            self._fruit.forget_near(held, HELD_RADIUS * 0.75)
        kinds, points, pixels = self._survey(frame, base_from_camera, capsules, radii)
        view = (frame.depth, kinds, frame.intrinsics.pinhole, np.linalg.inv(base_from_camera))
        look_past = partial(surfaces.look_past, *view)

        grey = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY)

        def follow_wood(spheres: Array) -> Array:
            hits, is_wood = surfaces.wood_of(points, pixels, kinds, spheres)
            self._wood.update(frame, grey, is_wood, base_from_camera)
            return hits

        def check_camera() -> None:
            self._check_for_knock(frame, kinds, state, base_from_camera)
            self._check_for_jolt(frame, grey, kinds, base_from_camera)

        wood = _SECOND_CORE.submit(follow_wood, self._spheres)  # With the fruit where the last frame had them.
        checked = _SECOND_CORE.submit(check_camera)
        farthest = self._radius + float(np.linalg.norm(base_from_camera[:3, 3]))
        sighter = Sighter(frame, kinds, base_from_camera, self._mount.error, farthest)
        boxed = sighter.in_boxes(detections, self._crop)
        is_held = state.holding & (np.linalg.norm(boxed["centre"] - held, axis=1) < HELD_RADIUS)
        boxed = boxed[are_sound(boxed) & self._may_hang_at(boxed["centre"]) & ~is_held]
        fruits = self._fruit.update(sighter, boxed[~are_repeats(boxed["centre"], boxed["diameter"])], look_past)
        self._spheres = np.array([(*fruit.centre, fruit.diameter / 2 + FRUIT_SKIN) for fruit in fruits]).reshape(-1, 4)
        hits = wood.result()
        seen = np.concatenate([self._fruit.measured(), self._wood.measured()])
        canopy = self._map.update(hits, seen, self._spheres, look_past)
        checked.result()
        return Percept(fruits, Tracks(frame.stamp, seen["id"], seen["measured"]), canopy)

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first real frame is as quick as the rest."""
        frame = Frame(
            0.0, np.zeros((16, 16, 3), np.uint8), np.ones((16, 16), np.float32), Intrinsics(16, 16, 9.0, 9.0, 8.0, 8.0)
        )
        box = Detections(np.array([[2.0, 2.0, 9.0, 9.0]]), np.ones(1), ("fruit",))
        Localizer(self._mount, self._arm, 0.5, self._crop)(frame, box, ArmState(0.0, 0 * self._arm.lower))

    def _survey(self, frame: Frame, base_from_camera: Array, capsules: Array, radii: Array) -> tuple[Array, ...]:
        """Each pixel's kind, the hard points and their pixels. Each core takes a part of the image."""
        (fx, fy, cx, cy), (height, width) = frame.intrinsics.pinhole, frame.depth.shape
        scene, palette = (base_from_camera, capsules, radii, self._arm.boxes, self._radius), colours.palette(self._crop)

        def survey(top: int, bottom: int) -> tuple[Array, Array, Array]:
            kinds = surfaces.classify(frame.rgb[top:bottom], frame.depth[top:bottom], palette)
            points, pixels = surfaces.find_hard(kinds, frame.depth[top:bottom], (fx, fy, cx, cy - top), *scene)
            return kinds, points, pixels + top * width

        upper, lower = _SECOND_CORE.submit(survey, 0, height * 3 // 5), survey(height * 3 // 5, height)
        return tuple(map(np.concatenate, zip(upper.result(), lower, strict=True)))

    def _may_hang_at(self, centres: Array) -> Array:
        x, y, z = (centres - (np.inf if self._arm.bin_rim is None else self._arm.bin_rim)).T
        return (np.linalg.norm(centres, axis=1) < self._radius) & ((z > 0) | (np.hypot(x, y) > BIN_RADIUS))
