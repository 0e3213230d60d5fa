"""The planner's speed beside OMPL as usually written, and what its forecast and its algorithm are worth."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pinocchio
from tqdm import tqdm

from yolov8b_star.arm import Arm
from yolov8b_star.bench.endurance import endure
from yolov8b_star.bench.intervals import interval, resampled_totals
from yolov8b_star.bench.problems import Problem, Setting, settings_of
from yolov8b_star.bench.usual_planner import Robot
from yolov8b_star.config import Config, PlannerConfig, SimConfig
from yolov8b_star.errors import HarvestError
from yolov8b_star.harvest.stack import FORECASTERS, make_planner
from yolov8b_star.planning.kernel import NO_LIMIT, path_cost
from yolov8b_star.planning.planner import MAX_GOALS, Plan, Planner
from yolov8b_star.planning.scene import Scene
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array

SOLVABLE_WITHIN, IN_TIME = 10.0, 0.05
BASELINE_EVERY = 3
ENVELOPES = (0.01, 0.02, 0.03)
PLANS_FOR_EACH_TREE, QUERIES_ENDURED = 834, 24
Row = dict[str, Any]


def bench_plan(weights: Path | None, scenarios: Sequence[SimConfig]) -> dict[str, Any]:
    """All the figures of `bench plan`."""
    if weights:
        raise HarvestError("bench plan uses the shipped networks; leave out --weights")
    arm, replays = Arm(), defaultdict(list)
    rows: list[Row] = []
    race, variants = (
        Race(arm),
        {name: (config, make_planner(config, arm, True)) for name, config in _variants().items()},
    )
    for scenario in tqdm(scenarios, "planning", unit="tree", leave=False, disable=None):
        for setting in settings_of(scenario, arm):
            rows += race.run(setting)
            for name, (config, planner) in variants.items():
                replays[name].append(replay(setting, planner, config))
    queries = race.queries[:: 1 + len(race.queries) // QUERIES_ENDURED]
    if not queries:
        raise HarvestError("no pickable fruit was found to plan for; give a tree with ripe fruit in reach")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        arguments = [(scene, problem.start, goals, problem.held_radius) for scene, problem, goals in queries]
        memory = pool.submit(endure, arguments, PLANS_FOR_EACH_TREE * len(scenarios)).result()
    blocked = [row for row in rows if row["blocked"]]
    figures = _speeds(rows) | {"blocked": _speeds(blocked), "by_tree": _by_tree(rows), "paths": _paths(rows)}
    return figures | {
        "collisions": sum(row.get("collides", 0) for row in rows),
        "replay": _replays(replays),
        "memory": memory,
    }


class Race:
    """Times each problem as the planner ships, however risky its fruit, and gives it to the others."""

    def __init__(self, arm: Arm) -> None:
        self._arm, self._planner, self._count = arm, Planner(arm), 0
        self._rivals = {
            name: Planner(arm, PlannerConfig.model_validate({"algorithm": name, "deadline": deadline}))
            for name, deadline in (("rrtconnect", SOLVABLE_WITHIN), ("rrtstar", 1.0))
        }
        self._model = pinocchio.buildModelFromXML(arm.urdf)
        self.queries: list[tuple[Scene, Problem, Array]] = []

    def run(self, setting: Setting) -> Iterator[Row]:
        for problem in (waiting := setting.problems()):
            began = time.perf_counter()
            scene = setting.scene("bilstm", problem)
            scene.clustered(self._planner.settings.margin, self._planner.settings.spread_margin)
            choosing = time.perf_counter()
            goals = problem.goals(self._planner, scene)
            chosen = time.perf_counter()
            plan = self._planner.plan(scene, problem.start, goals, problem.held_radius)
            row = {"seconds": time.perf_counter() - began, "tree": (setting.wood_length, setting.tree)}
            query = (scene, problem.start, goals, problem.held_radius)
            plans = {"bitstar": plan} | {name: rival.plan(*query) for name, rival in self._rivals.items()}
            if not (plan or plans["rrtconnect"]):
                continue
            body, field, _ = self._planner.margins(scene, problem.start, held_radius=problem.held_radius)
            goals = np.array([goal for goal in goals if path_cost(body, field, goal[None], NO_LIMIT) >= 0][:MAX_GOALS])
            row["blocked"] = all(
                path_cost(body, field, np.array([problem.start, goal]), NO_LIMIT) < 0 for goal in goals
            )
            row["paths"] = {
                name: self._describe(each.trajectory) for name, each in plans.items() if isinstance(each, Plan)
            }
            if isinstance(plan, Plan):
                robot, self._count = Robot(self._arm, problem.held_radius), self._count + 1
                row["first"] = self._planner.search.first_path_at - chosen + choosing - began
                row["collides"] = robot.collides(scene, plan.trajectory)
                if self._count % BASELINE_EVERY == 0:
                    margin = self._planner.settings.margin + self._planner.settings.spread_margin * np.median(
                        scene.spreads
                    )
                    row["baseline"] = robot.first_path_time(scene, float(margin), np.vstack([problem.start, goals]))
                if not problem.held_radius:
                    waiting.append(problem.carrying_from(plan.trajectory.positions[-1]))
            self.queries.append((replace(scene), problem, goals))
            yield row

    def _describe(self, trajectory: Trajectory) -> list[float]:
        """Joint path length, tool path length, energy and duration."""
        times, step = np.linspace(0, trajectory.end, 200, retstep=True)
        (joints, velocities), data = trajectory.sample(times), self._model.createData()
        states = zip(joints, velocities, np.gradient(velocities, step, axis=0), strict=True)
        energy = sum(np.abs(pinocchio.rnea(self._model, data, *state) * state[1]).sum() for state in states) * step
        lengths = (
            np.linalg.norm(np.diff(path, axis=0), axis=1).sum()
            for path in (joints, self._arm.base_from_tip(joints)[:, :3, 3])
        )
        return [*lengths, energy, trajectory.end]


def replay(setting: Setting, planner: Planner, config: Config) -> tuple[int, ...]:
    """Fruit tried, fruit reached, paths planned, paths that touch true wood, and those that touch mapped wood."""
    reached = paths = touching = touching_mapped = 0
    for problem in (waiting := setting.problems()):
        scene = setting.scene(FORECASTERS[config.sway.forecast], problem)
        goals = problem.goals(planner, scene, config.harvest.max_risk)
        if isinstance(plan := planner.plan(scene, problem.start, goals, problem.held_radius), Plan):
            touches = set(setting.touches(planner.arm, plan.trajectory))
            paths, touching, touching_mapped = paths + 1, touching + bool(touches), touching_mapped + any(touches)
            if not problem.held_radius:
                reached += 1
                waiting.append(problem.carrying_from(plan.trajectory.positions[-1]))
    return len(setting.targets), reached, paths, touching, touching_mapped


def _variants() -> dict[str, Config]:
    envelopes = {
        f"envelope_{1000 * size:.0f}_mm": {"sway.forecast": "envelope", "sway.envelope": size} for size in ENVELOPES
    }
    changes = {"bilstm": {}, "none": {"sway.forecast": "none"}} | envelopes
    return {name: Config().changed(change) for name, change in changes.items()}


def _ms(seconds: Sequence[float], rank: int = 50) -> float | None:
    return round(1000 * float(np.percentile(seconds, rank)), 2) if seconds else None


def _speeds(rows: Sequence[Row]) -> dict[str, Any]:
    solved, raced = [row["seconds"] for row in rows if "first" in row], [row for row in rows if row.get("baseline")]
    ours, theirs = _ms([row["first"] for row in raced]), _ms([row["baseline"] for row in raced])
    return {
        "solvable": len(rows),
        "solved": len(solved),
        "solved_in_50ms": round(sum(seconds <= IN_TIME for seconds in solved) / len(rows), 4) if rows else None,
        "finished_ms_median": _ms(solved),
        "finished_ms_p95": _ms(solved, 95),
        "raced": len(raced),
        "first_path_ms": {"median": ours, "p95": _ms([row["first"] for row in raced], 95)},
        "baseline_first_path_ms": {"median": theirs, "p95": _ms([row["baseline"] for row in raced], 95)},
        "first_path_speedup": round(theirs / ours, 1) if ours and theirs else None,
    }


def _by_tree(rows: Sequence[Row]) -> dict[str, Any]:
    """From the least wood to the most."""
    times = {
        tree: [row["seconds"] for row in rows if row["tree"] == tree] for tree in sorted({row["tree"] for row in rows})
    }
    return {
        name: {"wood_m": round(length), "problems": len(each), "finished_ms_median": _ms(each)}
        for (length, name), each in times.items()
    }


def _paths(rows: Sequence[Row]) -> dict[str, Any]:
    """Means over the problems that all three solved."""
    shared, keys = (
        [row["paths"] for row in rows if len(row["paths"]) == 3],
        ("joint_rad", "tool_m", "energy_j", "seconds"),
    )
    return {
        name: dict(zip(keys, np.mean([paths[name] for paths in shared], axis=0).round(2).tolist(), strict=True))
        | {"solved": sum(name in row["paths"] for row in rows)}
        for name in (shared[0] if shared else ())
    }


def _replays(counts: dict[str, list[tuple[int, ...]]]) -> dict[str, Any]:
    """Totals, and against the BiLSTM, paired 95% intervals from resampling the stations."""
    figures: dict[str, Any] = {"scenarios": len(counts["bilstm"])}
    for name, rows in counts.items():
        keys = ("fruit", "reached", "paths", "touching_wood", "touching_mapped_wood")
        figures[name] = dict(zip(keys, np.sum(rows, axis=0).tolist(), strict=True))
        if name != "bilstm":
            mine, other = resampled_totals(counts["bilstm"], rows)
            figures[name]["bilstm_touch_ratio_ci"] = interval(mine[3] * other[2] / np.maximum(mine[2] * other[3], 1))
            figures[name]["bilstm_extra_fruit_ci"] = interval(mine[1] - other[1])
    return figures
