"""Triangle meshes of wood, leaves, fruit and the robot, shared by both simulators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import ConvexHull

from yolov8b_star.geometry import frame_along, transform, unit
from yolov8b_star.shapes import Shape
from yolov8b_star.sim.orchard import Orchard, stream
from yolov8b_star.values import Array

LEAVES_PER_METRE = 40
LEAF_LENGTH, LEAF_WIDTH = 0.12, 0.036
SKY, GROUND = (0.66, 0.79, 0.93), (0.36, 0.42, 0.24)
BARK = (0.38, 0.32, 0.28)
LEAF_COLOURS = ((0.17, 0.38, 0.13), (0.27, 0.5, 0.17))
RIPE_COLOURS = np.array([(0.8, 0.16, 0.13), (0.97, 0.58, 0.18)])
UNRIPE_COLOURS = np.array([(0.45, 0.66, 0.2), (0.58, 0.74, 0.3)])


@dataclass(frozen=True)
class Mesh:
    """Vertices with normals, and anticlockwise triangles, of one colour."""

    vertices: Array
    normals: Array
    triangles: Array
    colour: Sequence[float] | Array

    def moved(self, new_from_old: Array) -> "Mesh":
        return replace(
            self, vertices=transform(new_from_old, self.vertices), normals=self.normals @ new_from_old[:3, :3].T
        )


def repeat(vertices: Array, normals: Array, triangles: Array, colour: Sequence[float] | Array) -> Mesh:
    """One mesh of N pieces (N, V, 3) that share a triangle pattern."""
    offsets = np.arange(len(vertices))[:, None, None] * vertices.shape[1]
    normals = np.broadcast_to(normals, vertices.shape)
    return Mesh(vertices.reshape(-1, 3), normals.reshape(-1, 3), (triangles + offsets).reshape(-1, 3), colour)


def tubes(starts: Array, vectors: Array, radii: Array, sides: int, colour: Sequence[float] | Array) -> Mesh:
    """Closed cylinders."""
    turn, side = np.arange(sides) * 2 * np.pi / sides, np.arange(sides)
    ring = (frame_along(vectors)[..., :2] @ np.array([np.cos(turn), np.sin(turn)])).transpose(0, 2, 1)
    foot = starts[:, None] + ring * radii[:, None, None]
    after, fan = (side + 1) % sides, side[1:-1]
    corners = [(side, after, after + sides), (side, after + sides, side + sides), (0 * fan, fan + 1, fan)]
    pattern = np.vstack(
        [np.column_stack(three) for three in [*corners, (0 * fan + sides, fan + sides, fan + sides + 1)]]
    )
    return repeat(np.hstack([foot, foot + vectors[:, None]]), np.hstack([ring, ring]), pattern, colour)


def _hull(points: Array) -> Array:
    triangles = ConvexHull(points).simplices
    return np.where(np.linalg.det(points[triangles])[:, None] > 0, triangles, triangles[:, ::-1])


def ball(radius: float, colour: Sequence[float] | Array, points: int = 64) -> Mesh:
    """A sphere of points on a Fibonacci spiral, set just far enough out for its faces to average `radius`."""
    height, turn = np.linspace(-1, 1, 2 * points + 1)[1::2], np.arange(points) * np.pi * (3 - np.sqrt(5))
    normals = np.column_stack([np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height])
    return Mesh(normals * radius * (1 + 2 / points), normals, _hull(normals), colour)


def solid(shape: Shape) -> Mesh:
    """One of the robot's shapes, in its body's frame."""
    if shape.is_box:
        corners = np.array(np.meshgrid(*[[-0.5, 0.5]] * 3)).reshape(3, 8).T
        faces = corners[_hull(corners)]
        normals = unit(np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0]))[:, None]
        mesh = repeat(faces * shape.size, normals, np.array([[0, 1, 2]]), shape.colour)
    else:
        axis = np.array([[0, 0, shape.size[1]]])
        mesh = tubes(-axis / 2, axis, shape.size[:1], 16, shape.colour)
    return mesh.moved(shape.body_from_shape)


def _leaves(stalks: Array, colour: Sequence[float], random: np.random.Generator) -> Mesh:
    """Lance-shaped blades at random angles, each of six corners."""
    along = unit(random.normal(size=stalks.shape))
    across = unit(np.cross(along, random.normal(size=stalks.shape)))
    outline = np.array([(0, 0), (0.3, -0.5), (0.62, -0.43), (1, 0), (0.62, 0.43), (0.3, 0.5)]) * (
        LEAF_LENGTH,
        LEAF_WIDTH,
    )
    blades = outline @ np.stack([along, across], axis=1) * random.uniform(0.85, 1.15, (len(stalks), 1, 1))
    pattern = np.array([(0, 1, 5), (1, 2, 4), (1, 4, 5), (2, 3, 4)])
    return repeat(stalks[:, None] + blades, np.cross(along, across)[:, None], pattern, colour)


@dataclass(frozen=True)
class Looks:
    """Each bough's wood and leaves where they rest in the world, and each fruit's colour."""

    wood: list[Mesh]
    leaves: list[list[Mesh]]
    fruit_colours: Array


def dress(orchard: Orchard) -> Looks:
    """Put bark, leaves and colour on a tree."""
    tree, random = orchard.tree, stream(orchard.seed, "looks")
    counts = np.floor(tree.lengths * LEAVES_PER_METRE + random.random(len(tree.radii))).astype(int) * tree.is_twig
    twigs = np.repeat(np.arange(len(counts)), counts)
    stalks = tree.starts[twigs] + tree.vectors[twigs] * random.random((len(twigs), 1))
    shades = random.integers(len(LEAF_COLOURS), size=len(twigs))
    wood, leaves = [], []
    for bough in range(len(orchard.boughs)):
        own = orchard.boughs.of_wood == bough
        wood.append(tubes(tree.starts[own], tree.vectors[own], tree.radii[own], 6, BARK))
        groups = [(stalks[own[twigs] & (shades == shade)], colour) for shade, colour in enumerate(LEAF_COLOURS)]
        leaves.append([_leaves(group, colour, random) for group, colour in groups if len(group)])
    ends = np.where(orchard.ripe[:, None, None], RIPE_COLOURS, UNRIPE_COLOURS)
    blend = random.random((len(ends), 1))
    return Looks(wood, leaves, ends[:, 0] * (1 - blend) + ends[:, 1] * blend)
