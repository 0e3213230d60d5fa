"""OMPL's BIT*, with the forecast's risk in its objective. RRT* and RRT-Connect are here for comparison."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
from ompl import base, geometric, util

from yolov8b_star.arm import JOINT_COUNT, Arm, Chain
from yolov8b_star.planning.kernel import NO_LIMIT, Body, Field, path_cost
from yolov8b_star.planning.samples import TREE_SIZE, Trees, draw_samples, find_passage
from yolov8b_star.values import Array

BATCH, GROWTH_STEPS = 12, 40
EDGES_TO_IMPROVE = {"bitstar": 36, "rrtstar": 100, "rrtconnect": 0}
"""A search that has a path ends after this many edges. They count work, not time, so that a plan repeats."""
BATCHES_TO_IMPROVE = 2
RISKY, RISKY_EFFORT = 3.0, 3
"""While the best path costs RISKY times the straight distance, the search may work this much longer."""
ROOM = np.array([0.9, 1.2, 1.2, 1.6, 1.6, 1.6])
"""How far each joint is searched beyond its start and goals."""


class Budget(NamedTuple):
    """A search gives up at this reading of `time.perf_counter`, or after this many edges."""

    until: float = np.inf
    edges: float = np.inf


class _Callbacks:
    """What OMPL asks of one query. It wants an edge's cost, then its validity; one kernel call answers both."""

    def reset(self, body: Body, field: Field, ends: Array, samples: Iterator[list[float]] | None) -> None:
        self._body, self._field, self._samples = body, field, samples
        self._ends = set(map(tuple, ends.tolist()))
        self.costs: dict[tuple[float, ...], float] = {}

    def cost(self, start: base.State, end: base.State) -> float:
        key = (*start[0:JOINT_COUNT], *end[0:JOINT_COUNT])
        if key not in self.costs:
            self.costs[key] = path_cost(self._body, self._field, np.array(key).reshape(2, -1), NO_LIMIT)
        return self.costs[key]

    def is_valid(self, state: base.State) -> bool:
        """An edge's check covers its ends. OMPL's bindings take no sampler, so a new sample is overwritten here."""
        if self._samples and tuple(state[0:JOINT_COUNT]) not in self._ends:
            _write(state, next(self._samples))
        return True


def _write(state: base.State, joints: list[float]) -> base.State:
    for joint, angle in enumerate(joints):
        state[joint] = angle
    return state


class _Validator(base.MotionValidator):
    def __init__(self, information: base.SpaceInformation, callbacks: _Callbacks) -> None:
        super().__init__(information)
        self._callbacks = callbacks

    def checkMotion(self, start: base.State, end: base.State) -> bool:
        return self._callbacks.cost(start, end) >= 0


class _RiskObjective(base.PathLengthOptimizationObjective):
    """Cost is never below length, so path length's heuristics stay valid."""

    def __init__(self, information: base.SpaceInformation, callbacks: _Callbacks) -> None:
        super().__init__(information)
        self._callbacks = callbacks
        # OMPL's own would call `motionCost`, and so check every edge that is merely queued. These are called thousands
        # of times, so they run no Python; without `partial`, the bindings would not take them for overrides.
        length = partial(base.PathLengthOptimizationObjective(information).motionCost)
        self.motionCostHeuristic = self.motionCostBestEstimate = length

    def motionCost(self, start: base.State, end: base.State) -> base.Cost:
        cost = self._callbacks.cost(start, end)
        return base.Cost(cost if cost >= 0 else np.inf)


def search_bounds(arm: Arm, ends: Array) -> Array:
    """The lowest and the highest joints that a search between these states uses."""
    room = ROOM * np.append(np.ones(JOINT_COUNT - 1), 1e-6 if arm.has_round_tool else 1)
    return np.clip([ends.min(axis=0) - room, ends.max(axis=0) + room], arm.lower, arm.upper)


def pose_problem(
    information: base.SpaceInformation, state: base.State, ends: Array, bounds: Array
) -> base.ProblemDefinition:
    """From the first of `ends` to any other. `state` is scratch space, which OMPL copies."""
    box = base.RealVectorBounds(JOINT_COUNT)
    for joint, (low, high) in enumerate(bounds.T.tolist()):
        box.setLow(joint, low)
        box.setHigh(joint, high)
    information.getStateSpace().setBounds(box)
    problem, goal = base.ProblemDefinition(information), base.GoalStates(information)
    problem.addStartState(_write(state, ends[0].tolist()))
    for joints in ends[1:].tolist():
        goal.addState(_write(state, joints))
    problem.setGoal(goal)
    return problem


class Search:
    """One OMPL space, reused for every query. `first_path_at` is the clock's reading when the last found a path."""

    def __init__(self, arm: Arm, algorithm: str = "bitstar") -> None:
        util.setLogLevel(util.LOG_NONE)
        self._arm, self._algorithm, self.first_path_at = arm, algorithm, np.inf
        self._space = base.RealVectorStateSpace(JOINT_COUNT)
        self._space.setBounds(-np.pi, np.pi)
        self._information = base.SpaceInformation(self._space)
        callbacks = self._callbacks = _Callbacks()
        self._validator = _Validator(self._information, callbacks)
        self._objective = _RiskObjective(self._information, callbacks)
        self._information.setStateValidityChecker(lambda state: callbacks.is_valid(state))
        self._information.setMotionValidator(self._validator)
        self._information.setup()
        self._state = self._information.allocState()

    def solve(self, body: Body, field: Field, ends: Array, seed: int, budget: Budget) -> Array | None:
        """The waypoints from the first of `ends` to one of the others, or None."""
        util.RNG.setSeed(seed + 1)
        bounds, callbacks, self.first_path_at = search_bounds(self._arm, ends), self._callbacks, np.inf
        is_bit_star = self._algorithm == "bitstar"
        sampler = _Sampler(self._arm.chain, body, field, ends, bounds)
        callbacks.reset(body, field, ends, sampler.samples(seed, budget) if is_bit_star else None)
        # BIT*'s own samples are overwritten. In tight bounds, it could spend a second rejecting them first.
        problem = pose_problem(self._information, self._state, ends, bounds + is_bit_star * np.array([[-50], [50]]))
        problem.setOptimizationObjective(self._objective)
        planner = self._planner()
        planner.setProblemDefinition(problem)
        planner.setup()
        enough, has_cost, polls = EDGES_TO_IMPROVE[self._algorithm], self._algorithm != "rrtconnect", count()
        risky = RISKY * np.linalg.norm(ends[1:] - ends[0], axis=1).min()

        def is_spent() -> bool:
            now, edges = time.perf_counter(), len(callbacks.costs)
            if has_cost and self.first_path_at > now and planner.bestCost().value() < np.inf:
                self.first_path_at, sampler.has_path = now, True
            if self.first_path_at <= now:
                effort = RISKY_EFFORT if planner.bestCost().value() > risky else 1
                if edges >= effort * enough or (is_bit_star and planner.numBatches() > effort * BATCHES_TO_IMPROVE):
                    return True
            return now >= budget.until or max(edges + sampler.work, next(polls) / 20) >= budget.edges

        planner.solve(base.PlannerTerminationCondition(is_spent))
        if not problem.hasExactSolution():
            return None
        self.first_path_at, path = min(self.first_path_at, time.perf_counter()), problem.getSolutionPath()
        return np.array([path.getState(index)[0:JOINT_COUNT] for index in range(path.getStateCount())])

    def _planner(self) -> base.Planner:
        if self._algorithm != "bitstar":
            planner = {"rrtstar": geometric.RRTstar, "rrtconnect": geometric.RRTConnect}[self._algorithm](
                self._information
            )
            planner.setRange(2.0)
            return planner
        planner = geometric.BITstar(self._information)
        planner.setPruning(False)  # With a custom objective, pruning crashes OMPL 2.0.1.
        planner.setSamplesPerBatch(BATCH)
        planner.setRewireFactor(3.0)  # The few samples are far apart, so all count as neighbours.
        return planner


class _Sampler:
    """BIT*'s samples, a batch at a time. `work` counts what finding them has cost, in edges."""

    def __init__(self, chain: Chain, body: Body, field: Field, ends: Array, bounds: Array) -> None:
        self._scene, self._ends, self._bounds = (chain, body, field), ends, bounds
        self.work, self.has_path = 0, False

    def samples(self, seed: int, budget: Budget) -> Iterator[list[float]]:
        for number in count():
            batch = np.empty((0, JOINT_COUNT)) if self.has_path or not number else self._passage(seed + number, budget)
            if not len(batch) and (self.has_path or not number):
                batch = draw_samples(*self._scene, self._ends, self._bounds, BATCH, number, seed)
            yield from batch.tolist()
            if missing := -len(batch) % BATCH or BATCH * (not len(batch)):
                yield from (
                    np.random.default_rng([seed, number])
                    .uniform(self._bounds[0], self._bounds[1], (missing, JOINT_COUNT))
                    .tolist()
                )

    def _passage(self, seed: int, budget: Budget) -> Array:
        trees = Trees.rooted_at(self._ends)
        while True:
            trees = trees if trees.sizes.max() < TREE_SIZE else Trees.rooted_at(self._ends)
            way = find_passage(*self._scene, self._bounds, trees, GROWTH_STEPS, seed + self.work)
            self.work += GROWTH_STEPS // 2
            if len(way) or time.perf_counter() >= budget.until or self.work >= budget.edges:
                return way
