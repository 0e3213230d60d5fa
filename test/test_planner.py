"""Plans, checked by coal on the URDF's own shapes."""

import coal
import numpy as np
import pinocchio
import pytest
from scipy.interpolate import CubicHermiteSpline

from yolov8b_star import Planner
from yolov8b_star.planning.kernel import edge_cost, path_cost
from yolov8b_star.planning.scene import Scene
from yolov8b_star.planning.search import Search
from yolov8b_star.values import Canopy, Forecast, Fruit

LEFT, RIGHT = np.radians([50, -70, 80, -100, -90, 0]), np.radians([-70, -70, 80, -100, -90, 0])


def scene_of(centres, radius, spread=0.0):
    count = len(centres)
    return Scene(
        np.reshape(centres, (-1, 3)),
        np.full(count, radius),
        np.full(count, spread),
        np.zeros(count, int),
        np.empty((0, 3)),
    )


@pytest.fixture(scope="module")
def planner(arm):
    return Planner(arm)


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


@pytest.mark.parametrize("seed", range(6))
def test_blocked_moves_are_solved_clear_and_within_the_limits(arm, planner, seed):
    random = np.random.default_rng(seed)
    centres = np.vstack(
        [arm.base_from_tip((LEFT + RIGHT) / 2)[:3, 3], random.uniform((0.55, -0.2, 0), (1.0, 0.2, 0.8), (20, 3))]
    )
    scene = scene_of(centres, 0.03, 0.01)
    assert edge_cost(*planner.prepare(scene, LEFT), LEFT, RIGHT) < 0
    trajectory = planner.plan(scene, LEFT, [RIGHT]).trajectory
    curve, times = (
        CubicHermiteSpline(trajectory.times, trajectory.positions, trajectory.velocities),
        np.linspace(0, trajectory.end, 400),
    )
    assert curve(times[[0, -1]]) == pytest.approx(np.array([LEFT, RIGHT]))
    assert not trajectory.velocities[[0, -1]].any()
    assert np.abs(curve(times, 1)).max() <= np.pi * 1.001
    assert np.abs(curve(times, 2)).max() <= 8
    assert np.linalg.norm(np.diff(arm.base_from_tip(curve(times))[:, :3, 3], axis=0), axis=1).max() / times[1] <= 1.005
    to_spheres, to_itself = least_distances(arm, scene, curve(times))
    assert to_spheres > 0.003
    assert to_itself > 0


def test_every_state_that_the_kernel_accepts_is_free_of_the_robot_itself(arm, planner):
    body, field = planner.prepare(scene_of([], 0), LEFT)
    states = np.random.default_rng(0).uniform(-np.pi, np.pi, (1500, 6))
    accepted = [joints for joints in states if path_cost(body, field, joints[None]) >= 0]
    assert 300 < len(accepted) < 1200
    assert least_distances(arm, scene_of([], 0), accepted)[1] > 0


def test_an_edge_never_jumps_over_a_thin_obstacle(arm, planner):
    for share in np.random.default_rng(0).uniform(0.2, 0.8, 50):
        speck = scene_of([arm.base_from_tip(LEFT + share * (RIGHT - LEFT))[:3, 3]], 0.0005)
        assert edge_cost(*planner.prepare(speck, LEFT, margin=0.0), LEFT, RIGHT) < 0


def test_bit_stars_own_path_avoids_wood_that_is_forecast_to_sway(arm, planner):
    beside = arm.base_from_tip(LEFT + np.linspace(0.2, 0.8, 12)[:, None] * (RIGHT - LEFT))[:, :3, 3] - (0, 0, 0.06)
    paths = []
    for spread in (0.0, 0.06):
        body, field = planner.prepare(scene_of(beside, 0.003, spread), LEFT)
        paths.append(
            Search(arm.lower, arm.upper).solve(
                body, field._replace(free=np.ones((60,) * 3, bool), risk_weight=10.0), LEFT, RIGHT[None], 1
            )
        )
    assert len(paths[0]) == 2
    assert len(paths[1]) > 2


def test_plans_repeat_and_impossible_ones_give_none(arm):
    scene = scene_of([arm.base_from_tip((LEFT + RIGHT) / 2)[:3, 3]], 0.05)
    first, second = (Planner(arm).plan(scene, LEFT, [(LEFT + RIGHT) / 2, RIGHT]) for _ in range(2))
    assert first.goal == 1
    assert np.array_equal(first.trajectory.positions, second.trajectory.positions)
    assert Planner(arm).plan(scene, LEFT, [(LEFT + RIGHT) / 2]) is None
    assert Planner(arm).plan(scene, LEFT, [RIGHT + 7]) is None


def test_only_the_tool_may_touch_the_target_and_a_held_fruit_takes_room(arm, planner):
    tip = arm.base_from_tip(LEFT)
    forecast, canopy = (
        Forecast(0, np.empty(0, int), np.zeros(1), np.empty((0, 1, 3)), np.empty((0, 1))),
        Canopy(np.empty((0, 3)), np.empty((0, 3))),
    )

    def is_free(centre, as_target=False, held_radius=0.0):
        fruit = Fruit(1, centre, np.eye(3), 0.06, 1, 1, 0)
        body, field = planner.prepare(
            Scene.of(canopy, [fruit], forecast), RIGHT, fruit if as_target else None, held_radius
        )
        return path_cost(body, field, LEFT[None]) >= 0

    assert not is_free(tip[:3, 3] + 0.03 * tip[:3, 2])
    assert is_free(tip[:3, 3] + 0.03 * tip[:3, 2], as_target=True)
    assert not is_free(arm.bodies(LEFT)[4, :3, 3], as_target=True)
    assert is_free(tip[:3, 3] + 0.09 * tip[:3, 2])
    assert not is_free(tip[:3, 3] + 0.09 * tip[:3, 2], held_radius=0.03)
