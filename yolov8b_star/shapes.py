"""A URDF's collision shapes, as the cylinders and boxes that the planner takes."""

import os
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations, pairwise, starmap
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import frame_along, pose, transform
from yolov8b_star.values import Array

MESH_PARTS, MESH_STEPS, MESH_SAMPLE = 4, 20, 200
PART_COST = 1.05
"""Each capsule takes time to check, so one more must save this much bulk."""
ENVELOPE = "envelope"
"""The name of a `collision` element that only contains the real part."""
_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T - 0.5


@dataclass(frozen=True)
class Shape:
    """A cylinder along z (`size` is radius, length) or a box (`size` is x, y, z)."""

    body: int
    body_from_shape: Array
    size: Array
    colour: Array
    is_exact: bool = True
    """Or else the box, or the capsule round the cylinder, merely contains the URDF's shape."""

    @property
    def is_box(self) -> bool:
        return len(self.size) == 3


def numbers(element: ET.Element | None, attribute: str, default: str = "0 0 0") -> Array:
    """The numbers in an attribute of a URDF element that may be absent."""
    return np.array((default if element is None else element.get(attribute, default)).split(), float)


def origin(element: ET.Element) -> Array:
    """The transform in an element's `origin` child."""
    child = element.find("origin")
    return pose(Rotation.from_euler("xyz", numbers(child, "rpy")).as_matrix(), numbers(child, "xyz"))


def read_shapes(collision: ET.Element, body: int, body_from_link: Array, colour: Array) -> list[Shape]:
    """One `collision` element. Boxes stay boxes only on the base, where they are made parallel to its axes."""
    placement, solid = body_from_link @ origin(collision), collision.find("geometry/*")
    kind = None if solid is None else solid.tag
    if kind in ("cylinder", "sphere"):
        size = np.concatenate([numbers(solid, "radius", "0"), numbers(solid, "length", "0")])
        return [Shape(body, placement, size, colour, kind == "cylinder" and collision.get("name") != ENVELOPE)]
    if kind == "box":
        corners = transform(placement, _CORNERS * numbers(solid, "size"))
        if body:
            return [_wrap(body, corners, colour)]
        is_parallel = np.allclose(placement[:3, :3], np.eye(3))
        size = numbers(solid, "size") if is_parallel else np.ptp(corners, axis=0)
        return [Shape(body, pose(np.eye(3), placement[:3, 3]), size, colour, is_parallel)]
    if solid is None or kind != "mesh":
        raise HarvestError(f"the URDF has a collision shape of kind {kind}; use a box, cylinder, sphere or mesh")
    tubes = _mesh_tubes(solid.get("filename", ""), tuple(numbers(solid, "scale", "1 1 1")))
    return [Shape(body, placement @ tube.body_from_shape, tube.size, colour, False) for tube in tubes]


def spun(tube: Shape) -> Shape:
    """The cylinder on its body's z axis whose capsule holds a tube's at every angle of that body."""
    ends = transform(tube.body_from_shape, np.outer((-0.5, 0.5), (0, 0, tube.size[1])))
    size = np.array([tube.size[0] + np.hypot(*ends.T[:2]).max(), np.ptp(ends[:, 2])])
    return Shape(tube.body, pose(np.eye(3), (0, 0, ends[:, 2].mean())), size, tube.colour, False)


@lru_cache(maxsize=64)
def _mesh_tubes(address: str, scale: tuple[float, ...]) -> list[Shape]:
    return [_wrap(0, part.reshape(-1, 3), np.zeros(3)) for part in _parts(_refined(_triangles(address) * scale))]


def _refined(triangles: Array) -> Array:
    """The same surface with no long edge, so that it can be parted anywhere."""
    done, longest = [], float(np.ptp(triangles.reshape(-1, 3), axis=0).max()) / MESH_STEPS
    while len(triangles):
        edges = np.linalg.norm(triangles - np.roll(triangles, -1, axis=1), axis=2)
        is_long = edges.max(axis=1) > longest
        done.append(triangles[~is_long])
        order = (edges[is_long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(triangles[is_long], order[..., None], axis=1).transpose(1, 0, 2)
        triangles = np.vstack([np.stack([a, (a + b) / 2, c], axis=1), np.stack([(a + b) / 2, b, c], axis=1)])
    return np.vstack(done)


def _parts(triangles: Array) -> list[Array]:
    """Cut a mesh across its length, wherever that leaves its capsules least bulk."""
    middles = triangles.mean(axis=1)
    along = middles[:, np.ptp(middles, axis=0).argmax()]
    slices = np.unique(np.floor((along - along.min()) / np.ptp(along) * (MESH_STEPS - 1e-6)), return_inverse=True)[1]
    corners, count = (
        [np.unique(triangles[slices == n].reshape(-1, 3), axis=0) for n in np.unique(slices)],
        slices.max() + 1,
    )
    corners = [each[:: 1 + len(each) // MESH_SAMPLE] for each in corners]

    @cache
    def bulk(start: int, end: int) -> float:
        return _bulk(_wrap(0, np.vstack(corners[start:end]), np.zeros(3)))

    choices = ((0, *cuts, count) for more in range(MESH_PARTS) for cuts in combinations(range(1, count), more))
    best = min(choices, key=lambda ends: sum(starmap(bulk, pairwise(ends))) * PART_COST ** len(ends))
    return [triangles[(slices >= start) & (slices < end)] for start, end in pairwise(best)]


def _bulk(shape: Shape) -> float:
    """Like a capsule's volume, but harder on a wide one, since width is what keeps an arm out of a canopy."""
    return shape.size[0] ** 3 * shape.size.sum()


def _wrap(body: int, points: Array, colour: Array) -> Shape:
    """The cylinder whose capsule holds the points in least bulk, along their main axis or one of the body's."""
    shapes = []
    for rotation in frame_along(np.vstack([np.linalg.eigh(np.cov(points.T))[1][:, -1], np.eye(3)])):
        local = points @ rotation
        middle = np.array(cv2.minEnclosingCircle(np.float32(1000 * local[:, :2]))[0]) / 1000
        across = np.linalg.norm(local[:, :2] - middle, axis=1)
        caps = np.sqrt(np.maximum(across.max() ** 2 - across**2, 0))
        low, high = (local[:, 2] + caps).min(), (local[:, 2] - caps).max()
        placement = pose(rotation, rotation @ (*middle, (low + high) / 2))
        shapes.append(Shape(body, placement, np.array([across.max(), max(high - low, 0.0)]), colour, False))
    return min(shapes, key=_bulk)


def _triangles(address: str) -> Array:
    """A mesh's corners (N, 3, 3), from a path, a `file://` address or a `package://` one."""
    import coal  # Slow to load, and few URDFs need it.

    places = [Path(address.removeprefix("file://"))]
    if address.startswith("package://"):
        prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
        places = [Path(prefix, "share", address.removeprefix("package://")) for prefix in prefixes]
    for path in filter(Path.is_file, places):
        try:
            mesh = coal.MeshLoader().load(str(path))
        except (ValueError, RuntimeError):
            raise HarvestError(f"{path}: not a readable mesh; give the URDF an STL, DAE or OBJ file") from None
        return mesh.vertices()[[[mesh.tri_indices(n)[corner] for corner in range(3)] for n in range(mesh.num_tris)]]
    raise HarvestError(f"the URDF's mesh {address} was not found; source the workspace that holds it")
