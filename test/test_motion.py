"""Pieces of a plan, through a controller that behaves as the real one does."""

import numpy as np
import pytest
from helpers import ALL_SEEN
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from yolov8b_star import Planner
from yolov8b_star.config import HarvestConfig
from yolov8b_star.geometry import unit
from yolov8b_star.harvest.choice import find_approaches, rank_fruit
from yolov8b_star.harvest.harvester import Harvester
from yolov8b_star.harvest.motion import Motion, braking
from yolov8b_star.harvest.moves import View
from yolov8b_star.planning.scene import Scene
from yolov8b_star.planning.timing import Limits, time_path
from yolov8b_star.sim.controller import Controller, Goal
from yolov8b_star.sim.station import START_JOINTS
from yolov8b_star.values import ArmState, Canopy, Forecast, Fruit

WAYPOINTS = np.radians([[-90, -80, 90, -90, -90, 0], [0, -110, 60, -60, -90, 0], [90, -70, 80, -100, -60, 0]])


def drive(arm, joints, step, seconds, delay_ticks=0):
    """Call `step` at 50 Hz and deliver its goals late. Returns the joints at 100 Hz."""
    controller, history, post = Controller(arm.joint_names, joints), [joints] * 2, {}
    for tick in range(100, 100 + round(100 * seconds)):
        now = tick / 100
        if tick % 2 == 0:
            post[tick + delay_ticks] = step(now, history[-1])
        if piece := post.pop(tick, None):
            goal = Goal.of(piece, arm.joint_names)
            assert controller.refusal(goal, now) is None
            controller.accept(goal, now, history[-1], (history[-1] - history[-2]) * 100)
        history.append(controller.step(now, history[-1]))
    assert np.abs(np.diff(history, 2, axis=0)).max() * 1e4 <= 8.01
    return np.array(history)


@pytest.mark.parametrize(
    ("silence", "delay_ticks"), [((0, 0), 0), ((0, 0), 8), ((1.7, 99), 2), ((1.7, 2.3), 2), ((2.5, 99), 0)]
)
def test_the_arm_stays_on_the_path_and_stops_if_the_planner_falls_silent(arm, silence, delay_ticks):
    plan, motion = time_path(arm, WAYPOINTS, Planner(arm).limits), Motion(WAYPOINTS[0], 1.0, 8.0)
    motion.start(plan, 1.0)

    def step(now, _):
        if not silence[0] < now < silence[1]:
            motion.catch_up(now)
            return motion.piece(now)
        return None

    history = drive(arm, WAYPOINTS[0], step, 5, delay_ticks)
    off_path, progress = KDTree(plan.sample(np.linspace(0, plan.end, 20_000))[0]).query(history)
    assert off_path.max() < 1e-3
    assert np.diff(progress).min() >= 0
    assert np.allclose(history[-1], WAYPOINTS[-1]) == (silence == (0, 0))
    if silence[0]:
        assert np.allclose(history[round(100 * silence[0]) + 10], history[-1])  # At rest 1.1 s after the last word.


@given(seed=st.integers(0, 10**6), share=st.floats(0, 1.1))
def test_braking_keeps_to_the_path_and_the_limit_and_wastes_no_time(arm, seed, share):
    waypoints = WAYPOINTS + np.random.default_rng(seed).normal(0, 0.5, WAYPOINTS.shape)
    plan = time_path(arm, waypoints, Limits(arm.max_velocity, 7.2, 1.0))
    stop = braking(plan, share * plan.end, 8.0)
    assert np.array(stop.sample(stop.times[0])) == pytest.approx(np.array(plan.sample(share * plan.end)))
    assert stop.peak_acceleration() <= 8
    assert not stop.velocities[-1].any()
    assert stop.end - stop.times[0] < 0.1 + 2.2 * np.abs(stop.velocities).max() / 8
    path = KDTree(plan.sample(np.linspace(0, plan.end, 20_000))[0])
    assert path.query(stop.sample(np.linspace(stop.times[0], stop.end, 50))[0])[0].max() < 5e-4


@pytest.mark.parametrize("brakes", [False, True])
def test_a_piece_that_is_too_late_to_join_is_recalled_and_the_arm_stops_without_a_jump(arm, brakes):
    plan, motion = time_path(arm, WAYPOINTS, Planner(arm).limits), Motion(WAYPOINTS[0], 1.0, 8.0)
    motion.start(plan, 1.0)

    def step(now, _):
        motion.catch_up(now)
        if brakes and now > 1.6:
            motion.brake(now)
        piece = motion.piece(now)
        if piece and now > 1.6:
            assert motion.due - now == pytest.approx(0.1 if brakes else 0.3, abs=0.021)
            return motion.recall()
        return piece

    assert drive(arm, WAYPOINTS[0], step, 3)[-1] == pytest.approx(motion.plan.positions[-1])
    assert motion.interrupted


CENTRE = np.array([0.7, 0.3, 0.4])


def harvest(arm, trouble=None, obstacle=lambda harvester: np.empty((0, 3)), after=0.3):
    """The joints from when the arm sets out for a fruit. Trouble begins `after` that."""
    harvester, began, wood = Harvester(Planner(arm, repeatable=True), HarvestConfig()), [], []

    def step(now, joints):
        if harvester.activity == "reaching" and not began:
            began.append(now)
        has_begun = began and now > began[0] + after
        if has_begun and not wood:
            wood.append(obstacle(harvester))
        harvester.paused = has_begun and trouble == "stop"
        stamp = began[0] + after if has_begun and trouble == "stale camera" else now
        canopy = Canopy(wood[0] if wood else np.empty((0, 3)), ALL_SEEN)
        forecast = Forecast(stamp, np.array([1]), np.array([0.0, 1.0]), np.tile(CENTRE, (1, 2, 1)), np.zeros((1, 2)))
        ripeness = 0.3 if has_begun and trouble == "green" else 1
        fruits = [Fruit(1, CENTRE, np.eye(3), 0.06, ripeness, 1, stamp)]
        tip = arm.base_from_tip(joints)[:3, 3]
        if trouble == "glimpse of green" and harvester.activity == "grasping" and len(began) == 1:
            began.append(now)
            fruits.append(Fruit(3, CENTRE + 0.04 * unit(tip - CENTRE), np.eye(3), 0.06, 0, 1, stamp))
        view = View(tuple(fruits), canopy, forecast)
        return harvester.step(now, ArmState(now, joints), view).goal

    return drive(arm, START_JOINTS, step, 9)[round(100 * began[0]) - 100 :], wood[0]


@pytest.mark.parametrize("trouble", [None, "stale camera", "stop", "obstacle"])
def test_trouble_in_mid_move_stops_the_arm_short_of_the_fruit(arm, trouble):
    cage = CENTRE + 0.16 * unit(np.random.default_rng(0).normal(size=(1500 * (trouble == "obstacle"), 3)))
    history, _ = harvest(arm, trouble, lambda _: cage)
    nearest = np.linalg.norm(arm.base_from_tip(history)[:, :3, 3] - CENTRE, axis=1).min()
    assert np.abs(history[60] - START_JOINTS).max() > 0.2
    assert nearest > 0.18 if trouble else nearest == pytest.approx(0.03, abs=0.005)


def test_a_fruit_that_looks_green_by_the_time_the_arm_is_there_is_left(arm):
    history, _ = harvest(arm, "green")
    assert np.linalg.norm(arm.base_from_tip(history)[:, :3, 3] - CENTRE, axis=1).min() == pytest.approx(0.11, abs=0.005)


def test_one_glimpse_of_a_green_fruit_in_front_ends_the_try(arm):
    history, _ = harvest(arm, "glimpse of green")
    distances = np.linalg.norm(arm.base_from_tip(history)[:, :3, 3] - CENTRE, axis=1)
    arrived = (distances < 0.13).argmax()
    assert arrived
    assert distances[arrived : arrived + 70].min() > 0.08


def test_an_obstacle_far_ahead_is_driven_round_without_stopping(arm):
    def on_the_path(harvester):
        return arm.base_from_tip(harvester.path.sample(0.68 * harvester.path.end)[0])[None, :3, 3]

    history, wood = harvest(arm, obstacle=on_the_path, after=0.2)
    tips = arm.base_from_tip(history)[:, :3, 3]
    arrival = np.argmax(np.linalg.norm(tips - CENTRE, axis=1) < 0.13)
    assert arrival > 50
    assert np.linalg.norm(tips - wood, axis=1).min() > 0.025
    assert np.linalg.norm(np.diff(history[30:arrival], axis=0), axis=1).min() > 0.001


@pytest.mark.parametrize("calm_at", [9, np.inf])
def test_a_fruit_waits_for_a_gust_to_pass_but_not_for_ever(arm, calm_at):
    harvester, canopy = Harvester(Planner(arm, repeatable=True), HarvestConfig()), Canopy(np.empty((0, 3)), ALL_SEEN)
    began = {}

    def step(now, joints):
        spreads = np.full((1, 2), 0.005 if now > calm_at else 0.025)
        forecast = Forecast(now, np.array([1]), np.array([0.0, 1.0]), np.tile(CENTRE, (1, 2, 1)), spreads)
        view = View((Fruit(1, CENTRE, np.eye(3), 0.06, 1, 1, now),), canopy, forecast)
        began.setdefault(harvester.activity, now)
        return harvester.step(now, ArmState(now, joints), view).goal

    drive(arm, START_JOINTS, step, 13)
    assert calm_at < began["reaching"] < calm_at + 1 if calm_at < np.inf else harvester.done and "reaching" not in began


def test_a_fruit_that_can_be_reached_only_through_unseen_space_is_left(arm):
    fruit, planner = Fruit(1, CENTRE, np.eye(3), 0.06, 1, 1, 0), Planner(arm)
    distances, counts = np.linalg.norm(ALL_SEEN - CENTRE, axis=1), []
    for hidden_within in (0.05, 0.6):
        scene = Scene(CENTRE[None], np.array([0.03]), np.zeros(1), np.ones(1, int), ALL_SEEN[distances > hidden_within])
        counts.append(len(find_approaches(planner, scene, fruit, START_JOINTS, max_risk=HarvestConfig().max_risk)))
    assert counts == [4, 0]


@pytest.mark.parametrize("calibration_error", [0.001, 0.02])
def test_a_fruit_far_less_sure_than_the_others_is_left_however_rough_the_calibration(calibration_error):
    variances = calibration_error**2 + np.array([0.002, 0.003, 0.004, 0.009]) ** 2
    fruits = [Fruit(n, CENTRE, variance * np.eye(3), 0.06, 1, 1, 0) for n, variance in enumerate(variances)]
    assert [fruit.track for fruit in rank_fruit(fruits, [], 0, HarvestConfig())] == [0, 1, 2]
