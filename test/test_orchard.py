"""The simulated orchard keeps to the standard scenario."""

import numpy as np
import pytest
from helpers import calm_world

from yolov8b_star.config import SimConfig
from yolov8b_star.geometry import frame_along, pose, transform
from yolov8b_star.sim import camera
from yolov8b_star.sim.meshes import dress
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.raster import Light, Renderer
from yolov8b_star.sim.station import BASE_FROM_CAMERA, START_JOINTS, choose_stations
from yolov8b_star.sim.wind import TICK, Wind
from yolov8b_star.sim.world import LinearPhysics


def measure_sway(orchard):
    """RMS motion of the twig tips and of the median fruit over five simulated minutes."""
    tree, boughs = orchard.tree, orchard.boughs
    wind, physics = Wind(orchard.springs, np.random.default_rng(1)), LinearPhysics(orchard.springs)
    physics.reset(START_JOINTS, wind.start)
    poses = np.array(
        [boughs.poses(a) for a in [physics.advance(START_JOINTS, wind.blow())[1] for _ in range(30_000)][::50]]
    )

    def mean_squares(points, owners):
        own = poses.take(owners, axis=1)
        moved = np.einsum("tnij,nj->tni", own[..., :3, :3], points) + own[..., :3, 3]
        return ((moved - points) ** 2).sum(axis=2).mean(axis=0)

    tips = mean_squares((tree.starts + tree.vectors)[boughs.twig_tips], boughs.of_wood[boughs.twig_tips])
    return np.sqrt(tips.mean()), np.median(np.sqrt(mean_squares(tree.fruit_centres, orchard.fruit_boughs)))


@pytest.mark.parametrize(("wind", "size"), [("calm", 0), ("breeze", 0.010), ("gusty", 0.025)])
def test_wind_sways_the_twig_tips_by_the_stated_amount(wind, size):
    assert measure_sway(plant(SimConfig(wind=wind)))[0] == pytest.approx(size, rel=0.1, abs=1e-9)


def test_every_measured_tree_sways_at_least_as_the_scenario_says(data):
    for path in sorted(data.glob("trees/*_branches.csv")):
        orchard = plant(SimConfig(tree=str(path)))
        tips, fruit = measure_sway(orchard)
        assert 0.009 < tips < 0.015, path.name
        assert fruit > 0.0054, path.name
        roots = np.log(np.linalg.eigvals(orchard.springs.transition[:, : len(orchard.springs.transition)])) / TICK
        assert 0.5 <= np.abs(roots).min() / (2 * np.pi) < np.abs(roots).max() / (2 * np.pi) <= 3, path.name
        assert (-roots.real / np.abs(roots)).max() <= 0.12, path.name


@pytest.mark.parametrize("seed", range(4))
def test_generated_trees_are_within_the_range_of_measured_ones(seed):
    orchard = plant(SimConfig(seed=seed))
    tree, ends = orchard.tree, orchard.tree.starts + orchard.tree.vectors
    assert 2.1 < ends[:, 2].max() < 3.2
    assert 1.9 < np.ptp(ends[:, :2], axis=0).max() < 4.8
    assert 50 < tree.lengths[tree.is_twig].sum() < 170
    assert orchard.ripe.mean() == pytest.approx(0.8, abs=0.01)
    leaves = sum(len(mesh.triangles) for bough in dress(orchard).leaves for mesh in bough) / 4
    assert leaves / tree.lengths[tree.is_twig].sum() == pytest.approx(40, rel=0.03)


def test_stations_stand_as_near_as_the_wood_allows_with_the_arm_clear(orchard, arm):
    tree = orchard.tree
    wood = tree.starts + np.linspace(0, 1, 200)[:, None, None] * tree.vectors
    for station in choose_stations(orchard, 3):
        assert station[2, 3] == pytest.approx(np.median(tree.fruit_centres[:, 2]) - 0.25)
        gaps = np.linalg.norm(wood - transform(station, np.array([0, 0, 0.25])), axis=2) - tree.radii
        assert gaps.min() == pytest.approx(0.5, abs=0.002)
    reach = np.linalg.norm(arm.capsules(START_JOINTS) - (0, 0, 0.25), axis=2).max(axis=1) + arm.chain.capsule_radii
    assert reach.max() < 0.5


def test_an_off_centre_sphere_is_drawn_where_geometry_puts_it(tmp_path, arm):
    world = calm_world(tmp_path, arm, [(0, 0, 0, 0, 0, 0.1, 0.04)], [(0, 0.5, 1.25, 0, 0, -0.1, 0.05)], np.eye(4))
    world_from_camera = pose(frame_along((1, 0, 0)), (-1.5, 0, 1))
    renderer = Renderer(world.orchard, dress(world.orchard), None)
    picture = renderer.draw(
        world.boughs, world.crop.centres, np.empty((0, 4, 4)), world_from_camera, camera.INTRINSICS, Light()
    )
    pixels = np.argwhere(picture.fruit == 0)[:, ::-1]
    focal = 320 / np.tan(np.radians(34.5))
    assert pixels.mean(axis=0) == pytest.approx((319.5 - focal / 3, 239.5 - focal * 0.2 / 1.5), abs=0.4)
    points = camera.INTRINSICS.back_project(pixels, picture.depth[picture.fruit == 0])
    assert np.linalg.norm(points - (-0.5, -0.2, 1.5), axis=1) == pytest.approx(0.05, abs=0.003)


def test_the_camera_is_as_imperfect_as_the_scenario_says():
    depth = np.full((480, 640), 2.0, np.float32)
    depth[:, 320:] = 1.0
    sensed = camera.sense(0.0, None, depth, np.random.default_rng(0)).depth
    assert (sensed[:, :300].std(), sensed[:, 340:].std()) == pytest.approx((0.012, 0.003), rel=0.06)
    assert 0.3 < (sensed[:, 319:321] == 0).mean() < 0.5
    assert sum(map(camera.is_due, range(1000))) == 150
    error = np.linalg.solve(BASE_FROM_CAMERA, camera.imperfect_calibration(3).parent_from_camera)
    assert np.linalg.norm(error[:3, 3]) == pytest.approx(0.001)
    assert np.degrees(np.arccos((np.trace(error[:3, :3]) - 1) / 2)) == pytest.approx(0.1, rel=1e-3)
