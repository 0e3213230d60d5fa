"""OMPL's BIT*, with the forecast's risk in its objective, and shortening under the same cost."""

import numpy as np
from numba import njit
from ompl import base, geometric, util

from yolov8b_star.arm import JOINT_COUNT
from yolov8b_star.planning.kernel import Body, Field, edge_cost, path_cost
from yolov8b_star.values import Array

# Budgets count work, not time, so that a plan repeats from its seed.
EDGES_TO_IMPROVE, EDGES_TO_GIVE_UP, MAX_BATCHES = 40, 600, 12
SHORTCUTS = 40
ROOM = np.array([0.7, 0.9, 0.9, 1.2, 1.2, 0.05])
"""How far each joint is searched beyond its start and goals."""


class _Edges:
    """BIT* asks for an edge's cost, then for its validity. One kernel call answers both."""

    def __init__(self) -> None:
        self.costs: dict[tuple[float, ...], float] = {}

    def reset(self, body: Body, field: Field) -> None:
        self._body, self._field, self.costs = body, field, {}

    def cost(self, start: base.State, end: base.State) -> float:
        key = (*start[0:JOINT_COUNT], *end[0:JOINT_COUNT])
        if key not in self.costs:
            ends = np.array(key)
            self.costs[key] = edge_cost(self._body, self._field, ends[:JOINT_COUNT], ends[JOINT_COUNT:])
        return self.costs[key]


class _Validator(base.MotionValidator):
    def __init__(self, information: base.SpaceInformation, edges: _Edges) -> None:
        super().__init__(information)
        self._edges = edges

    def checkMotion(self, start: base.State, end: base.State) -> bool:
        return self._edges.cost(start, end) >= 0


class _RiskObjective(base.PathLengthOptimizationObjective):
    """Cost is never below length, so path length's heuristics and informed sampling stay valid."""

    def __init__(self, information: base.SpaceInformation, edges: _Edges) -> None:
        super().__init__(information)
        self._edges, self._distance = edges, information.distance

    def motionCostHeuristic(self, start: base.State, end: base.State) -> base.Cost:
        """OMPL's own would call `motionCost`, and so check every edge that is merely queued."""
        return base.Cost(self._distance(start, end))

    motionCostBestEstimate = motionCostHeuristic

    def motionCost(self, start: base.State, end: base.State) -> base.Cost:
        cost = self._edges.cost(start, end)
        return base.Cost(cost if cost >= 0 else np.inf)


class Search:
    """One OMPL space, reused for every query."""

    def __init__(self, lower: Array, upper: Array) -> None:
        util.setLogLevel(util.LOG_NONE)
        self._lower, self._upper = lower, upper
        self._space = base.RealVectorStateSpace(JOINT_COUNT)
        self._set_bounds(lower, upper)
        self._information = base.SpaceInformation(self._space)
        edges = self._edges = _Edges()
        self._validator, self._objective = (
            _Validator(self._information, edges),
            _RiskObjective(self._information, edges),
        )
        # Samples are not checked alone: an edge's check covers both of its ends, and most samples never get one.
        self._information.setStateValidityChecker(lambda _: True)
        self._information.setMotionValidator(self._validator)
        self._information.setup()
        self._state = self._information.allocState()

    def _set_bounds(self, lower: Array, upper: Array) -> None:
        bounds = base.RealVectorBounds(JOINT_COUNT)
        for joint in range(JOINT_COUNT):
            bounds.setLow(joint, lower[joint])
            bounds.setHigh(joint, upper[joint])
        self._space.setBounds(bounds)

    def _as_state(self, joints: Array) -> base.State:
        """The one scratch state, which OMPL copies."""
        for joint, angle in enumerate(joints.tolist()):
            self._state[joint] = angle
        return self._state

    def solve(self, body: Body, field: Field, start: Array, goals: Array, seed: int) -> Array | None:
        """BIT*'s waypoints from `start` to one of the goals, or None."""
        util.RNG.setSeed(seed + 1)
        self._edges.reset(body, field)
        ends = np.array([start, *goals])
        self._set_bounds(
            np.maximum(ends.min(axis=0) - ROOM, self._lower), np.minimum(ends.max(axis=0) + ROOM, self._upper)
        )
        problem, goal = base.ProblemDefinition(self._information), base.GoalStates(self._information)
        problem.addStartState(self._as_state(start))
        for joints in goals:
            goal.addState(self._as_state(joints))
        problem.setGoal(goal)
        problem.setOptimizationObjective(self._objective)
        planner = geometric.BITstar(self._information)
        planner.setPruning(False)  # With a custom objective, pruning crashes OMPL 2.0.1.
        planner.setProblemDefinition(problem)
        planner.setup()

        def is_spent() -> bool:
            solved = planner.bestCost().value() < np.inf
            edges, batches = (EDGES_TO_IMPROVE, 2) if solved else (EDGES_TO_GIVE_UP, MAX_BATCHES)
            return len(self._edges.costs) >= edges or planner.numBatches() > batches

        planner.solve(base.PlannerTerminationCondition(is_spent))
        if not problem.hasExactSolution():
            return None
        path = problem.getSolutionPath()
        return np.array([path.getState(index)[0:JOINT_COUNT] for index in range(path.getStateCount())])


@njit(cache=True)
def shorten(body: Body, field: Field, waypoints: Array, shares: Array) -> Array:
    """Try a shortcut between each pair of places along the path in `shares`, keeping those that cost less."""
    for attempt in range(len(shares)):
        if len(waypoints) == 2:
            break
        places = np.sort(shares[attempt]) * (len(waypoints) - 1)
        first, last = int(places[0]), int(places[1])
        if first == last:
            continue
        snap = attempt % 2 == 0  # Every other shortcut joins waypoints, which drops those between.
        leave = waypoints[first] + (0.0 if snap else places[0] - first) * (waypoints[first + 1] - waypoints[first])
        join = waypoints[last] + (1.0 if snap else places[1] - last) * (waypoints[last + 1] - waypoints[last])
        cut = np.stack((leave, join))
        cost = path_cost(body, field, cut)
        if 0 <= cost < 0.98 * path_cost(body, field, np.vstack((cut[:1], waypoints[first + 1 : last + 1], cut[1:]))):
            waypoints = np.vstack((waypoints[: first + 1], cut[: 0 if snap else 2], waypoints[last + 1 :]))
    return waypoints
