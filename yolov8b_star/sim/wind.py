"""Turbulent wind on the boughs' springs."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm, solve_discrete_lyapunov

from yolov8b_star.sim.boughs import Boughs
from yolov8b_star.sim.tree import Tree
from yolov8b_star.values import Array

TICK = 0.01
"""The step of both simulators, in seconds."""
TIP_SWAY = {"calm": 0.0, "breeze": 0.010, "gusty": 0.025}
FRUIT_SHARE = 0.6
FREQUENCIES = (0.5, 3.0)
DAMPING_RATIOS = (0.04, 0.12)
GUST_TIME = 0.3
"""The correlation time of the turbulence."""
_MEMORY = np.exp(-TICK / GUST_TIME)


@dataclass(frozen=True)
class Springs:
    """The boughs' mechanics: mass x angles'' + damping x angles' + stiffness x angles = torques."""

    inertias: Array
    """Of each bough, about any axis through its pivot."""
    stiffness: Array
    damping: Array
    transition: Array
    """Maps angles, rates and the torques held for one tick to the next angles and rates."""
    gusts: Array
    """The RMS wind torque on each angle."""
    spread: Array
    """The covariance of angles, rates and torques in steady wind."""


def tune_springs(
    tree: Tree, boughs: Boughs, fruit_wood: Array, tip_sway: float, random: np.random.Generator
) -> Springs:
    """Springs whose modes lie in the scenario's bands, and gusts that sway the twig tips by `tip_sway` RMS.

    Where the median fruit would then move by less than its share of that, the gusts are stronger.
    """
    carries, count = boughs.carries(), 2 * len(boughs) - 2
    # A bough is far lighter than the one that carries it, so each mode stays near its own frequency.
    inertias = 1e3 * 0.05 ** np.minimum(carries.sum(axis=1) // 2, 5)
    turning = carries[..., None] * boughs.axes[1:].reshape(-1, 3)
    mass = np.einsum("b,bik,bjk->ij", inertias, turning, turning)
    reaches = np.repeat(boughs.reaches[1:], 2)
    hertz = np.clip(
        1.5 / reaches**0.8 * np.exp(random.normal(0, 0.25, count)), FREQUENCIES[0] * 1.15, FREQUENCIES[1] / 1.1
    )
    stiffness = mass.diagonal() * (2 * np.pi * hertz) ** 2
    damping = (
        2
        * random.uniform(DAMPING_RATIOS[0] * 1.1, DAMPING_RATIOS[1] / 1.1, count)
        * np.sqrt(stiffness * mass.diagonal())
    )

    flow = np.zeros((3 * count, 3 * count))
    flow[:count, count : 2 * count] = np.eye(count)
    flow[count : 2 * count] = np.linalg.solve(mass, np.hstack([-np.diag(stiffness), -np.diag(damping), np.eye(count)]))
    step = expm(flow * TICK)
    step[2 * count :] *= _MEMORY
    gusts = stiffness / reaches
    # Solved for gusts of unit size, which keeps the equation well conditioned.
    scale = np.concatenate([np.ones(2 * count), gusts])
    kicks = np.diag(np.repeat([0, 0, 1 - _MEMORY**2], count))
    spread = solve_discrete_lyapunov(step * scale / scale[:, None], kicks) * np.outer(scale, scale) if count else kicks

    def mean_squares(points: Array, wood: Array) -> Array:
        jacobian = boughs.jacobian(points, boughs.of_wood[wood])
        return (jacobian * (spread[:count, :count] @ jacobian)).sum(axis=(1, 2))

    tips = np.sqrt(mean_squares((tree.starts + tree.vectors)[boughs.twig_tips], boughs.twig_tips).mean())
    fruit = np.median(np.sqrt(mean_squares(tree.fruit_centres, fruit_wood)))
    gain = tip_sway / max(np.clip(fruit / FRUIT_SHARE, tips / 2, tips), 1e-6)
    return Springs(inertias, stiffness, damping, step[: 2 * count], gusts * gain, spread * gain**2)


class Wind:
    """Gust torques, tick by tick. `start` holds angles and rates of a tree that has long been swaying."""

    def __init__(self, springs: Springs, random: np.random.Generator) -> None:
        self._gusts, self._random = springs.gusts, random
        sizes = np.sqrt(springs.spread.diagonal()) + 1e-30
        root = np.linalg.cholesky(springs.spread / np.outer(sizes, sizes) + 1e-4 * np.eye(len(sizes)))
        state = sizes * (root @ random.normal(size=len(sizes)))
        self.start, self._torques = np.split(state, [2 * len(self._gusts)])

    def blow(self) -> Array:
        """The torques of the next tick."""
        kick = self._gusts * self._random.normal(size=len(self._gusts))
        self._torques = _MEMORY * self._torques + np.sqrt(1 - _MEMORY**2) * kick
        return self._torques
