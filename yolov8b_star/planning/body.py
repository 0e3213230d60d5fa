"""The arm as the collision kernel sees it."""

import numpy as np

from yolov8b_star.arm import JOINT_COUNT, Arm
from yolov8b_star.config import PlannerConfig
from yolov8b_star.geometry import transform
from yolov8b_star.planning.kernel import PLATFORM, SPHERES, Body, robot_gaps
from yolov8b_star.values import Array

HELD_TOLERANCE = 0.005
"""How much larger than measured a held fruit is taken to be."""
ROBOT_MARGIN, LEAST_START_GAP = 0.005, 0.002
SHELTER = (0.2, 0.2, 0.7)
"""The base's own corner of the space that the platform keeps clear."""
TRIALS, ALWAYS = 200, 0.9
"""Parts that touch in this share of random states are neighbours, whose capsules overlap by design."""


def keep_out_boxes(settings: PlannerConfig) -> Array:
    """Each box's centre and half sizes, with the margin."""
    corners = np.reshape(settings.keep_out, (-1, 2, 3))
    return np.stack([corners.mean(axis=1), np.ptp(corners, axis=1) / 2 + settings.margin], axis=1)


def build_body(arm: Arm, settings: PlannerConfig, holding: bool) -> Body:
    """The arm's capsules. If `holding`, the last is a fruit in the cup, whose size `with_fruit` sets."""
    chain, tip = arm.chain, arm.chain.last_from_tip[:3, 3]
    bodies, ends, radii = chain.capsule_bodies, chain.capsule_ends, chain.capsule_radii
    last = np.flatnonzero(bodies == JOINT_COUNT)
    first_tool = int(last[np.linalg.norm(ends[last] - tip, axis=2).min(axis=1).argmin()]) if len(last) else len(radii)
    if holding:  # Until then it is a line on which any fruit's centre lies, which bounds its levers.
        line = transform(chain.last_from_tip, np.array([[0, 0, 0.02], [0, 0, 0.15]]))
        bodies, ends, radii = np.append(bodies, JOINT_COUNT), np.vstack([ends, [line]]), np.append(radii, 0.0)
    links = np.linalg.norm(chain.parent_from_joint[:, :3, 3], axis=1)
    levers = np.zeros((len(radii), JOINT_COUNT))
    for capsule, body in enumerate(bodies):
        for joint in range(body):
            own = ends[capsule, :, :2] if joint == body - 1 else ends[capsule]
            levers[capsule, joint] = np.linalg.norm(own, axis=1).max() + links[joint + 1 : body].sum()
    moving = np.flatnonzero(levers.any(axis=1))[::-1]
    checks = np.array(
        [(capsule, other) for other in (SPHERES, PLATFORM) for capsule in moving]
        + [(capsule, other) for capsule in moving for other in np.flatnonzero(bodies <= bodies[capsule] - 2)],
        int,
    ).reshape(-1, 2)
    first_joints = np.where(checks[:, 1] < 0, 0, bodies[checks[:, 1].clip(0)])
    levers = levers[checks[:, 0]] * (np.arange(JOINT_COUNT) >= first_joints[:, None])
    for lever, (_, other), joint in zip(levers, checks, first_joints, strict=True):
        if other >= 0:  # The first joint between two capsules may as well be taken to turn the other one.
            about_joint = transform(np.linalg.inv(chain.parent_from_joint[joint]), ends[other])
            lever[joint] = min(lever[joint], np.linalg.norm(about_joint[:, :2], axis=1).max())
    corners = np.vstack(
        [arm.boxes[:, 0] - arm.boxes[:, 1], arm.boxes[:, 0] + arm.boxes[:, 1], SHELTER, np.negative(SHELTER)]
    )
    shelter = np.array([corners.min(axis=0), corners.max(axis=0)])
    body = Body(
        chain.parent_from_joint,
        bodies,
        ends,
        radii,
        first_tool,
        checks,
        levers,
        arm.boxes,
        float(settings.floor),
        shelter,
    )
    states = np.random.default_rng(0).uniform(arm.lower, arm.upper, (TRIALS, JOINT_COUNT))
    gaps = np.array([robot_gaps(body, joints) for joints in states])
    may_meet = (np.ptp(gaps, axis=0) > 1e-6) | ((checks[:, 1] == PLATFORM) & bool(settings.keep_out))
    kept = (checks[:, 1] == SPHERES) | (may_meet & ((gaps < ROBOT_MARGIN).mean(axis=0) < ALWAYS))
    return body._replace(
        checks=checks[kept], levers=levers[kept], boxes=np.vstack([arm.boxes, keep_out_boxes(settings)])
    )


def why_stuck(body: Body, arm: Arm, joints: Array) -> str | None:
    """Why no harvest should begin from these joints, whatever the canopy."""
    if not arm.within_limits(joints):
        return "the arm is outside its URDF's joint limits; jog it back"
    if abs(joints[0]) > np.pi + 0.5:  # Goals lie within half a turn of zero, and an approach goes little beyond.
        return "the first joint is over half a turn from zero, so a harvest would unwind it; jog it back"
    gaps = robot_gaps(body, joints)
    if gaps.min() > LEAST_START_GAP:
        return None
    is_own = body.checks[gaps.argmin(), 1] != PLATFORM
    return f"the arm's model touches {'itself' if is_own else 'the deck, the bin or a keep-out box'}; jog it clear"


def with_fruit(body: Body, arm: Arm, radius: float) -> Body:
    """A body built as `holding`, with a fruit of this radius."""
    ends, radii = body.ends.copy(), body.radii.copy()
    ends[-1], radii[-1] = transform(arm.chain.last_from_tip, np.array([0, 0, radius])), radius + HELD_TOLERANCE
    return body._replace(ends=ends, radii=radii)
