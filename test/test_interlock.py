"""The interlock on a simulated clock, where the time that it takes to brake is exact."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import ALL_SEEN
from test_motion import CENTRE, drive

from yolov8b_star import Planner
from yolov8b_star.config import Config
from yolov8b_star.errors import HarvestError
from yolov8b_star.harvest.harvester import Harvester
from yolov8b_star.harvest.interlock import Fault, Interlock, Readings
from yolov8b_star.harvest.moves import View
from yolov8b_star.ros.executor import Executor, defect
from yolov8b_star.sim.station import START_JOINTS
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import ArmState, Canopy, Forecast, Fruit

NOTHING = np.empty((0, 3))
STARTS_AT, STRIKES_AT, MENDED_AT = 2.0, 3.4, 5.0
"""The arm is then cruising, in its turn to look round."""


def frame_time(now, delay):
    return np.floor((now - delay) * 15) / 15


def view_at(now, mean=CENTRE):
    stamp = frame_time(now, 0.1)
    forecast = Forecast(stamp, np.array([1]), np.array([0.0, 1.0]), np.tile(mean, (1, 2, 1)), np.zeros((1, 2)))
    return View((Fruit(1, CENTRE, np.eye(3), 0.06, 1, 1, stamp),), Canopy(NOTHING, ALL_SEEN), forecast)


def guarded(arm, attended=True):
    config = Config().on_hardware()
    return Interlock(Harvester(Planner(arm, config.planner, repeatable=True), config.harvest), 50, attended)


def run(arm, spoil, seconds=6.0, starts=(STARTS_AT,), attended=True, mended_at=MENDED_AT):
    """The fastest joint's speed in each 10 ms from time 1 on, and what was logged."""
    interlock, notices = guarded(arm, attended), []

    def step(now, joints):
        readings = Readings(ArmState(now, joints), view_at(now), frame_time(now, 0.06), force=np.array([0, 0, -80.0]))
        if round(now, 2) in starts:
            notices.append(interlock.start())
        command = interlock.step(now, spoil(readings) if STRIKES_AT < now < mended_at else readings)
        notices.append(command.notice)
        return command.goal

    history = drive(arm, START_JOINTS, step, seconds - 1, delay_ticks=1)
    return np.abs(np.diff(history[1:], axis=0)).max(axis=1) * 100, [notice for notice in notices if notice]


def at(time):
    return round(100 * (time - 1))


def no_camera(readings):
    view = view_at(min(readings.state.stamp, STRIKES_AT + 0.04))
    return replace(readings, image_stamp=frame_time(STRIKES_AT, 0.06), view=view)


BRAKED = {
    "the latest images are 0.5 s old": no_camera,
    "the latest joint states are": lambda each: replace(each, state=replace(each.state, stamp=STRIKES_AT)),
    "the latest forecasts are": lambda each: replace(each, view=view_at(STRIKES_AT)),
    "holds NaN": lambda each: replace(each, view=view_at(each.state.stamp, CENTRE * np.nan)),
    "felt 60 N": lambda each: replace(each, force=each.force + np.array([60, 0, 0])),
    "the gripper refused": lambda each: replace(each, faults=[Fault("the gripper refused")]),
    "rad from where it was told": lambda each: replace(each, state=replace(each.state, joints=each.state.joints + 0.1)),
}
RUN_OUT = {
    "slider went from 100% to 70%": lambda each: replace(each, scaling=0.7),
    "under 10%": lambda each: replace(each, scaling=np.nan),
    "jumped back": lambda each: replace(each, state=replace(each.state, stamp=each.state.stamp - 0.2)),
    "ahead of this clock": lambda each: replace(each, state=replace(each.state, stamp=each.state.stamp + 0.2)),
}


@pytest.mark.parametrize("cause", [*BRAKED, *RUN_OUT])
def test_a_fault_brakes_within_300_ms_or_lets_the_short_piece_end_and_waits_for_start(arm, cause):
    mended_at = STRIKES_AT + 0.25 if "told" in cause else MENDED_AT  # That fault only pretends that the arm is off.
    speeds, notices = run(arm, (BRAKED | RUN_OUT)[cause], 8, (STARTS_AT, 6.0), mended_at=mended_at)
    assert not speeds[: at(STARTS_AT)].any()
    assert speeds[at(STRIKES_AT)] == pytest.approx(speeds.max(), rel=0.02)
    assert speeds.max() < 1.01 * np.pi / 4
    slowing = at(STRIKES_AT) + np.argmax(speeds[at(STRIKES_AT) :] < 0.9 * speeds.max())
    assert slowing - 4 <= at(STRIKES_AT + (0.3 if cause in BRAKED else 0.45))  # The arm follows 4 ticks late.
    assert speeds[slowing + 15 : at(6.0)].max() < 1e-9
    assert speeds[at(6.0) :].max() > 0.3
    assert cause in notices[0]


def test_a_start_that_is_refused_is_not_remembered(arm):
    speeds, notices = run(arm, no_camera, 7, starts=(4.5,))
    assert not speeds.any()
    assert "check the camera's driver" in notices[0]


def test_an_arm_that_still_presses_on_something_does_not_start(arm):
    speeds, notices = run(arm, BRAKED["felt 60 N"], 7, starts=(STARTS_AT, 4.5))
    assert speeds[at(4.0) :].max() < 1e-9
    assert ["free it" in notice for notice in notices] == [True, True]


def test_a_few_lost_frames_only_make_the_arm_hesitate(arm):
    speeds, notices = run(arm, no_camera, mended_at=STRIKES_AT + 0.25)
    assert speeds[at(STRIKES_AT) : at(STRIKES_AT + 0.6)].min() < 0.01
    assert speeds[at(STRIKES_AT + 0.6) :].max() > 0.3
    assert not notices


def test_unattended_it_waits_out_stale_data_and_raises_at_other_faults(arm):
    assert run(arm, no_camera, 7, (), attended=False)[0][at(MENDED_AT) :].max() > 0.3
    with pytest.raises(HarvestError, match="gripper refused"):
        run(arm, BRAKED["the gripper refused"], attended=False)


@pytest.mark.parametrize("clock_step", [0, -50])
def test_an_arm_that_was_moved_by_hand_goes_on_from_where_it_is(arm, clock_step):
    interlock, goals, moved = guarded(arm), [], START_JOINTS + np.array([0.02, 0, 0, 0, 0, 0])
    for tick in range(200):
        now, joints = 100 + tick / 50 + clock_step * (tick > 40), moved if tick > 40 else START_JOINTS
        if tick in (20, 35, 70):
            interlock.stop() if tick == 35 else interlock.start()
        goals.append(interlock.step(now, Readings(ArmState(now, joints), view_at(now), frame_time(now, 0))).goal)
    assert next(filter(None, goals)).positions[0] == pytest.approx(moved, abs=1e-9)


def test_no_unfit_trajectory_is_sent_and_a_fit_one_is_put_on_the_controllers_clock(arm):
    times, rates = np.array([9.9, 10.5, 11.0]), np.outer([0.2, 0.4, 4e-7], np.ones(6))
    fit = Trajectory(times, START_JOINTS + np.array([0, 0.2, 0.3])[:, None], rates)
    for field, values, problem in (
        ("positions", fit.positions * [1, 1, np.nan, 1, 1, 1], "NaN"),
        ("positions", fit.positions + np.array([0, 0, 9])[:, None], "limits"),
        ("positions", fit.positions - 0.5, "far from"),
        ("velocities", rates + 0.01, "at rest"),
        ("velocities", rates * 10, "too fast"),
        ("times", np.array([9.9, 10.5, 10.5 + 1e-10]), "increase"),
    ):
        assert problem in defect(replace(fit, **{field: values}), arm, START_JOINTS)
    message = Executor(None, arm, 1_800_000_000.0)._message(fit, START_JOINTS, 10.0, 0.5)
    assert message.header.stamp.sec + message.header.stamp.nanosec / 1e9 == pytest.approx(1_800_000_009.95, abs=1e-5)
    assert message.points[1].time_from_start.nanosec == 300_000_000
    assert [point.velocities[0] for point in message.points] == [0.4, 0.8, 0.0]
