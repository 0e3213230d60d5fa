"""The arm's recent states, from JointState messages of rclpy or of a bag."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from yolov8b_star.perception.camera_messages import seconds
from yolov8b_star.values import ArmState

HISTORY = 1000
CLOCK_JUMP = 0.05
"""A stamp that goes back by less than this is only out of order."""


class ArmHistory:
    """Joints are read by name and never wrapped. `positions` has the latest of every joint, the gripper's too."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.states: deque[ArmState] = deque(maxlen=HISTORY)
        self.positions: dict[str, float] = {}
        self.problem: str | None = None

    def add(self, message: Any, holding: bool) -> ArmState | None:
        """The new state, unless the message is of other joints, out of order or NaN."""
        positions = dict(zip(message.name, message.position, strict=False))
        self.positions.update(positions)
        if missing := [name for name in self._names if name not in positions]:
            self.problem = self.problem if self.states else f"lacks {missing[0]}; its joints must be the URDF's"
        if missing or not self._names:
            return None
        joints, stamp = [positions[name] for name in self._names], seconds(message.header.stamp)
        self.problem = None if math.isfinite(sum(joints)) else "holds NaN; check the arm's driver"
        if self.states and stamp < self.states[-1].stamp - CLOCK_JUMP:
            self.states.clear()
        if self.problem or (self.states and stamp <= self.states[-1].stamp):
            return None
        self.states.append(ArmState(stamp, np.array(joints), holding))
        return self.states[-1]

    def at(self, stamp: float) -> ArmState | None:
        """The state between the two reports round `stamp`, if both have arrived."""
        later = None
        for state in reversed(self.states):
            if later and state.stamp <= stamp <= later.stamp:
                share = (stamp - state.stamp) / (later.stamp - state.stamp)
                return ArmState(stamp, state.joints + share * (later.joints - state.joints), state.holding)
            if state.stamp < stamp:
                break
            later = state
        return None
