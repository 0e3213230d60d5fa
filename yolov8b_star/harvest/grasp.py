"""The last centimetres in to a swaying fruit, and twisting and pulling it out."""

from dataclasses import replace

import numpy as np

from yolov8b_star.harvest.choice import MAX_APPROACH_TURN, STANDOFF, Approach
from yolov8b_star.harvest.motion import LEAD, overlay
from yolov8b_star.harvest.moves import Moves, Steps, Trip
from yolov8b_star.planning.planner import Plan
from yolov8b_star.planning.timing import time_path
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array, Fruit

HANDOVER = LEAD + 0.1
"""The approach takes over this long before the move to the fruit would end."""
CLOSING_SPEED, TOUCHING_SPEED, NEAR = 0.32, 0.2, 0.03
"""The cup's limit, and its limit within NEAR of the fruit, well under the 0.3 m/s that bruises."""
FOLLOW_TIME, AIM_AHEAD = 0.3, 0.25
"""Each correction would reach the fruit in FOLLOW_TIME. Repeated, and with the arm's lag, they trail by AIM_AHEAD."""
SEAL_TIMEOUT = 1.2
FIRST_GAPS, LAST_GAP = (0.005, 0.012), -0.002
"""The cup waits two spreads from the fruit's surface, within these bounds, and closes in until the timeout."""
FINGERS_GAP, ON_AIM = 0.003, 0.008
"""Fingers close once the aim is the first distance from the fruit's surface, and the tool the second from its aim."""
MAX_DRIFT = 0.09
BLOCKED_PATIENCE = 0.6
"""Wood that swings across the way in swings out again."""
TWIST, DETACHING_TWIST = np.radians(85), np.radians(64)
EASED, SAFE_PULL = 0.018, 0.032
"""A fruit is drawn the first distance from its neighbours at once, and past the second only once it is twisted."""


def approach(moves: Moves, fruit: Fruit, way: Approach, min_ripeness: float) -> Steps[str | None]:
    """Close in on a fruit, steering to where each new forecast puts it. Returns what went wrong, if anything."""
    closing_time = LEAD + 1.9 * STANDOFF / CLOSING_SPEED / moves.planner.speed
    arrival, steered_by, centre, blocked_for = moves.now + closing_time, None, fruit.centre, 0.0
    aimed_at = moves.planner.arm.base_from_tip(way.joints)[:3, 3] + way.direction * (STANDOFF + fruit.diameter / 2)
    first_gap = np.clip(2 * np.sqrt(way.direction @ fruit.covariance @ way.direction), *FIRST_GAPS)
    while not moves.state.holding:
        if moves.now > arrival + SEAL_TIMEOUT:
            return "no seal"
        if moves.view.forecast is not steered_by:
            elapsed = 0.0 if steered_by is None else moves.view.forecast.stamp - steered_by.stamp
            steered_by = moves.view.forecast
            expected = moves.view.expected(fruit.track, max(arrival, moves.now + LEAD + AIM_AHEAD))
            centre = centre if expected is None else expected
            if np.linalg.norm(centre - aimed_at) > MAX_DRIFT:
                return "fruit moved away"
            if any(_is_in_front(each, fruit, way) for each in moves.view.fruits if each.ripeness < min_ripeness):
                return "green fruit in the way"
            gap = np.interp(moves.now, (arrival, arrival + SEAL_TIMEOUT / 2), (first_gap, LAST_GAP))
            point = centre - way.direction * (fruit.diameter / 2 + gap)
            tip = moves.planner.arm.base_from_tip(moves.state.joints)[:3, 3]
            moves.touching = bool(gap <= FINGERS_GAP and np.linalg.norm(tip - point) < ON_AIM)
            if not _steer(moves, point, way.direction, arrival, replace(fruit, centre=centre)):
                moves.motion.brake(moves.now)
                arrival, blocked_for = arrival + elapsed, blocked_for + elapsed
                if blocked_for > BLOCKED_PATIENCE:
                    return "approach blocked"
        yield
    return None


def back_out(moves: Moves, way: Approach) -> Steps[None]:
    """Leave along the line that the cup came in by."""
    moves.motion.brake(moves.now)
    while True:
        yield from moves.wait(moves.motion.plan.end - moves.now)
        _start_straight(moves, np.append(way.joints[:-1], moves.destination[-1]))
        yield from moves.wait(moves.motion.plan.end - moves.now)
        if not moves.motion.interrupted:
            return


def twist_and_carry(moves: Moves, fruit: Fruit, way: Approach, trip: Trip) -> Steps[int | None]:
    """Twist and draw the fruit, planning meanwhile, then pull it out along the way in and carry on without a stop."""
    motion, arm = moves.motion, moves.planner.arm
    gripped_at, twisted_at, eased_at = _start_twist(moves, way)
    inside = moves.destination
    yield  # The twist must be sent before planning holds it up.
    outside = np.append(way.joints[:-1], inside[-1])
    trip = replace(trip, goals=[np.append(goal[:-1], inside[-1]) for goal in trip.goals])
    plan = yield from moves.plan(trip, inside, moves.view.scene.without(fruit.track), via=outside)
    if isinstance(plan, Plan) and not motion.interrupted:
        pulls = np.linalg.norm(arm.base_from_tip(plan.trajectory.positions)[:, :3, 3] - gripped_at, axis=1)
        taut_after = plan.trajectory.times[max(0, int((pulls > SAFE_PULL).argmax()) - 1)]
        carry = plan.trajectory.later(start := max(twisted_at - taut_after, eased_at, moves.now + LEAD))
        motion.divert(overlay(motion.plan, carry, start), moves.now)
        is_out = np.linalg.norm(carry.positions - inside, axis=1) >= np.linalg.norm(outside - inside)
        out_at = carry.times[is_out.argmax()]
        if (reached := (yield from moves.follow(trip, plan, since=out_at))) is not None:
            return reached
        if np.linalg.norm(moves.destination[:-1] - inside[:-1]) >= np.linalg.norm(outside - inside):
            return (yield from moves.go(trip))
    yield from _finish_twist(moves, inside[-1])
    yield from back_out(moves, way)
    return (yield from moves.go(trip)) if moves.state.holding else None


def _is_in_front(other: Fruit, target: Fruit, way: Approach) -> bool:
    """Whether the cup would seal on it first. Its track may vanish without the fruit, so waiting is no cure."""
    offset = target.centre - other.centre
    ahead = offset @ way.direction
    is_on_axis = np.linalg.norm(offset - ahead * way.direction) < other.diameter / 2
    return bool(other.track != target.track and 0 < ahead < STANDOFF + target.diameter and is_on_axis)


def _start_twist(moves: Moves, way: Approach) -> tuple[Array, float, float]:
    """Returns where the cup took hold, when the fruit is twisted enough, and when it has been drawn back."""
    motion, start, arm, limits = moves.motion, moves.now + LEAD, moves.planner.arm, moves.planner.limits
    motion.brake(moves.now)
    inside, stopped_at = moves.destination, max(start, motion.plan.end)
    back, sense = np.append((way.joints - inside)[:-1], 0), -np.copysign(1, inside[-1])
    base_from_gripped, base_from_outside = arm.base_from_tip(np.array([inside, inside + back]))
    pull = np.linalg.solve(base_from_gripped, base_from_outside)
    undone = max(0.0, -sense * np.arctan2(pull[1, 0], pull[0, 0]))  # The other joints roll the tool as they pull.
    turn = np.append(np.zeros(5), sense * (TWIST + undone))
    back *= EASED / max(float(np.linalg.norm(pull[:3, 3])), STANDOFF)
    twist = time_path(arm, np.array([inside, inside + turn]), limits).later(start)
    ease = time_path(arm, np.array([inside, inside + back]), limits).later(stopped_at)
    motion.divert(overlay(overlay(motion.plan, twist, start), ease, start), moves.now)
    twisted_at = np.interp(DETACHING_TWIST + undone, np.abs(twist.positions[:, -1] - inside[-1]), twist.times)
    return base_from_gripped[:3, 3], float(twisted_at), ease.end


def _finish_twist(moves: Moves, angle: float) -> Steps[None]:
    """A stop may have cut the twist short."""
    while True:
        yield from moves.wait(moves.motion.plan.end - moves.now)
        if abs(moves.destination[-1] - angle) < 0.06:
            return
        _start_straight(moves, np.append(moves.destination[:-1], angle))


def _start_straight(moves: Moves, joints: Array) -> None:
    """Begin an unchecked straight move from rest."""
    path = np.array([moves.destination, joints])
    moves.motion.start(time_path(moves.planner.arm, path, moves.planner.limits), moves.now)


def _steer(moves: Moves, point: Array, direction: Array, arrival: float, target: Fruit) -> bool:
    planner, start = moves.planner, moves.now + LEAD
    joints, velocities = moves.motion.plan.sample(start)
    if (goal := planner.aimer.nearest(point, direction, joints, MAX_APPROACH_TURN)) is None:
        return False
    here, soon = planner.arm.base_from_tip(np.array([joints, joints + 1e-3 * velocities]))[:, :3, 3]
    speed = (CLOSING_SPEED if np.linalg.norm(point - here) > NEAR else TOUCHING_SPEED) * planner.speed
    limits = replace(planner.limits, tool_speed=max(speed, 1.05e3 * float(np.linalg.norm(soon - here))))
    for duration in max(arrival - start, FOLLOW_TIME) * 1.15 ** np.arange(12):
        curve = Trajectory(start + np.array([0, duration]), np.array([joints, goal]), np.array([velocities, 0 * goal]))
        if limits.excess(planner.arm, curve) <= 1:
            if is_clear := moves.is_clear(curve, moves.view.scene_soon, start, np.inf, target):
                moves.motion.divert(curve, moves.now)
            return is_clear
    return False
