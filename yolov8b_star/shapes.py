"""A URDF's collision shapes, as the cylinders and boxes that the planner takes."""

import os
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import frame_along, pose, transform
from yolov8b_star.values import Array

MESH_PARTS = 3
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
    triangles = transform(placement, _triangles(solid.get("filename", "")) * numbers(solid, "scale", "1 1 1"))
    middles = triangles.mean(axis=1)
    along = middles @ _main_axes(triangles.reshape(-1, 3))[0]
    parts = np.digitize(along, np.linspace(along.min(), along.max(), MESH_PARTS + 1)[1:-1])
    return [_wrap(body, triangles[parts == part].reshape(-1, 3), colour) for part in np.unique(parts)]


def spun(tube: Shape) -> Shape:
    """The cylinder on its body's z axis whose capsule holds a tube's at every angle of that body."""
    ends = transform(tube.body_from_shape, np.outer((-0.5, 0.5), (0, 0, tube.size[1])))
    size = np.array([tube.size[0] + np.hypot(*ends.T[:2]).max(), np.ptp(ends[:, 2])])
    return Shape(tube.body, pose(np.eye(3), (0, 0, ends[:, 2].mean())), size, tube.colour, False)


def _main_axes(points: Array) -> Array:
    return np.linalg.eigh(np.cov(np.unique(points, axis=0).T))[1].T[::-1]


def _wrap(body: int, points: Array, colour: Array) -> Shape:
    """The cylinder whose capsule holds the points in least volume, along a main axis or one of the body's."""
    shapes = []
    for rotation in frame_along(np.vstack([_main_axes(points), np.eye(3)])):
        local = points @ rotation
        middle = (local.min(axis=0) + local.max(axis=0)) / 2
        across = np.linalg.norm(local[:, :2] - middle[:2], axis=1)
        caps = np.sqrt(across.max() ** 2 - across**2)
        low, high = (local[:, 2] + caps).min(), (local[:, 2] - caps).max()
        placement = pose(rotation, rotation @ (*middle[:2], (low + high) / 2))
        shapes.append(Shape(body, placement, np.array([across.max(), max(high - low, 0.0)]), colour, False))
    return min(shapes, key=lambda shape: shape.size[0] ** 2 * (shape.size[1] + 4 / 3 * shape.size[0]))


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
