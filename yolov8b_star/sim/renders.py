"""Labelled pictures of generated trees, from either simulator, for training the detector."""

import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from yolov8b_star.arm import Arm
from yolov8b_star.config import SimConfig
from yolov8b_star.files import write_whole
from yolov8b_star.geometry import frame_along, pose, transform, unit
from yolov8b_star.sim.camera import INTRINSICS
from yolov8b_star.sim.gazebo import Gazebo, private_transport
from yolov8b_star.sim.meshes import GROUND, SKY, Looks, dress
from yolov8b_star.sim.orchard import Orchard, plant, stream
from yolov8b_star.sim.pickable import outlines, visible_shares
from yolov8b_star.sim.raster import Light, Picture, Renderer
from yolov8b_star.sim.sdf import write_world
from yolov8b_star.sim.station import CAMERA_POSITION, choose_stations, station_at
from yolov8b_star.values import Array

VIEWS_PER_TREE = 12
MIN_VISIBLE, MIN_SIDE_PX = 0.18, 6
VALIDATION_EVERY = 10


@dataclass(frozen=True)
class View:
    """A still tree with the robot somewhere beside it."""

    world_from_camera: Array
    joints: Array
    picture: Picture


def render_data_set(folder: Path, seeds: range, gazebo: bool) -> None:
    """Write images, labels and `data.yaml`. Every tenth tree goes to the validation split."""
    # Gazebo's renderer starts only once in a process.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1 if gazebo else None
    ) as pool:
        for _ in tqdm(pool.map(partial(_render_tree, folder, gazebo), seeds), "rendering", len(seeds), unit="tree"):
            pass
    splits = "".join(f"{split}: images/{split}\n" for split in ("train", "val") if (folder / "images" / split).exists())
    write_whole(folder / "data.yaml", f"format: 1\n{splits}names:\n  0: fruit\n")


def sample_images(seed: int) -> list[Array]:
    """One generated tree's pictures, without labels."""
    orchard = plant(SimConfig(seed=seed))
    views = _views(orchard, dress(orchard), Arm(), choose_stations(orchard, 1)[0], stream(seed, "renders"))
    return [view.picture.rgb for view in views]


def _render_tree(folder: Path, gazebo: bool, seed: int) -> None:
    arm, random = Arm(), stream(seed, "renders")
    orchard = _vary_fruit(plant(SimConfig(seed=seed)), random)
    station = choose_stations(orchard, 1)[0]
    looks = dress(orchard) if gazebo else _vary_looks(orchard, random)
    views = list(_views(orchard, looks, arm, station, random))
    images = _photograph(orchard, arm, station, views) if gazebo else [_weather(view.picture, random) for view in views]
    split = "val" if seed % VALIDATION_EVERY == VALIDATION_EVERY - 1 else "train"
    for kind in ("images", "labels"):
        (folder / kind / split).mkdir(parents=True, exist_ok=True)
    for number, (view, rgb) in enumerate(zip(views, images, strict=True)):
        Image.fromarray(rgb).save(folder / "images" / split / f"{seed}_{number}.jpg", quality=95, subsampling=0)
        np.savetxt(folder / "labels" / split / f"{seed}_{number}.txt", _labels(orchard, view), "0 %.6f %.6f %.6f %.6f")


def _vary_fruit(orchard: Orchard, random: np.random.Generator) -> Orchard:
    """The tree with fruit of another size, of which some hang in touching clusters."""
    tree, count = orchard.tree, len(orchard.ripe)
    kept = np.concatenate([np.arange(count), random.integers(count, size=int(count * random.uniform(0, 0.8)))])
    sizes = random.uniform(0.75, 1.25) * np.exp(random.normal(0, random.uniform(0.05, 0.2), (len(kept), 1)))
    axes, stems = tree.fruit_axes[kept] * sizes, tree.stems[kept]
    apart = np.linalg.norm(axes[count:], axis=1, keepdims=True) * random.uniform(0.6, 1.3, (len(kept) - count, 1))
    stems[count:] += unit(random.normal(size=(len(apart), 3))) * apart
    tree = replace(tree, stems=stems, fruit_axes=axes)
    return replace(orchard, tree=tree, fruit_wood=orchard.fruit_wood[kept], ripe=random.random(len(kept)) > 0.3)


def _vary_looks(orchard: Orchard, random: np.random.Generator) -> Looks:
    """Some trees get twice the leaves, and some get fruit of any hue from dark red to green."""
    looks = dress(orchard)
    if random.random() < 0.3:
        more = dress(replace(orchard, seed=int(random.integers(2**30)))).leaves
        looks = replace(looks, leaves=[own + extra for own, extra in zip(looks.leaves, more, strict=True)])
    if random.random() < 0.25:
        hsv = random.uniform((0, 0.5, 0.45), (90, 0.9, 1), (1, len(orchard.ripe), 3)).astype(np.float32)
        looks = replace(looks, fruit_colours=cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0])
    return looks


def _views(orchard: Orchard, looks: Looks, arm: Arm, station: Array, random: np.random.Generator) -> Iterator[View]:
    renderer, still = Renderer(orchard, looks, arm), np.tile(np.eye(4), (len(orchard.boughs), 1, 1))
    colours = renderer.colours
    for number in range(VIEWS_PER_TREE):
        stand = station if number % 3 == 0 else station_at(orchard, random.uniform(0, 2 * np.pi))
        eye = transform(
            stand, CAMERA_POSITION + random.uniform((-0.4, -0.6, -0.3), (0.25 if stand is station else 0.8, 0.1, 0.3))
        )
        world_from_camera = pose(frame_along(transform(stand, random.normal((0.65, 0, 0.35), 0.15)) - eye), eye)
        joints = random.uniform((-2.0, -2.2, 0.3, -3, -3, 0), (1.0, -0.7, 2.2, 3, 3, 0))
        renderer.colours = (
            colours * random.normal(1, 0.08, 3) * random.normal(1, random.uniform(0, 0.12), (len(colours), 1))
        )
        sky, ground = (tuple(np.clip(colour * random.normal(1, 0.15, 3), 0, 1)) for colour in (SKY, GROUND))
        varied = Light((*random.normal(0, 0.7, 2), 0.8), random.uniform(0.35, 0.8), sky, ground)
        bodies = station @ arm.bodies(joints)
        yield View(
            world_from_camera,
            joints,
            renderer.draw(still, orchard.tree.fruit_centres, bodies, world_from_camera, INTRINSICS, varied),
        )


def _weather(picture: Picture, random: np.random.Generator) -> Array:
    """A third of the pictures get dappled light."""
    if random.random() < 2 / 3:
        return picture.rgb
    dapples = cv2.resize(random.normal(1, 0.2, (24, 32)), picture.depth.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return (picture.rgb * dapples[..., None]).clip(0, 255).astype(np.uint8)


def _photograph(orchard: Orchard, arm: Arm, station: Array, views: list[View]) -> list[Array]:
    os.environ.update(private_transport())
    images, calm = [], np.zeros(len(orchard.springs.gusts))
    with tempfile.TemporaryDirectory() as folder:
        gazebo = Gazebo(write_world(orchard, arm, station, Path(folder)), orchard, arm.joint_names)
        for view in views:
            gazebo.reset(view.joints, np.tile(calm, 2))
            gazebo.place_camera(view.world_from_camera)
            moved_at, stamp = gazebo.time, -1.0
            while stamp < moved_at + 0.025:
                gazebo.advance(view.joints, calm)
                if gazebo.has_image():
                    stamp, rgb, _ = gazebo.take_image()
            images.append(rgb)
        gazebo.close()
    return images


def _labels(orchard: Orchard, view: View) -> Array:
    """Boxes cover the whole fruit, hidden parts included, so that their middles point at fruit centres."""
    centres = transform(np.linalg.inv(view.world_from_camera), orchard.tree.fruit_centres)
    boxes, size = outlines(centres, orchard.tree.fruit_radii, INTRINSICS), (INTRINSICS.width, INTRINSICS.height)
    corners = boxes[visible_shares(view.picture, boxes) >= MIN_VISIBLE].reshape(-1, 2, 2).clip(0, size)
    corners = corners[(corners[:, 1] - corners[:, 0]).min(axis=1) >= MIN_SIDE_PX] / size
    return np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
