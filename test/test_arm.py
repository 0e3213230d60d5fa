import numpy as np
import pinocchio
import pytest
from helpers import odd_urdf
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicHermiteSpline

from yolov8b_star.arm import ROBOTS, Arm, robot_description
from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import nearest_on_segments, transform
from yolov8b_star.planning.ik import Aimer
from yolov8b_star.trajectory import Trajectory

seeds = st.integers(0, 10**6)


@given(seed=seeds)
def test_kinematics_match_the_makers_denavit_hartenberg_table(arm, seed):
    joints = np.random.default_rng(seed).uniform(-np.pi, np.pi, 6)
    a, d = [0, -0.425, -0.3922, 0, 0, 0], [0.1625, 0, 0, 0.1333, 0.0997, 0.0996 + 0.3]
    expected = np.diag([-1.0, -1, 1, 1])  # UR's `base` is half a turn from `base_link`.
    for angle, length, offset, twist in zip(joints, a, d, np.radians([90, 0, 0, 90, -90, 0]), strict=True):
        c, s, ct, st_ = np.cos(angle), np.sin(angle), np.cos(twist), np.sin(twist)
        expected = expected @ [
            [c, -s * ct, s * st_, length * c],
            [s, c * ct, -c * st_, length * s],
            [0, st_, ct, offset],
            [0, 0, 0, 1],
        ]
    assert arm.base_from_tip(joints) == pytest.approx(expected, abs=1e-9)


def test_capsules_lie_where_pinocchio_puts_the_urdfs_cylinders(arm):
    model, joints = pinocchio.buildModelFromXML(arm.urdf), np.array([0.3, -1.0, 1.2, 0.4, -0.8, 2.0])
    shapes = pinocchio.buildGeomFromUrdfString(model, arm.urdf, pinocchio.GeometryType.COLLISION)
    placed = pinocchio.GeometryData(shapes)
    pinocchio.updateGeometryPlacements(model, model.createData(), shapes, placed, joints)
    middles = np.array([placement.translation for placement in placed.oMg])
    assert np.linalg.norm(arm.capsules(joints).mean(axis=1)[:, None] - middles, axis=2).min(axis=1).max() < 1e-9


@pytest.mark.parametrize("robot", ROBOTS)
def test_inverse_kinematics_reaches_poses_that_the_arm_can_take(robot):
    arm, random = Arm(robot_description(robot)), np.random.default_rng(0)
    aimer, solved = Aimer(arm), 0
    for joints in random.uniform(arm.lower.clip(-3), arm.upper.clip(max=3), (200, 6)):
        tip = arm.base_from_tip(joints)
        assert aimer.solutions(tip[:3, 3], tip[:3, 2], joints)[0] == pytest.approx(joints, abs=1e-4)
        solutions = aimer.solutions(tip[:3, 3], tip[:3, 2], np.zeros(6), tip[:3, 0])
        assert np.abs(arm.base_from_tip(solutions) - tip).max(initial=0) < 1e-6
        assert arm.within_limits(solutions).all()
        solved += len(solutions) > 0
    assert solved >= 198


def test_the_xarm6_has_its_flange_where_its_maker_says():
    arm = Arm(robot_description("xarm6"))
    flange = arm.bodies(np.zeros(6))[6] @ arm.links["link_eef"][1]
    assert flange[:3, 2:] == pytest.approx(np.array([(0, 0, -1), (0.207, 0, 0.112)]).T, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_any_six_joint_urdf_has_pinocchios_kinematics_and_capsules_round_its_shapes(seed, tmp_path):
    urdf, random = odd_urdf(seed, tmp_path), np.random.default_rng(seed)
    arm, model = Arm(urdf), pinocchio.buildModelFromXML(urdf)
    shapes = pinocchio.buildGeomFromUrdfString(model, urdf, pinocchio.GeometryType.COLLISION)
    joints, data, placed = random.uniform(-2, 2, 6), model.createData(), pinocchio.GeometryData(shapes)
    state = pinocchio.integrate(model, pinocchio.neutral(model), np.append(joints, 0))
    pinocchio.framesForwardKinematics(model, data, state)
    pinocchio.updateGeometryPlacements(model, data, shapes, placed)
    assert arm.base_from_tip(joints) == pytest.approx(data.oMf[model.getFrameId("link6")].homogeneous, abs=1e-9)
    ends = arm.capsules(joints)
    for shape, at in zip(shapes.geometryObjects, placed.oMg, strict=True):
        solid = shape.geometry
        if hasattr(solid, "halfSide"):
            corners = solid.halfSide * (2 * np.indices((2, 2, 2)).reshape(3, 8).T - 1)
        elif hasattr(solid, "vertices"):
            corners = solid.vertices()
        else:
            corners = solid.radius * np.vstack([np.eye(3), -np.eye(3)])[[0, 1, 3, 4]]
        points = transform(at.homogeneous, corners)
        gaps = np.linalg.norm(
            nearest_on_segments(points, ends[:, 0], ends[:, 1] - ends[:, 0]) - points[:, None], axis=2
        )
        assert (gaps - arm.chain.capsule_radii).min(axis=1).max() < 1e-6


def test_a_point_out_of_reach_has_no_solution(arm):
    assert not len(Aimer(arm).solutions(np.array([2.0, 0, 0]), np.array([1.0, 0, 0]), np.ones(6)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"elbow_joint" type="revolute"', '"elbow_joint" type="prismatic"', "elbow_joint is prismatic"),
        ('"elbow_joint" type="revolute"', '"elbow_joint" type="fixed"', "exactly six joints"),
        ("velocity=", "speed=", "needs a range and a velocity"),
        ("collision>", "other>", "no collision shapes"),
        ("<cylinder ", '<mesh filename="package://gone/arm.stl" ', "was not found"),
        ("</robot>", "", "cannot be read"),
    ],
)
def test_a_urdf_that_cannot_be_used_is_explained(arm, old, new, message):
    with pytest.raises(HarvestError, match=message):
        Arm(arm.urdf.replace(old, new))


@given(seed=seeds)
def test_trajectories_are_the_cubics_that_a_controller_follows(seed):
    random = np.random.default_rng(seed)
    knots = (np.cumsum(random.uniform(0.1, 1, 5)), random.normal(size=(5, 6)), random.normal(size=(5, 6)))
    spline, times = CubicHermiteSpline(*knots), np.linspace(knots[0][0], knots[0][-1], 20_000)
    positions, velocities = Trajectory(*knots).sample(times)
    assert np.allclose(positions, spline(times))
    assert np.allclose(velocities, spline(times, 1))
    assert Trajectory(*knots).peak_acceleration() == pytest.approx(np.abs(spline(times, 2)).max(), rel=0.01)


@pytest.mark.parametrize("turns", [-1, 1])
def test_goals_take_the_turn_of_the_wrist_that_is_nearest_the_arm(arm, turns):
    joints = np.radians([20, -90, 90, -90, 300 * turns, 350 * turns])
    tip = arm.base_from_tip(joints)
    assert np.abs(Aimer(arm).solutions(tip[:3, 3] + 0.01, tip[:3, 2], joints)[0] - joints).max() < 0.2
