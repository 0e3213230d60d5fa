import numpy as np
import pinocchio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicHermiteSpline

from yolov8b_star.arm import Arm
from yolov8b_star.errors import HarvestError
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


@given(seed=seeds)
def test_inverse_kinematics_finds_the_pose_that_it_came_from(arm, seed):
    joints = np.random.default_rng(seed).uniform(-3, 3, 6)
    tip = arm.base_from_tip(joints)
    solutions = Aimer(arm).solutions(tip[:3, 3], tip[:3, 2], joints)
    assert solutions[0] == pytest.approx(joints, abs=1e-4)
    assert np.abs(arm.base_from_tip(solutions)[:, :3, 2:] - tip[:3, 2:]).max() < 1e-6


def test_a_point_out_of_reach_has_no_solution(arm):
    assert not len(Aimer(arm).solutions(np.array([2.0, 0, 0]), np.array([1.0, 0, 0]), np.ones(6)))


def test_an_unsupported_joint_is_named(arm):
    with pytest.raises(HarvestError, match="shoulder_pan_joint"):
        Arm(arm.urdf.replace('<axis xyz="0 0 1"/>', '<axis xyz="0 1 0"/>'))


@given(seed=seeds)
def test_trajectories_are_the_cubics_that_a_controller_follows(seed):
    random = np.random.default_rng(seed)
    knots = (np.cumsum(random.uniform(0.1, 1, 5)), random.normal(size=(5, 6)), random.normal(size=(5, 6)))
    spline, times = CubicHermiteSpline(*knots), np.linspace(knots[0][0], knots[0][-1], 20_000)
    positions, velocities = Trajectory(*knots).sample(times)
    assert np.allclose(positions, spline(times))
    assert np.allclose(velocities, spline(times, 1))
    assert Trajectory(*knots).peak_acceleration() == pytest.approx(np.abs(spline(times, 2)).max(), rel=0.01)
