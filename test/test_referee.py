"""The grasp rules, the controller's rules and the referee's counts, on scenes whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import calm_world
from scipy.spatial.transform import Rotation

from yolov8b_star.geometry import frame_along, pose, transform
from yolov8b_star.sim.controller import Controller, Goal, Status
from yolov8b_star.sim.crop import Place
from yolov8b_star.sim.referee import Referee
from yolov8b_star.sim.station import START_JOINTS
from yolov8b_star.values import Fruit

TRUNK = (0, 0, 0, 0, 0, 1.0, 0.04)
STATION = pose(np.eye(3), (-1.3, 0, 1.0))
BIN = pose(np.eye(3), (-1, 0, 0.5))


@pytest.fixture
def world(tmp_path, arm):
    return calm_world(
        tmp_path, arm, [TRUNK, (0, 0, 1, -0.5, 0, 0.5, 0.005)], [(-0.5, 0, 1.5, 0, 0, -0.06, 0.03)], STATION
    )


def hold_cup(world, ticks, gap=0.0, offset=0.0, twist=0.0, suction=True, at=None):
    turn = frame_along((1, 0, 0)) @ Rotation.from_euler("z", twist, degrees=True).as_matrix()
    for _ in range(ticks):
        world.crop.step(world.boughs, pose(turn, at or (-0.53 - gap, offset, 1.47)), BIN, suction)
    return world.crop


@pytest.mark.parametrize(
    ("settings", "holds"),
    [
        ({"gap": 0.009}, True),
        ({"gap": 0.011}, False),
        ({"offset": 0.014}, True),
        ({"offset": 0.016}, False),
        ({"suction": False}, False),
    ],
)
def test_the_cup_seals_only_when_close_and_centred(world, settings, holds):
    assert hold_cup(world, 14, **settings).held is None
    assert (hold_cup(world, 3, **settings).held == 0) == holds


@pytest.mark.parametrize(
    ("twist", "pull", "place"), [(61, 0.031, Place.CUP), (59, 0.05, Place.TREE), (90, 0.029, Place.TREE)]
)
def test_detaching_takes_both_twist_and_pull(world, twist, pull, place):
    hold_cup(world, 20, gap=0.001)
    crop = hold_cup(world, 1, gap=0.001 + pull, twist=twist)
    assert crop.places[0] == place
    assert crop.torques.any() == (place == Place.TREE)


@pytest.mark.parametrize(
    ("step", "depth", "bruised"), [(0.002, 0.008, False), (0.002, 0.014, True), (0.004, 0.006, True)]
)
def test_fast_or_deep_contact_bruises(world, step, depth, bruised):
    for gap in np.arange(0.02, -depth, -step):
        hold_cup(world, 1, gap=gap, suction=False)
    assert world.crop.bruised[0] == bruised


@pytest.mark.parametrize(
    ("y", "height", "place", "bruised"),
    [(0.1, 0.1, Place.BIN, False), (0, 0.2, Place.BIN, True), (0.2, 0.1, Place.GROUND, True)],
)
def test_a_fruit_counts_when_released_over_the_bin(world, y, height, place, bruised):
    hold_cup(world, 20, gap=0.001)
    hold_cup(world, 1, gap=0.04, twist=70)
    hold_cup(world, 2, at=(-1, y, 0.5 + height))
    crop = hold_cup(world, 60, at=(-1, y, 0.5 + height), suction=False)
    assert (crop.places[0], crop.bruised[0]) == (place, bruised)
    assert crop.centres[0, 2] == pytest.approx(0.33 if place == Place.BIN else 0.03)


@pytest.mark.parametrize(
    ("radius", "overlap", "expected"), [(0.02, 0.007, (1, 0)), (0.02, 0.003, (0, 0)), (0.005, 0.007, (0, 1))]
)
def test_contacts_deeper_than_5_mm_count_once(tmp_path, arm, radius, overlap, expected):
    tip = STATION @ arm.base_from_tip(START_JOINTS)
    up = np.cross(tip[:3, 2], np.cross((0, 0, 1), tip[:3, 2]))
    middle = transform(tip, np.array([0, 0, -0.04])) + up / np.linalg.norm(up) * (0.022 + radius - overlap)
    across = np.cross(up, tip[:3, 2]) * 0.04
    world = calm_world(
        tmp_path, arm, [TRUNK, (*(middle - across / 2), *across, radius)], [(0, 0, 1, 0, 0, 0.06, 0.03)], STATION
    )
    referee = Referee(world, [STATION])
    for _ in range(50):
        world.step()
        referee.watch()
    assert (referee.figures()["strikes"], referee.figures()["brushes"]) == expected


def test_the_arm_in_its_own_platform_is_a_strike(world):
    referee = Referee(world, [STATION])
    world.joints = np.radians([180, 10, 0, 0, 0, 0])
    referee.watch()
    assert referee.figures()["strikes"] == 1


def test_fruit_are_counted_and_their_error_measured(world):
    referee = Referee(world, [STATION])
    world.step()
    referee.watch()
    referee.score_fruit(world.time, [Fruit(1, np.array([0.803, 0.004, 0.47]), np.eye(3), 0.06, 1, 1, world.time)])
    figures = referee.figures()
    assert [figures[key] for key in ("fruit_total", "in_range", "pickable", "picked")] == [1, 1, 1, 0]
    assert (figures["localization_error_mm"], figures["cycle_time_s"]) == (5.0, None)


GOAL = Goal(0.0, ["b", "a"], [1.0], [([2.0, 1.0], [], [])])


@pytest.mark.parametrize(
    "change",
    [
        {"joint_names": ["a"]},
        {"points": [], "times_from_start": []},
        {"points": [([0, 0], [0, 4e-7], [])]},
        {"points": [([0], [], [])]},
        {"points": GOAL.points * 2, "times_from_start": [1.0, 1.0]},
        {"stamp": 3.0},
    ],
)
def test_the_controller_rejects_what_the_real_one_does(change):
    controller = Controller(["a", "b"], np.zeros(2))
    assert controller.refusal(GOAL, 5.0) is None
    assert controller.refusal(replace(GOAL, **change), 5.0)


def test_the_arm_follows_40_ms_late_and_a_new_goal_restarts_from_the_measured_state():
    controller, joints, first, second = Controller(["a", "b"], np.zeros(2)), np.zeros(2), replace(GOAL), replace(GOAL)
    controller.accept(first, 0.0, joints, joints)
    for tick in range(1, 51):
        joints = controller.step(tick / 100, joints)
    assert joints == pytest.approx([0.46, 0.92])
    controller.accept(second, 0.5, joints, 0 * joints)
    controller.step(0.51, joints)
    assert first.status == Status.REPLACED
    assert controller.desired[0] < 0.5
    controller.cancel(joints)
    assert (second.status, controller.desired[0]) == (Status.CANCELLED, joints[0])
