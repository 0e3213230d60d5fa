"""An orchard as a Gazebo world."""

import hashlib
import warnings
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pinocchio
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from yolov8b_star.arm import Arm
from yolov8b_star.files import share
from yolov8b_star.geometry import pose
from yolov8b_star.sim.camera import FIELD_OF_VIEW, INTRINSICS, MAX_DEPTH, RATE
from yolov8b_star.sim.meshes import GROUND, RIPE_COLOURS, SKY, Looks, Mesh, ball, dress, repeat
from yolov8b_star.sim.orchard import Orchard
from yolov8b_star.sim.raster import NEAR, TOWARD_SUN
from yolov8b_star.sim.station import RIGS
from yolov8b_star.sim.wind import TICK
from yolov8b_star.values import Array, CameraMount, Mount

WORLD_FILE = "orchard.sdf"
CAMERA_TOPIC = "/camera"
OPTICAL_FROM_SENSOR = pose([[0, -1, 0], [0, 0, -1], [1, 0, 0]], (0, 0, 0))
"""Gazebo's cameras look along x."""
BRAKE_TORQUE = 100.0
"""Holds the arm up while nothing drives it."""
ROW_GAP = 1.5
"""The least space between the picked tree's wood and its neighbours'."""


def world_file(
    orchard: Orchard,
    arm: Arm,
    world_from_base: Array,
    folder: Path,
    mount: Mount = "eye-to-hand",
    opposite: Array | None = None,
) -> Path:
    """The shipped world if it shows this orchard; otherwise one written into `folder`."""
    shipped = share(f"worlds/{WORLD_FILE}")
    if (
        mount == "eye-to-hand"
        and opposite is None
        and shipped.is_file()
        and _fingerprint(orchard, arm, world_from_base) in shipped.read_text()
    ):
        return shipped
    return write_world(orchard, arm, world_from_base, folder, mount, opposite)


def _fingerprint(orchard: Orchard, arm: Arm, world_from_base: Array) -> str:
    tree = orchard.tree
    parts = [
        np.array(orchard.seed),
        tree.starts,
        tree.vectors,
        tree.radii,
        tree.fruit_centres,
        world_from_base,
        *arm.chain,
    ]
    return hashlib.sha256("".join(_text(np.round(part, 4)) for part in parts).encode()).hexdigest()[:16]


def write_world(
    orchard: Orchard,
    arm: Arm,
    world_from_base: Array,
    folder: Path,
    mount: Mount = "eye-to-hand",
    opposite: Array | None = None,
) -> Path:
    """Write the world and its meshes. Gazebo opens the result by itself."""
    (folder / "meshes").mkdir(parents=True, exist_ok=True)
    root = ET.Element("sdf", version="1.9")
    root.append(
        ET.Comment(
            f" Written by `yolov8b-star world`. Format 1, orchard {_fingerprint(orchard, arm, world_from_base)}. "
        )
    )
    world = ET.SubElement(root, "world", name="orchard")
    _add_setting(world)
    looks = dress(orchard)
    foliage = _add_tree(world, orchard, looks, folder)
    unit_ball = _write_mesh(ball(1.0, SKY), folder, "fruit")
    for number, (centre, radius) in enumerate(zip(orchard.tree.fruit_centres, orchard.tree.fruit_radii, strict=True)):
        link = _static_model(world, f"fruit_{number}", pose(np.eye(3), centre))
        _add_visual(link, unit_ball, looks.fruit_colours[number], scale=radius)
    _add_neighbours(world, orchard, foliage, world_from_base, folder)
    _add_robot(world, arm, world_from_base, opposite)
    _add_camera(world, arm, world_from_base, RIGS[mount].camera)
    ET.indent(root, space=" ")
    ET.ElementTree(root).write(folder / WORLD_FILE, encoding="unicode", xml_declaration=True)
    return folder / WORLD_FILE


def _text(value: ArrayLike) -> str:
    return value if isinstance(value, str) else " ".join(f"{number + 0.0:.6g}" for number in np.ravel(value).round(12))


def _add(parent: ET.Element, path: str, name: str | None = None, /, **children: ArrayLike) -> ET.Element:
    """Append nested elements, such as `geometry/mesh`, and give the innermost a name and text children."""
    for tag in path.split("/"):
        parent = ET.SubElement(parent, tag)
    if name:
        parent.set("name", name)
    for tag, value in children.items():
        ET.SubElement(parent, tag).text = _text(value)
    return parent


def xyz_rpy(matrix: Array) -> Array:
    """A transform as the six numbers of a Gazebo pose."""
    with warnings.catch_warnings(action="ignore"):  # At gimbal lock, any of the equivalent angles will do.
        return np.concatenate([matrix[:3, 3], Rotation.from_matrix(matrix[:3, :3]).as_euler("xyz")])


def _rgba(colour: ArrayLike) -> Array:
    """Gazebo lights linear colours, then encodes them for display."""
    return np.append(np.power(colour, 2.2), 1).round(3)


def _static_model(world: ET.Element, name: str, world_from_model: Array) -> ET.Element:
    return _add(_add(world, "model", name, static="true", pose=xyz_rpy(world_from_model)), "link", "link")


def _add_visual(
    link: ET.Element, uri: str, colour: ArrayLike, offset: ArrayLike = (0, 0, 0), scale: float = 1.0
) -> None:
    visual = _add(link, "visual", f"visual_{len(link.findall('visual'))}", pose=np.append(offset, (0, 0, 0)))
    _add(visual, "geometry/mesh", uri=uri, scale=[scale] * 3)
    _add(visual, "material", ambient=_rgba(colour), diffuse=_rgba(colour))


def _two_sided(mesh: Mesh) -> Mesh:
    """Gazebo draws only the front of a triangle, whatever its material says."""
    return replace(mesh, triangles=np.vstack([mesh.triangles, mesh.triangles[:, ::-1]]))


def _write_mesh(mesh: Mesh, folder: Path, name: str) -> str:
    normals, normal_of = np.unique(mesh.normals.round(2) + 0.0, axis=0, return_inverse=True)
    corners = np.stack([mesh.triangles, normal_of.ravel()[mesh.triangles]], axis=2).reshape(-1, 6) + 1
    with open(folder / "meshes" / f"{name}.obj", "w") as file:
        np.savetxt(file, mesh.vertices, "v %.4f %.4f %.4f")
        np.savetxt(file, normals, "vn %.2f %.2f %.2f")
        np.savetxt(file, corners, "f %d//%d %d//%d %d//%d")
    return f"meshes/{name}.obj"


def _add_setting(world: ET.Element) -> None:
    _add(world, "physics", "default", max_step_size=TICK, real_time_factor=1.0).set("type", "ignored")
    for system in ("Physics", "UserCommands", "SceneBroadcaster", "Sensors"):
        plugin = _add(world, "plugin", f"gz::sim::systems::{system}")
        plugin.set("filename", "gz-sim" + "".join(f"-{c.lower()}" if c.isupper() else c for c in system) + "-system")
    _add(plugin, "render_engine").text = "ogre2"
    _add(world, "scene", ambient=(0.55, 0.55, 0.55, 1), background=_rgba(SKY), shadows="false", grid="false")
    sun = _add(
        world, "light", "sun", cast_shadows="false", diffuse=(0.9, 0.9, 0.85, 1), direction=np.negative(TOWARD_SUN)
    )
    sun.set("type", "directional")
    ground = _add(_static_model(world, "ground", np.eye(4)), "visual", "grass")
    _add(ground, "geometry/plane", normal=(0, 0, 1), size=(150, 150))
    _add(ground, "material", ambient=_rgba(GROUND), diffuse=_rgba(GROUND))


def _add_tree(world: ET.Element, orchard: Orchard, looks: Looks, folder: Path) -> list[tuple[str, ArrayLike]]:
    """Each bough is a link on two sprung hinges. Its mass lies at its pivot, so gravity does not bend it."""
    boughs, springs, model, foliage = orchard.boughs, orchard.springs, _add(world, "model", "tree"), []
    _add(model, "joint", "roots", parent="world", child="bough_0").set("type", "fixed")
    # Gazebo integrates springs implicitly, which by itself damps them by stiffness x step.
    damping = np.maximum(springs.damping - springs.stiffness * TICK, 0)
    for bough, pivot in enumerate(boughs.pivots):
        inertia = springs.inertias[bough]
        link = _add_link(model, f"bough_{bough}", pivot, inertia)
        for number, mesh in enumerate([looks.wood[bough], *map(_two_sided, looks.leaves[bough])]):
            foliage.append((_write_mesh(mesh, folder, f"bough_{bough}_{number}"), mesh.colour))
            _add_visual(link, *foliage[-1], offset=-pivot)
        if bough == 0:
            continue
        _add_link(model, f"knuckle_{bough}", pivot, inertia * 1e-3)
        chain = [f"bough_{boughs.parents[bough]}", f"knuckle_{bough}", f"bough_{bough}"]
        for hinge in range(2):
            angle = 2 * bough - 2 + hinge
            joint = _add(model, "joint", f"sway_{angle}", parent=chain[hinge], child=chain[hinge + 1])
            joint.set("type", "revolute")
            axis = _add(joint, "axis", xyz=boughs.axes[bough, hinge])
            _add(
                axis,
                "dynamics",
                damping=damping[angle],
                spring_stiffness=springs.stiffness[angle],
                spring_reference=0.0,
            )
    return list(foliage)


def _add_link(model: ET.Element, name: str, pivot: Array, inertia: float) -> ET.Element:
    link = _add(model, "link", name, pose=np.append(pivot, (0, 0, 0)))
    _add(_add(link, "inertial", mass=f"{inertia * 1e-4:.3g}"), "inertia", ixx=inertia, iyy=inertia, izz=inertia)
    return link


def _add_neighbours(
    world: ET.Element, orchard: Orchard, foliage: Sequence[tuple[str, ArrayLike]], world_from_base: Array, folder: Path
) -> None:
    """Still copies of the tree, turned about their trunks, make a row out of the arm's reach."""
    tree, sphere = orchard.tree, ball(1.0, RIPE_COLOURS[0], points=16)
    balls = sphere.vertices * tree.fruit_radii[:, None, None] + tree.fruit_centres[:, None]
    crop = (_write_mesh(repeat(balls, sphere.normals, sphere.triangles, sphere.colour), folder, "crop"), sphere.colour)
    spacing = 2 * np.linalg.norm((tree.starts + tree.vectors)[:, :2], axis=1).max() + ROW_GAP
    for name, side in (("left", 1), ("right", -1)):
        turn = Rotation.from_euler("z", 2.0 * side).as_matrix()
        link = _static_model(world, f"tree_{name}", pose(turn, world_from_base[:3, 1] * spacing * side))
        for uri, colour in [*foliage, crop]:
            _add_visual(link, uri, colour)


def _add_robot(world: ET.Element, arm: Arm, world_from_base: Array, opposite: Array | None) -> None:
    """The URDF's bodies, masses and shapes. It has no collisions: contact is the referee's business."""
    model = _add(world, "model", "harvester", pose=xyz_rpy(world_from_base))
    anchor = _add(model, "joint", "station", parent="world", child="body_0")
    anchor.set("type", "fixed" if opposite is None else "revolute")
    if opposite is not None:  # Gazebo cannot move what is welded to the world. Half a turn swaps the two stations.
        _add(anchor, "pose").text = f"{np.linalg.solve(world_from_base, opposite)[0, 3] / 2} 0 0 0 0 0"
        _add(_add(anchor, "axis", xyz=(0, 0, 1)), "dynamics", friction=1000 * BRAKE_TORQUE)
    dynamics = pinocchio.buildModelFromXML(arm.urdf)
    for body, (base_from_body, inertia) in enumerate(zip(arm.bodies(0 * arm.lower), dynamics.inertias, strict=True)):
        link = _add(model, "link", f"body_{body}", pose=xyz_rpy(base_from_body))
        moments = {
            f"i{'xyz'[row]}{'xyz'[column]}": inertia.inertia[row, column]
            for row, column in zip(*np.triu_indices(3), strict=True)
        }
        _add(_add(link, "inertial", mass=inertia.mass, pose=np.append(inertia.lever, (0, 0, 0))), "inertia", **moments)
        for number, shape in enumerate(shape for shape in arm.shapes if shape.body == body):
            visual = _add(link, "visual", f"shape_{number}", pose=xyz_rpy(shape.body_from_shape))
            if shape.is_box:
                _add(visual, "geometry/box", size=shape.size)
            else:
                _add(visual, "geometry/cylinder", radius=shape.size[0], length=shape.size[1])
            _add(visual, "material", ambient=_rgba(shape.colour), diffuse=_rgba(shape.colour))
    for body, name in enumerate(arm.joint_names):
        joint = _add(model, "joint", name, parent=f"body_{body}", child=f"body_{body + 1}")
        joint.set("type", "revolute")
        _add(_add(joint, "axis", xyz=(0, 0, 1)), "dynamics", friction=BRAKE_TORQUE)


def _add_camera(world: ET.Element, arm: Arm, world_from_base: Array, mount: CameraMount) -> None:
    """On the platform it is a model of its own, which `render` can move."""
    body, body_from_link = arm.links[mount.link]
    body_from_sensor = body_from_link @ mount.link_from_camera @ OPTICAL_FROM_SENSOR
    settings: dict[str, ArrayLike] = {"update_rate": RATE, "topic": CAMERA_TOPIC, "always_on": "true"}
    if body:
        link = world.findall(f"model[@name='harvester']/link[@name='body_{body}']")[0]
        settings["pose"] = xyz_rpy(body_from_sensor)
    else:
        link = _static_model(world, "camera", world_from_base @ body_from_sensor)
    sensor = _add(link, "sensor", "camera", **settings)
    sensor.set("type", "rgbd_camera")
    camera = _add(sensor, "camera", horizontal_fov=FIELD_OF_VIEW)
    _add(camera, "image", width=INTRINSICS.width, height=INTRINSICS.height, anti_aliasing=0)
    _add(camera, "clip", near=NEAR, far=100)
    _add(camera, "depth_camera/clip", near=NEAR, far=MAX_DEPTH)
