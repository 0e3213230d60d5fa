"""The localizer on rendered frames, given true boxes."""

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from yolov8b_star import Localizer
from yolov8b_star.bench.knock import knock_delays
from yolov8b_star.bench.localize import Scores, Shot
from yolov8b_star.config import SimConfig
from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import transform
from yolov8b_star.perception.jolt import JoltCheck
from yolov8b_star.sim import camera
from yolov8b_star.sim.meshes import dress
from yolov8b_star.sim.pickable import outlines, visible_shares
from yolov8b_star.sim.raster import Light, Renderer
from yolov8b_star.sim.station import BASE_FROM_CAMERA, START_JOINTS
from yolov8b_star.values import ArmState, Detections, Frame, Fruit


class Rig:
    def __init__(self, orchard, station, arm):
        self.orchard, self.station, self.arm = orchard, station, arm
        self.renderer, self.localizer = Renderer(orchard, dress(orchard), arm), Localizer(BASE_FROM_CAMERA, arm)
        self.centres, self.stamp, self.random = orchard.tree.fruit_centres, 0.0, np.random.default_rng(0)

    def in_base(self, points):
        return transform(np.linalg.inv(self.station), points)

    def watch(self, frames, joints=START_JOINTS, shift=(0, 0, 0)):
        boughs, eye = np.tile(np.eye(4), (len(self.orchard.boughs), 1, 1)), self.station @ BASE_FROM_CAMERA
        boughs[:, :3, 3], centres = shift, self.centres + shift
        picture = self.renderer.draw(
            boughs, centres, self.station @ self.arm.bodies(joints), eye, camera.INTRINSICS, Light()
        )
        boxes = outlines(transform(np.linalg.inv(eye), centres), self.orchard.tree.fruit_radii, camera.INTRINSICS)
        self.visible = visible_shares(picture, boxes)
        boxes = boxes[self.visible > 0.3].clip(0, (640, 480, 640, 480))
        for _ in range(frames):
            self.stamp += 1 / 15
            frame = camera.sense(self.stamp, picture.rgb, picture.depth, self.random)
            percept = self.localizer(
                frame, Detections(boxes, np.ones(len(boxes)), ("fruit",) * len(boxes)), ArmState(self.stamp, joints)
            )
        return percept


@pytest.fixture
def rig(orchard, station, arm):
    return Rig(orchard, station, arm)


def test_fruit_are_placed_sized_and_judged(rig):
    fruits = rig.watch(6).fruits
    errors, nearest = KDTree(rig.in_base(rig.centres)).query([fruit.centre for fruit in fruits])
    assert len(fruits) > 15
    assert np.median(errors) < 0.004
    assert np.percentile(errors, 90) < 0.016  # The farthest fruit have 14 mm of depth noise.
    assert np.median(np.abs([fruit.diameter for fruit in fruits] - 2 * rig.orchard.tree.fruit_radii[nearest])) < 0.0015
    called_ripe = np.array([fruit.ripeness >= 0.6 for fruit in fruits])
    assert rig.orchard.ripe[nearest[called_ripe]].all()
    assert called_ripe[rig.orchard.ripe[nearest]].mean() > 0.85


def test_the_map_holds_wood_and_fruit_but_not_leaves_or_the_arm(rig):
    tree, canopy = rig.orchard.tree, rig.watch(12, np.radians([10, -100, 110, -60, -90, 0])).canopy
    axes = rig.in_base((tree.starts + np.linspace(0, 1, 100)[:, None, None] * tree.vectors).reshape(-1, 3))
    gaps = []
    for centres, radii in ((axes, np.tile(tree.radii, 100)), (rig.in_base(rig.centres), tree.fruit_radii)):
        distances, nearest = KDTree(centres).query(canopy.points, 8)
        gaps.append((distances - radii[nearest]).min(axis=1))
    assert len(canopy.points) > 1000
    assert np.percentile(np.minimum(*gaps), 99.5) < 0.025
    assert len(canopy.free) > 3000
    assert canopy.free[:, 0].min() > -0.8  # Nothing behind the camera has been seen.


def test_hidden_fruit_and_wood_are_remembered_and_a_picked_fruit_is_forgotten(rig):
    before = rig.watch(12)
    hidden = rig.watch(12, np.radians([100, -80, 60, 0, 90, 0]))
    kept = {fruit.track for fruit in hidden.fruits if fruit.seen_at < rig.stamp - 0.5}
    assert kept & {fruit.track for fruit in before.fruits}
    assert np.percentile(KDTree(hidden.canopy.points).query(before.canopy.points)[0], 95) < 0.015
    seen_again = {fruit.track for fruit in rig.watch(3).fruits if fruit.seen_at == rig.stamp}
    assert len(kept & seen_again) >= 0.7 * len(kept)
    picked = max(before.fruits, key=lambda fruit: fruit.visible * fruit.ripeness)
    rig.centres[KDTree(rig.in_base(rig.centres)).query(picked.centre)[1]] = (0, 0, -1)
    assert picked.track not in {fruit.track for fruit in rig.watch(12).fruits}


def test_a_green_fruit_that_swings_up_to_a_ripe_ones_place_is_not_taken_for_it(rig):
    ripe = max(rig.watch(30).fruits, key=lambda fruit: fruit.visible * fruit.ripeness)
    own, green = KDTree(rig.in_base(rig.centres)).query(ripe.centre)[1], rig.orchard.ripe.argmin()
    rig.centres[green], rig.centres[own] = rig.centres[own] + (0, 0, 0.035), (0, 0, -1)
    place = rig.in_base(rig.centres[green])
    there = [fruit for fruit in rig.watch(6).fruits if np.linalg.norm(fruit.centre - place) < 0.02]
    assert [fruit.ripeness < 0.2 for fruit in there] == [True]


def test_tracks_follow_the_trees_motion(rig):
    before = rig.watch(6)
    after = rig.watch(1, shift=(0, 0, 0.008))
    shared, old, new = np.intersect1d(before.tracks.ids, after.tracks.ids, return_indices=True)
    is_wood = ~np.isin(shared, [fruit.track for fruit in after.fruits])
    for group in (is_wood, ~is_wood):
        assert group.sum() > 10
        assert np.median((after.tracks.points[new] - before.tracks.points[old])[group], axis=0) == pytest.approx(
            (0, 0, 0.008), abs=0.003
        )


def test_no_depth_gives_no_position_and_unaligned_depth_is_refused(rig):
    rgb, box = (
        np.full((480, 640, 3), (220, 60, 30), np.uint8),
        Detections(np.array([[300.0, 200, 320, 220]]), np.ones(1), ("fruit",)),
    )
    for stamp in range(6):
        frame = Frame(stamp / 15, rgb, np.zeros((480, 640), np.float32), camera.INTRINSICS)
        percept = rig.localizer(frame, box, ArmState(0, START_JOINTS))
    assert (percept.fruits, len(percept.canopy.free)) == ((), 0)
    with pytest.raises(HarvestError, match="align depth"):
        rig.localizer(
            Frame(1, rgb, np.zeros((480, 848), np.float32), camera.INTRINSICS), box, ArmState(0, START_JOINTS)
        )


def test_a_knock_of_two_degrees_is_caught_within_a_second_and_never_before(arm):
    delays = knock_delays(SimConfig(seed=3), arm)
    assert len(delays) == 4
    assert all(0 < delay <= 1 for delay in delays.values()), delays


def test_a_view_that_sways_as_one_is_no_knock_but_one_that_jumps_is():
    texture = cv2.resize(np.random.default_rng(0).integers(256, size=(48, 64), dtype=np.uint8), (640, 480))

    def watch(rolls):
        check = JoltCheck(np.radians(0.8))
        for number, roll in enumerate(rolls.cumsum()):
            grey = cv2.warpAffine(texture, cv2.getRotationMatrix2D((319.5, 239.5), roll, 1), (640, 480))
            check(Frame(number / 15, None, np.full(grey.shape, 2.0), camera.INTRINSICS), grey, 0 * grey, np.eye(4))

    watch(np.array([0, 0.3, 0.6, 0.9, 0.8, 1.4, 1.0, 0.5, 0, 0, 0, 0, 0, 0]))
    watch(np.array([0, 0, 0.5, 1.0, 1.4, 0.8, 0, 0, 0, 0, 0, 0, 0, 0]))
    for rebound in (0, -0.6):
        with pytest.raises(HarvestError, match="jumped"):
            watch(np.array([0, 0.3, 0.3, 0, 0.6, 1.4, rebound, 0, 0, 0, 0, 0, 0, 0]))


def test_the_benchmark_scores_reports_against_the_truth():
    centres, still = (
        np.array([[0.6, 0, 0.3], [0.6, 0.3, 0.3], [0.6, -0.3, 0.3], [3.0, 0, 0]]),
        ArmState(0, START_JOINTS),
    )
    shot, scores = Shot(None, still, centres, np.full(4, 0.03), np.array([0.9, 0.4, 0.1, 0.9])), Scores()
    places = [(0.604, 0, 0.3), (0.6, -0.3, 0.31), (3.1, 0, 0)]  # The last is out of range.
    scores.add(shot, [Fruit(1, np.array(place), np.eye(3) * 0.002**2, 0.06, 1, 1, 0) for place in places])
    figures = scores.figures()
    assert (figures["error_mm"], figures["reported_share"], figures["coverage_95"]) == (7, 0.5, 0.5)
