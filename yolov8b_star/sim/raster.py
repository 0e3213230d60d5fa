"""The embedded simulator's renderer: a z-buffer over the orchard's meshes."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from yolov8b_star.arm import Arm
from yolov8b_star.sim.meshes import GROUND, SKY, Looks, Mesh, ball, solid
from yolov8b_star.sim.orchard import Orchard
from yolov8b_star.values import Array, Intrinsics

NEAR = 0.05
TOWARD_SUN = (0.35, 0.25, 0.9)


@dataclass(frozen=True)
class Light:
    """Daylight, and the colours behind the tree."""

    toward_sun: tuple[float, ...] = TOWARD_SUN
    ambient: float = 0.62
    sky: tuple[float, ...] = SKY
    ground: tuple[float, ...] = GROUND


@dataclass(frozen=True)
class Picture:
    """Colour, exact depth (infinite in the sky), and the fruit at each pixel (-1 for none)."""

    rgb: Array
    depth: Array
    fruit: Array


class Renderer:
    """Draws boughs, fruit and the robot's bodies, each at a pose of its own."""

    def __init__(self, orchard: Orchard, looks: Looks, arm: Arm | None) -> None:
        parts: list[tuple[int, Mesh]] = []
        for bough, (wood, leaves) in enumerate(zip(looks.wood, looks.leaves, strict=True)):
            parts += [(bough, mesh) for mesh in [wood, *leaves]]
        first_fruit, fruit_count = len(looks.wood), len(orchard.ripe)
        sphere = ball(1.0, SKY)
        for number, (radius, colour) in enumerate(zip(orchard.tree.fruit_radii, looks.fruit_colours, strict=True)):
            parts.append(
                (first_fruit + number, Mesh(sphere.vertices * radius, sphere.normals, sphere.triangles, colour))
            )
        parts += [(first_fruit + fruit_count + shape.body, solid(shape)) for shape in (arm.shapes if arm else [])]
        sizes = [len(mesh.vertices) for _, mesh in parts]
        self._owners = np.repeat([owner for owner, _ in parts], sizes)
        numbers = self._owners - first_fruit
        self._fruit_numbers = np.where((numbers >= 0) & (numbers < fruit_count), numbers, -1)
        self.colours = np.repeat([mesh.colour for _, mesh in parts], sizes, axis=0)
        self._vertices = np.vstack([mesh.vertices for _, mesh in parts])
        self._normals = np.vstack([mesh.normals for _, mesh in parts])
        offsets = np.cumsum([0, *sizes[:-1]])
        triangles = [mesh.triangles + offset for (_, mesh), offset in zip(parts, offsets, strict=True)]
        self._triangles = np.vstack(triangles).astype(np.uint32)

    def draw(
        self, boughs: Array, fruit: Array, bodies: Array, world_from_camera: Array, intrinsics: Intrinsics, light: Light
    ) -> Picture:
        """The view of bough poses, fruit centres and the poses of the robot's bodies, all in the world."""
        fruit_poses = np.tile(np.eye(4), (len(fruit), 1, 1))
        fruit_poses[:, :3, 3] = fruit
        camera_from_world = np.linalg.inv(world_from_camera)
        poses = camera_from_world @ np.concatenate([boughs, fruit_poses, bodies])
        sun = camera_from_world[:3, :3] @ light.toward_sun / np.linalg.norm(light.toward_sun)
        points = _shade(self._vertices, self._normals, self.colours, self._owners, poses, sun, light.ambient)
        shape = (intrinsics.height, intrinsics.width)
        rgb, nearness, owners = (
            np.empty((*shape, 3), np.uint8),
            np.empty(shape, np.float32),
            np.full(shape, -1, np.int16),
        )
        _background(
            world_from_camera[2].copy(), intrinsics.pinhole, np.array([light.sky, light.ground]) * 255, rgb, nearness
        )
        _fill(points, self._triangles, self._fruit_numbers, intrinsics.pinhole, rgb, nearness, owners)
        with np.errstate(divide="ignore"):
            return Picture(rgb, 1 / nearness, owners)


@njit(cache=True, fastmath=True)
def _shade(
    vertices: Array, normals: Array, colours: Array, owners: Array, poses: Array, sun: Array, ambient: float
) -> Array:
    """Each vertex as x, y, z in the camera's frame and lit red, green, blue."""
    out = np.empty((len(vertices), 6))
    for n in range(len(vertices)):
        pose, facing, sunlit = poses[owners[n]], 0.0, 0.0
        for row in range(3):
            x, y, z = pose[row, 0], pose[row, 1], pose[row, 2]
            out[n, row] = x * vertices[n, 0] + y * vertices[n, 1] + z * vertices[n, 2] + pose[row, 3]
            normal = x * normals[n, 0] + y * normals[n, 1] + z * normals[n, 2]
            facing, sunlit = facing - normal * out[n, row], sunlit + normal * sun[row]
        brightness = ambient + (1.2 - ambient) * max(0.0, sunlit if facing > 0 else -0.6 * sunlit)
        for channel in range(3):
            out[n, 3 + channel] = min(255.0, 255 * colours[n, channel] * brightness)
    return out


@njit(cache=True, fastmath=True)
def _background(height_row: Array, pinhole: tuple[float, ...], colours: Array, rgb: Array, nearness: Array) -> None:
    fx, fy, cx, cy = pinhole
    for row in range(rgb.shape[0]):
        for column in range(rgb.shape[1]):
            rise = height_row[0] * (column - cx) / fx + height_row[1] * (row - cy) / fy + height_row[2]
            nearness[row, column] = max(0.0, -rise / height_row[3])
            for channel in range(3):
                rgb[row, column, channel] = colours[int(rise < 0), channel]


@njit(cache=True, fastmath=True, error_model="numpy")
def _fill(
    points: Array,
    triangles: Array,
    numbers: Array,
    pinhole: tuple[float, ...],
    rgb: Array,
    nearness: Array,
    owners: Array,
) -> None:
    """Rasterize in homogeneous coordinates, so that a triangle may reach behind the camera."""
    fx, fy, cx, cy = pinhole
    height, width = nearness.shape
    for n in range(len(triangles)):
        i, j, k = triangles[n, 0], triangles[n, 1], triangles[n, 2]
        ax, ay, az = points[i, 0] * fx + points[i, 2] * cx, points[i, 1] * fy + points[i, 2] * cy, points[i, 2]
        bx, by, bz = points[j, 0] * fx + points[j, 2] * cx, points[j, 1] * fy + points[j, 2] * cy, points[j, 2]
        ex, ey, ez = points[k, 0] * fx + points[k, 2] * cx, points[k, 1] * fy + points[k, 2] * cy, points[k, 2]
        if max(az, bz, ez) < NEAR or max(ax, bx, ex) < 0 or max(ay, by, ey) < 0:
            continue
        if (
            min(ax - width * az, bx - width * bz, ex - width * ez) > 0
            or min(ay - height * az, by - height * bz, ey - height * ez) > 0
        ):
            continue
        left, right, top, bottom = 0, width - 1, 0, height - 1
        if min(az, bz, ez) > NEAR:
            left, right = (
                max(left, int(np.ceil(min(ax / az, bx / bz, ex / ez)))),
                min(right, int(max(ax / az, bx / bz, ex / ez))),
            )
            top, bottom = (
                max(top, int(np.ceil(min(ay / az, by / bz, ey / ez)))),
                min(bottom, int(max(ay / az, by / bz, ey / ez))),
            )
        if left > right or top > bottom:
            continue
        a = (by * ez - bz * ey, bz * ex - bx * ez, bx * ey - by * ex)
        b = (ey * az - ez * ay, ez * ax - ex * az, ex * ay - ey * ax)
        e = (ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)
        volume = ax * a[0] + ay * a[1] + az * a[2]
        if abs(volume) < 1e-12:
            continue
        scale = 1 / volume
        (a0, a1), (b0, b1), (e0, e1) = _crossing(a), _crossing(b), _crossing(e)
        for row in range(top, bottom + 1):
            first, last = float(left), float(right)
            for slope, at in ((a[0], a0 + a1 * row), (b[0], b0 + b1 * row), (e[0], e0 + e1 * row)):
                first = max(first, at - 1e-6 if slope * scale > 0 else first)
                last = min(last, at + 1e-6 if slope * scale < 0 else last)
            for column in range(int(np.ceil(min(first, width))), int(np.floor(max(last, -1.0))) + 1):
                u, v = (a[0] * column + a[1] * row + a[2]) * scale, (b[0] * column + b[1] * row + b[2]) * scale
                w, y, x = (e[0] * column + e[1] * row + e[2]) * scale, np.uint64(row), np.uint64(column)
                if nearness[y, x] < u + v + w < 1 / NEAR and min(u, v, w) >= 0:
                    nearness[y, x], owners[y, x] = u + v + w, numbers[i]
                    for channel in range(3, 6):
                        blend = u * points[i, channel] + v * points[j, channel] + w * points[k, channel]
                        rgb[y, x, channel - 3] = blend / (u + v + w)


@njit(fastmath=True, error_model="numpy", forceinline=True)
def _crossing(edge: tuple[float, float, float]) -> tuple[float, float]:
    """The column at which an edge crosses row 0, and how far that moves with each row."""
    run = -1 / edge[0] if edge[0] else 0.0
    return edge[2] * run, edge[1] * run
