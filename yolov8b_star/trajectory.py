"""Timed joint motion, as a trajectory controller reads it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from yolov8b_star.values import Array


@dataclass(frozen=True)
class Trajectory:
    """Positions and velocities (N, 6) at two or more increasing times, joined by cubic curves."""

    times: Array
    positions: Array
    velocities: Array

    @classmethod
    def resting(cls, joints: Array, time: float) -> "Trajectory":
        """Standing still, until `time` and after it."""
        return cls(np.array([time - 0.02, time]), np.tile(joints, (2, 1)), np.zeros((2, len(joints))))

    @property
    def end(self) -> float:
        return float(self.times[-1])

    def later(self, delay: float) -> "Trajectory":
        """The same motion, `delay` seconds later."""
        return Trajectory(self.times + delay, self.positions, self.velocities)

    def sample(self, times: ArrayLike) -> tuple[Array, Array]:
        """Positions and velocities at `times`; outside the trajectory, those of its nearer end."""
        times = np.clip(times, self.times[0], self.times[-1])
        index = np.minimum(np.searchsorted(self.times, times, side="right"), len(self.times) - 1) - 1
        span = (self.times[index + 1] - self.times[index])[..., None]
        share = (times - self.times[index])[..., None] / span
        change = self.positions[index + 1] - self.positions[index]
        first, last = self.velocities[index] * span, self.velocities[index + 1] * span
        square, cube = 3 * change - 2 * first - last, first + last - 2 * change
        positions = self.positions[index] + share * (first + share * (square + share * cube))
        return positions, (first + share * (2 * square + 3 * share * cube)) / span

    def peak_acceleration(self) -> float:
        """The largest of any joint. A cubic has it at one of its ends."""
        span = np.diff(self.times)[:, None]
        slope, first, last = np.diff(self.positions, axis=0) / span, self.velocities[:-1], self.velocities[1:]
        return float(
            np.abs([(6 * slope - 4 * first - 2 * last) / span, (2 * first + 4 * last - 6 * slope) / span]).max()
        )
