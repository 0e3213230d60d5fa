"""Plans, checked by coal on the URDF's own shapes."""

from dataclasses import replace

import coal
import numpy as np
import pinocchio
import pytest
from helpers import ALL_SEEN, odd_urdf
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicHermiteSpline
from scipy.ndimage import distance_transform_cdt

from yolov8b_star import Planner
from yolov8b_star.arm import Arm, robot_description
from yolov8b_star.bench.usual_planner import Robot
from yolov8b_star.config import PlannerConfig
from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import nearest_on_segments, pose
from yolov8b_star.harvest.choice import Try, find_approaches
from yolov8b_star.planning.kernel import NO_LIMIT, SIGHT, path_cost, tool_gaps
from yolov8b_star.planning.planner import Failure
from yolov8b_star.planning.scene import Scene
from yolov8b_star.planning.search import Budget
from yolov8b_star.planning.timing import Limits, time_path
from yolov8b_star.values import FREE_CELL, Canopy, Forecast, Fruit

LEFT, RIGHT = np.radians([50, -70, 80, -100, -90, 0]), np.radians([-70, -70, 80, -100, -90, 0])


def scene_of(centres, radius, spread=0.0):
    count = len(centres)
    return Scene(
        np.reshape(centres, (-1, 3)),
        np.full(count, float(radius)),
        np.full(count, spread),
        np.zeros(count, int),
        np.empty((0, 3)),
    )


@pytest.fixture(scope="module")
def planner(arm):
    return Planner(arm, repeatable=True)


def least_distances(arm, scene, states):
    """To the scene's spheres, and between the robot's own parts."""
    model = pinocchio.buildModelFromXML(arm.urdf)
    shapes = pinocchio.buildGeomFromUrdfString(model, arm.urdf, pinocchio.GeometryType.COLLISION)
    bodies = [shape.parentJoint for shape in shapes.geometryObjects]
    for centre, radius in zip(scene.centres, scene.radii, strict=True):
        shapes.addGeometryObject(
            pinocchio.GeometryObject("ball", 0, pinocchio.SE3(np.eye(3), centre), coal.Sphere(radius))
        )
    pairs = [
        (a, b)
        for a, body in enumerate(bodies)
        for b in range(shapes.ngeoms)
        if body >= 2 and (b >= len(bodies) or body - bodies[b] >= 2)
    ]
    for pair in pairs:
        shapes.addCollisionPair(pinocchio.CollisionPair(*pair))
    data, placed, least = model.createData(), pinocchio.GeometryData(shapes), np.full(len(pairs), np.inf)
    for joints in states:
        pinocchio.computeDistances(model, data, shapes, placed, joints)
        least = np.minimum(least, [result.min_distance for result in placed.distanceResults])
    is_ball = np.array([b >= len(bodies) for _, b in pairs])
    return least[is_ball].min(initial=np.inf), least[~is_ball].min()


def cost(planner, scene, path, **options):
    body, field, _ = planner.margins(scene, RIGHT + 1, **options)
    return path_cost(body, field, np.array(path), NO_LIMIT)


def thicket(arm, seed):
    centres = np.random.default_rng(seed).uniform((0.55, -0.2, 0), (1.0, 0.2, 0.8), (20, 3))
    return scene_of(np.vstack([arm.base_from_tip((LEFT + RIGHT) / 2)[:3, 3], centres]), 0.03, 0.01)


def assert_sound(arm, scene, trajectory, start, goal, velocity=0.0):
    curve = CubicHermiteSpline(trajectory.times, trajectory.positions, trajectory.velocities)
    times = np.linspace(0, trajectory.end, 400)
    assert curve(times[[0, -1]]) == pytest.approx(np.array([start, goal]))
    assert curve(times[[0, -1]], 1) == pytest.approx(np.array([velocity + np.zeros(6), np.zeros(6)]), abs=1e-9)
    assert (np.abs(curve(times, 1)) <= arm.max_velocity * 1.001).all()
    assert np.abs(curve(times, 2)).max() <= 8.02
    assert np.linalg.norm(np.diff(arm.base_from_tip(curve(times))[:, :3, 3], axis=0), axis=1).max() / times[1] <= 1.005
    assert min(least_distances(arm, scene, curve(times))) > 0
    return np.linalg.norm(curve(times, 1), axis=1)


@pytest.mark.parametrize("algorithm", ["bitstar", "rrtstar", "rrtconnect"])
@pytest.mark.parametrize("seed", range(3))
def test_blocked_moves_are_solved_clear_within_the_limits_and_without_stops(arm, algorithm, seed):
    planner, scene = Planner(arm, PlannerConfig(algorithm=algorithm, deadline=60)), thicket(arm, seed)
    assert cost(planner, scene, [LEFT, RIGHT]) < 0
    speeds = assert_sound(arm, scene, planner.plan(scene, LEFT, [RIGHT]).trajectory, LEFT, RIGHT)
    assert speeds[40:-40].min() > 0.15


@pytest.mark.parametrize("share", [0.1, 0.25, 0.4])
def test_a_moving_arm_turns_back_without_a_jump(arm, planner, share):
    scene = thicket(arm, 0)
    first = planner.plan(scene_of([], 0), LEFT, [LEFT + np.radians([100, 0, 0, 0, 0, 0])]).trajectory
    joints, velocity = first.sample(share * first.end)
    assert np.abs(velocity).max() > 0.5
    assert_sound(
        arm, scene, planner.plan(scene, joints, [RIGHT], velocity=velocity).trajectory, joints, RIGHT, velocity
    )


def test_timing_a_straight_move_gives_the_trapezoid(arm):
    limits, move = Limits(np.full(6, 1.5), 4.0, 100.0), np.array([LEFT, LEFT + np.array([2.0, 1, 0, 0, 0, 0])])
    assert time_path(arm, move, limits).end == pytest.approx(2 / 1.5 + 1.5 / 4, rel=0.02)


def test_the_xarm6_plans_round_a_ball_to_a_full_pose():
    arm, start = Arm(robot_description("xarm6")), np.radians([60, -20, -50, 0, 30, 0])
    goal = arm.base_from_tip(np.radians([-50, -10, -60, 20, 40, 70]))
    scene = scene_of([arm.base_from_tip(start * (0, 1, 1, 1, 1, 1))[:3, 3]], 0.06)
    trajectory = Planner(arm, repeatable=True).plan_to(scene, start, goal).trajectory
    assert arm.base_from_tip(trajectory.positions[-1]) == pytest.approx(goal, abs=1e-5)
    assert_sound(arm, scene, trajectory, start, trajectory.positions[-1])


@pytest.mark.parametrize("seed", range(3))
def test_an_arm_of_no_known_make_plans_to_a_pose(seed, tmp_path):
    arm, goal = Arm(odd_urdf(seed, tmp_path)), np.array([1.0, -0.8, 0.7, 1.0, -0.6, 0.5])
    plan = Planner(arm, repeatable=True).plan_to(scene_of([], 0), np.zeros(6), arm.base_from_tip(goal))
    assert arm.base_from_tip(plan.trajectory.positions[-1]) == pytest.approx(arm.base_from_tip(goal), abs=1e-5)


def test_every_state_that_the_kernel_accepts_is_free_of_the_robot_itself(arm, planner):
    body, field, _ = planner.margins(scene_of([], 0), LEFT)
    states = np.random.default_rng(0).uniform(-np.pi, np.pi, (1500, 6))
    accepted = [joints for joints in states if path_cost(body, field, joints[None], NO_LIMIT) >= 0]
    assert 300 < len(accepted) < 1200
    assert least_distances(arm, scene_of([], 0), accepted)[1] > 0


@given(seed=st.integers(0, 10**6), count=st.integers(0, 3000))
def test_the_nearest_sphere_is_the_one_that_brute_force_finds(planner, seed, count):
    random = np.random.default_rng(seed)
    scene = replace(scene_of(random.normal(3, 0.4, (count, 3)), 0), radii=random.uniform(0, 0.05, count))
    segments = np.hstack([random.normal(3, 0.4, (20, 3)), random.normal(0, 0.2, (20, 3))])
    nearest = nearest_on_segments(scene.centres, segments[:, :3], segments[:, 3:])
    gaps = np.linalg.norm(nearest - scene.centres[:, None], axis=2) - scene.radii[:, None] - 0.01 - 0.02
    found = tool_gaps(*planner.margins(scene, LEFT)[:2], segments, 0.02)[0]
    assert found == pytest.approx(gaps.min(axis=0, initial=SIGHT), abs=1e-5)


def test_an_edge_never_jumps_over_a_thin_obstacle(arm, planner):
    for share in np.random.default_rng(0).uniform(0.2, 0.8, 50):
        speck = scene_of([arm.base_from_tip(LEFT + share * (RIGHT - LEFT))[:3, 3]], 0.0005)
        assert cost(planner, speck, [LEFT, RIGHT], bare=True) < 0


def test_the_benchmarks_check_sees_a_graze_of_one_millimetre(arm, planner):
    trajectory, tip = time_path(arm, np.array([LEFT, RIGHT]), planner.limits), arm.base_from_tip((LEFT + RIGHT) / 2)
    for gap in (-0.001, 0.001):
        ball = scene_of([tip[:3, 3] + (0.003 + gap) * tip[:3, 2]], 0.003)
        assert Robot(arm).collides(ball, trajectory) == (gap < 0)


def test_bit_stars_own_path_avoids_wood_that_is_forecast_to_sway(arm):
    wood = arm.base_from_tip(LEFT + np.linspace(0.3, 0.7, 12)[:, None] * (RIGHT - LEFT))[:, :3, 3] - (0, 0, 0.07)
    planner, paths = Planner(arm, PlannerConfig(spread_margin=0, risk_weight=10)), []
    for spread in (0.0, 0.06):
        forecast = Forecast(0, np.arange(12), np.array([1.0]), wood[:, None], np.full((12, 1), spread))
        body, field, _ = planner.margins(Scene.of(Canopy(wood, ALL_SEEN), [], forecast), LEFT)
        paths.append(planner.search.solve(body, field, np.array([LEFT, RIGHT]), 1, Budget(edges=1000)))
    assert len(paths[0]) == 2
    gaps = [
        least_distances(arm, scene_of(wood, 0), time_path(arm, path, planner.limits).positions)[0] for path in paths
    ]
    assert gaps[1] > gaps[0] + 0.02


@given(seed=st.integers(0, 10**6))
def test_depth_in_unseen_space_counts_cells_as_scipy_does(seed):
    free = np.random.default_rng(seed).choice(ALL_SEEN[np.abs(ALL_SEEN).max(axis=1) < 0.5], 12)
    depths = replace(scene_of(free, 0), free=free).unseen_depths
    unseen = np.ones(depths.shape, bool)
    unseen[tuple((free / FREE_CELL + len(depths) / 2).astype(int).T)] = False
    assert (depths == distance_transform_cdt(unseen).clip(max=3)).all()


def test_wood_moves_and_spreads_as_the_track_beside_it():
    rest = np.array([[0.5, 0, 0], [0.5, 1.0, 0]])
    mean, spread = (rest + np.array([(0, 0, 0.02), (0, 0, -0.01)]))[:, None], np.array([[0.03], [0.005]])
    scene = Scene.of(Canopy(rest + 0.01, rest[:0]), [], Forecast(0, np.array([2, 4]), np.ones(1), mean, spread, rest))
    assert scene.centres == pytest.approx(mean[:, 0] + 0.01, abs=1e-4)
    assert scene.spreads == pytest.approx(spread[:, 0], rel=0.15)


def test_plans_repeat_and_each_failure_is_named(arm):
    middle = (LEFT + RIGHT) / 2
    scene = scene_of([arm.base_from_tip(middle)[:3, 3]], 0.05)
    first, second = (Planner(arm, repeatable=True).plan(scene, LEFT, [middle, RIGHT]) for _ in range(2))
    assert first.goal == 1
    assert np.array_equal(first.trajectory.positions, second.trajectory.positions)
    planner = Planner(arm)
    assert planner.plan(scene, LEFT, [middle]) is planner.plan(scene, LEFT, [RIGHT + 7]) is Failure.UNREACHABLE
    assert planner.plan_to(scene, LEFT, pose(np.eye(3), (2, 0, 0))) is Failure.UNREACHABLE
    assert (
        planner.plan(scene, middle, [LEFT])
        is planner.plan(scene, np.radians([0, 60, 0, 0, 0, 0]), [LEFT])
        is Failure.START_IN_COLLISION
    )
    assert not any(Failure)
    with pytest.raises(HarvestError, match="start must be 6 finite"):
        planner.plan(scene, LEFT * np.nan, [RIGHT])


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_goal_behind_a_wall_times_out(arm, repeatable):
    y, z = np.mgrid[-1.6:1.6:0.03, -0.5:1.8:0.03].reshape(2, -1)
    wall = np.column_stack([y, 0 * y, z])[np.hypot(y, z - 0.1) > 0.32]
    start, goal = (np.radians([pan, -30, 30, -90, -90, 0]) for pan in (90, -90))
    assert Planner(arm, repeatable=repeatable).plan(scene_of(wall, 0.01), start, [goal]) is Failure.TIMEOUT


def test_an_arm_that_a_twig_has_swung_into_may_escape(arm, planner):
    tip = arm.base_from_tip(LEFT)
    scene = scene_of([tip[:3, 3] + 0.005 * tip[:3, 2]], 0.01)
    assert planner.plan(scene, LEFT, [RIGHT]) is Failure.START_IN_COLLISION
    trajectory = planner.plan(scene, LEFT, [RIGHT], escape=True).trajectory
    assert least_distances(arm, scene, trajectory.positions)[0] > -0.005 - 0.004


def test_only_the_tool_may_touch_the_target_and_a_held_fruit_takes_room(arm, planner):
    tip, none = arm.base_from_tip(LEFT), np.empty((0, 3))
    forecast = Forecast(0, np.empty(0, int), np.zeros(1), np.empty((0, 1, 3)), np.empty((0, 1)))

    def is_free(centre, as_target=False, held_radius=0.0):
        fruit = Fruit(1, centre, np.eye(3), 0.06, 1, 1, 0)
        scene = Scene.of(Canopy(none, none), [fruit], forecast)
        return cost(planner, scene, [LEFT], target=fruit if as_target else None, held_radius=held_radius) >= 0

    assert not is_free(tip[:3, 3] + 0.03 * tip[:3, 2])
    assert is_free(tip[:3, 3] + 0.03 * tip[:3, 2], as_target=True)
    assert not is_free(arm.bodies(LEFT)[4, :3, 3], as_target=True)
    assert is_free(tip[:3, 3] + 0.09 * tip[:3, 2])
    assert not is_free(tip[:3, 3] + 0.09 * tip[:3, 2], held_radius=0.03)


def test_a_second_try_for_a_fruit_comes_from_another_direction(planner):
    fruit, scene = Fruit(1, np.array([0.8, 0.1, 0.3]), np.eye(3), 0.06, 1, 1, 0), scene_of([], 0)
    first = find_approaches(planner, scene, fruit, LEFT)[0].direction
    for renamed_or_swung in (Try(3, fruit.centre + 0.01, first), Try(1, fruit.centre + 0.05, first)):
        again = find_approaches(planner, scene, fruit, LEFT, [renamed_or_swung])
        assert max(way.direction @ first for way in again) < np.cos(np.radians(24))
