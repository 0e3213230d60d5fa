"""The arm as the collision kernel sees it."""

import numpy as np

from yolov8b_star.arm import JOINT_COUNT, Arm
from yolov8b_star.geometry import transform
from yolov8b_star.planning.kernel import Body, pair_gaps

HELD_TOLERANCE = 0.005
"""How much larger than measured a held fruit is taken to be."""


def build_body(arm: Arm, floor: float, held_radius: float = 0.0) -> Body:
    """The arm's capsules, and one more for a fruit in the cup if `held_radius` is given."""
    chain = arm.chain
    bodies, ends, radii = chain.capsule_bodies, chain.capsule_ends, chain.capsule_radii
    first_tool = int(np.linalg.norm(ends - chain.last_from_tip[:3, 3], axis=2).min(axis=1).argmin())
    if held_radius:
        centre = transform(chain.last_from_tip, np.array([0, 0, held_radius]))
        bodies, ends = np.append(bodies, JOINT_COUNT), np.vstack([ends, [[centre, centre]]])
        radii = np.append(radii, held_radius + HELD_TOLERANCE)
    links = np.linalg.norm(chain.parent_from_joint[:, :3, 3], axis=1)
    levers = np.zeros((len(radii), JOINT_COUNT))
    for capsule, body in enumerate(bodies):
        for joint in range(body):
            own = ends[capsule, :, :2] if joint == body - 1 else ends[capsule]
            levers[capsule, joint] = np.linalg.norm(own, axis=1).max() + links[joint + 1 : body].sum()
    pairs = np.argwhere(bodies - bodies[:, None] >= 2)
    candidate = Body(chain.parent_from_joint, bodies, ends, radii, levers, first_tool, pairs, arm.boxes, floor)
    # Neighbouring housings whose distance no joint can change need no check.
    gaps = np.array(
        [pair_gaps(candidate, joints) for joints in np.random.default_rng(0).uniform(-np.pi, np.pi, (8, JOINT_COUNT))]
    )
    return candidate._replace(pairs=pairs[np.ptp(gaps, axis=0) > 1e-6])
