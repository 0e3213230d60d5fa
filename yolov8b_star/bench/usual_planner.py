"""pinocchio and coal, which share nothing with the planner's kernel: as a baseline, and as a check of its results."""

import time

import coal
import numpy as np
import pinocchio
from ompl import base, geometric
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial import KDTree

from yolov8b_star.arm import JOINT_COUNT, Arm
from yolov8b_star.perception.canopy import VOXEL
from yolov8b_star.planning.scene import WOOD_RADIUS, Scene
from yolov8b_star.planning.search import pose_problem, search_bounds
from yolov8b_star.trajectory import Trajectory
from yolov8b_star.values import Array

RESOLUTION, PATIENCE = 1 / 32, 2.0
"""The baseline checks a state every so many radians, and is charged PATIENCE seconds if it needs longer."""
STEP, CHUNK = 0.001, 20


class Robot:
    """The URDF's own shapes, with a fruit in the cup if `held_radius` is given."""

    def __init__(self, arm: Arm, held_radius: float = 0.0) -> None:
        self._arm, self._model = arm, pinocchio.buildModelFromXML(arm.urdf)
        self._data = self._model.createData()
        self._shapes = pinocchio.buildGeomFromUrdfString(self._model, arm.urdf, pinocchio.GeometryType.COLLISION)
        if held_radius:
            place = self._model.frames[self._model.getFrameId("tool_tip")].placement * _at([0, 0, held_radius])
            self._shapes.addGeometryObject(
                pinocchio.GeometryObject("held", JOINT_COUNT, place, coal.Sphere(held_radius))
            )
        bodies = np.array([shape.parentJoint for shape in self._shapes.geometryObjects])
        for first, second in np.argwhere(np.subtract.outer(bodies, bodies) >= 2).tolist():
            self._shapes.addCollisionPair(pinocchio.CollisionPair(first, second))
        self._moving = np.flatnonzero(bodies).tolist()

    def first_path_time(self, scene: Scene, margin: float, ends: Array) -> float | None:
        """Seconds for stock BIT*, with the wood as an octree. None if the start or every goal is within `margin`."""
        began, shapes, is_wood = time.perf_counter(), self._shapes.copy(), scene.tracks == 0
        things = [(np.zeros(3), coal.makeOctree(scene.centres[is_wood], VOXEL))]
        for centre, solid in things + [
            (c, coal.Sphere(r)) for c, r in zip(scene.centres[~is_wood], scene.radii[~is_wood], strict=True)
        ]:
            index = shapes.addGeometryObject(pinocchio.GeometryObject("canopy", 0, _at(centre), solid))
            for shape in self._moving:
                shapes.addCollisionPair(pinocchio.CollisionPair(shape, index))
        placed = pinocchio.GeometryData(shapes)
        for pair, request in zip(shapes.collisionPairs, placed.collisionRequests, strict=True):
            if pair.second >= self._shapes.ngeoms:  # The octree's cubes are already larger than the planner's spheres.
                request.security_margin = margin - (VOXEL / 2 - WOOD_RADIUS) * (pair.second == self._shapes.ngeoms)

        def is_free(joints: Array) -> bool:
            return not pinocchio.computeCollisions(self._model, self._data, shapes, placed, joints, True)

        if not is_free(ends[0]) or not any(map(is_free, ends[1:])):
            return None
        space = base.RealVectorStateSpace(JOINT_COUNT)
        information = base.SpaceInformation(space)
        information.setStateValidityChecker(lambda state: is_free(np.array(state[0:JOINT_COUNT])))
        problem = pose_problem(information, information.allocState(), ends, search_bounds(self._arm, ends))
        information.setStateValidityCheckingResolution(RESOLUTION / space.getMaximumExtent())
        information.setup()
        planner = geometric.BITstar(information)
        planner.setProblemDefinition(problem)
        planner.setup()
        planner.solve(
            base.PlannerTerminationCondition(
                lambda: planner.bestCost().value() < np.inf or time.perf_counter() > began + PATIENCE
            )
        )
        return min(time.perf_counter() - began, PATIENCE)

    def collides(self, scene: Scene, trajectory: Trajectory) -> bool:
        """Whether a controller's curve hits the scene or the robot, in steps in which no part moves more than STEP."""
        curve = CubicHermiteSpline(trajectory.times, trajectory.positions, trajectory.velocities)
        times = np.linspace(trajectory.times[0], trajectory.end, 300)
        corners = np.array([self._arm.capsules(joints) for joints in curve(times)])
        moves = 1.1 * np.linalg.norm(np.diff(corners, axis=0), axis=3).max(axis=(1, 2)) + 1e-9
        travel = np.append(0, moves.cumsum())
        states = curve(np.interp(np.linspace(0, travel[-1], int(travel[-1] / STEP) + 2), travel, times))
        placed, tree = pinocchio.GeometryData(self._shapes), KDTree(scene.centres)
        solids, near = [shape.geometry for shape in self._shapes.geometryObjects], []
        for number, joints in enumerate(states):
            if pinocchio.computeCollisions(self._model, self._data, self._shapes, placed, joints, True):
                return True
            if number % CHUNK == 0:
                near = [
                    (shape, ball)
                    for shape in self._moving
                    for ball in _balls_near(scene, tree, solids[shape], placed.oMg[shape])
                ]
            for shape, ball in near:
                at = placed.oMg[shape]
                if coal.collide(
                    solids[shape],
                    coal.Transform3s(at.rotation, at.translation),
                    *ball,
                    coal.CollisionRequest(),
                    coal.CollisionResult(),
                ):
                    return True
        return False


def _at(point: object) -> pinocchio.SE3:
    return pinocchio.SE3(np.eye(3), np.array(point, float))


def _balls_near(
    scene: Scene, tree: KDTree, solid: coal.ShapeBase, at: pinocchio.SE3
) -> list[tuple[coal.Sphere, coal.Transform3s]]:
    """The spheres that a cylinder or a ball might reach within a chunk of steps."""
    half, reach = getattr(solid, "halfLength", 0.0), solid.radius + CHUNK * STEP
    if not (rows := tree.query_ball_point(at.translation, half + reach + scene.radii.max(initial=0))):
        return []
    local = (scene.centres[rows] - at.translation) @ at.rotation
    local[:, 2] -= local[:, 2].clip(-half, half)
    close = np.array(rows)[np.linalg.norm(local, axis=1) < reach + scene.radii[rows]]
    return [(coal.Sphere(scene.radii[row]), coal.Transform3s(np.eye(3), scene.centres[row])) for row in close]
