"""The referee's collision checks: coal on the URDF's own shapes. Nothing here is shared with the planner."""

import coal
import numpy as np
import pinocchio
from numba import njit

from yolov8b_star.geometry import frame_along, segment_distance_squared, transform
from yolov8b_star.sim.crop import Place
from yolov8b_star.sim.world import World
from yolov8b_star.values import Array

TOLERANCE = 0.005
"""Shallower overlaps do not count."""
AIM_DISTANCE = 0.05
"""A fruit whose surface comes this near the cup's axis and face is taken to be the target."""
BEADS = 17

Solid = tuple[coal.ShapeBase, coal.Transform3s]


def distance(first: Solid, second: Solid) -> float:
    """Signed: negative by the depth of an overlap."""
    return coal.distance(*first, *second, coal.DistanceRequest(), coal.DistanceResult())


def nearest_point(first: Solid, second: Solid) -> Array:
    """On the first, to the second."""
    result = coal.DistanceResult()
    coal.distance(*first, *second, coal.DistanceRequest(), result)
    return np.array(result.getNearestPoint1())


def cylinder(start: Array, vector: Array, radius: float) -> Solid:
    return coal.Cylinder(radius, float(np.linalg.norm(vector))), coal.Transform3s(
        frame_along(vector), start + vector / 2
    )


def sphere(centre: Array, radius: float) -> Solid:
    return coal.Sphere(radius), coal.Transform3s(np.eye(3), centre)


class Obstacles:
    """Every cylinder of wood, then every fruit, in the world. A fruit is a segment of no length."""

    def __init__(self, world: World, at_rest: bool = False) -> None:
        tree = world.orchard.tree
        self.wood_count = len(tree.radii)
        starts, vectors, centres = tree.starts, tree.vectors, tree.fruit_centres
        if not at_rest:
            poses = world.boughs[world.orchard.boughs.of_wood]
            starts, vectors = (np.einsum("nij,nj->ni", poses[:, :3, :3], part) for part in (starts, vectors))
            starts, centres = starts + poses[:, :3, 3], world.crop.centres
        self._starts, self._vectors = np.vstack([starts, centres]), np.vstack([vectors, 0 * centres])
        self._radii = np.concatenate([tree.radii, tree.fruit_radii])
        self._bounds = self._radii + np.linalg.norm(self._vectors, axis=1) / 2

    def solid(self, index: int) -> Solid:
        if index >= self.wood_count:
            return sphere(self._starts[index], self._radii[index])
        return cylinder(self._starts[index], self._vectors[index], self._radii[index])

    def near(self, start: Array, vector: Array, radius: float) -> Array:
        """The obstacles that may come within `radius` of a segment."""
        return _near(self._starts, self._vectors, self._radii, self._bounds, start, vector, radius)


@njit(cache=True, fastmath=True)
def _near(
    starts: Array, vectors: Array, radii: Array, bounds: Array, start: Array, vector: Array, radius: float
) -> Array:
    """Those within reach of one of BEADS points along the segment."""
    (x, y, z), (dx, dy, dz), found, count = start, vector, np.empty(len(radii), np.int64), 0
    slack = np.sqrt(dx * dx + dy * dy + dz * dz) / (2 * BEADS - 2)
    for n in range(len(radii)):
        px, py, pz, ux, uy, uz = (
            starts[n, 0] - x,
            starts[n, 1] - y,
            starts[n, 2] - z,
            vectors[n, 0],
            vectors[n, 1],
            vectors[n, 2],
        )
        if segment_distance_squared(px + ux / 2, py + uy / 2, pz + uz / 2, dx, dy, dz) < (bounds[n] + radius) ** 2:
            for bead in range(BEADS):
                share = bead / (BEADS - 1)
                if (
                    segment_distance_squared(share * dx - px, share * dy - py, share * dz - pz, ux, uy, uz)
                    < (radii[n] + radius + slack) ** 2
                ):
                    found[count], count = n, count + 1
                    break
    return found[:count]


class Contacts:
    """Says whether the robot or its fruit is striking or brushing anything now."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.model = pinocchio.buildModelFromXML(world.arm.urdf)
        self._shapes = pinocchio.buildGeomFromUrdfString(self.model, world.arm.urdf, pinocchio.GeometryType.COLLISION)
        self._bodies = [shape.parentJoint for shape in self._shapes.geometryObjects]
        for first, second in zip(*np.nonzero(np.subtract.outer(self._bodies, self._bodies) >= 2), strict=True):
            self._shapes.addCollisionPair(pinocchio.CollisionPair(int(first), int(second)))
        self._geometries = [shape.geometry for shape in self._shapes.geometryObjects]
        self._data, self._placed = self.model.createData(), pinocchio.GeometryData(self._shapes)
        for request in self._placed.collisionRequests:
            request.security_margin = -TOLERANCE
        self._resting = Obstacles(world, at_rest=True)
        self._target: int | None = None

    def hits_itself(self) -> bool:
        """Or its platform."""
        return pinocchio.computeCollisions(self.model, self._data, self._shapes, self._placed, self._world.joints, True)

    def check(self) -> tuple[bool, bool]:
        """Whether there is a strike, and whether there is a brush."""
        world, crop = self._world, self._world.crop
        strike = self.hits_itself()
        obstacles, touched = Obstacles(world), set()
        robot = [world.world_from_base @ placement.homogeneous for placement in self._placed.oMg]
        solids = [
            (shape, coal.Transform3s(at[:3, :3], at[:3, 3])) for shape, at in zip(self._geometries, robot, strict=True)
        ]
        for body, solid, at in zip(self._bodies, solids, robot, strict=True):
            if body:
                half, radius = at[:3, 2] * solid[0].halfLength, solid[0].radius
                strike |= at[2, 3] - abs(half[2]) - radius * np.hypot(*at[2, :2]) < -TOLERANCE
                near = obstacles.near(at[:3, 3] - half, 2 * half, radius)
                touched |= {index for index in near if distance(solid, obstacles.solid(index)) < -TOLERANCE}
        if crop.held is not None:
            own = obstacles.wood_count + crop.held
            fruit, centre = obstacles.solid(own), crop.centres[crop.held]
            others = (solid for body, solid in zip(self._bodies, solids, strict=True) if body < max(self._bodies))
            strike |= centre[2] - fruit[0].radius < -TOLERANCE or any(
                distance(fruit, solid) < -TOLERANCE for solid in others
            )
            for index in set(obstacles.near(centre, np.zeros(3), fruit[0].radius)) - {own}:
                at_rest = min(0.0, distance(self._resting.solid(own), self._resting.solid(index)))
                if distance(fruit, obstacles.solid(index)) < at_rest - TOLERANCE:
                    touched.add(index)
        is_twig = world.orchard.tree.is_twig
        limbs = {index for index in touched if index < obstacles.wood_count and not is_twig[index]}
        if (target := self._follow_target()) is not None:
            touched -= {obstacles.wood_count + target, world.orchard.fruit_wood[target]}
        return bool(strike or limbs), bool(touched - limbs)

    def _follow_target(self) -> int | None:
        world, crop = self._world, self._world.crop
        if crop.held is not None:
            self._target = crop.held
            return self._target
        tip_from_world = np.linalg.inv(world.world_from_base @ world.arm.base_from_tip(world.joints))
        local, radii = transform(tip_from_world, crop.centres), world.orchard.tree.fruit_radii
        misses = np.linalg.norm(local - np.outer(radii, (0, 0, 1)), axis=1) + (crop.places != Place.TREE)
        if misses.min() < AIM_DISTANCE:
            self._target = int(misses.argmin())
        return self._target
