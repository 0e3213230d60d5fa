"""A swaying tree, filmed from a station while the arm waits."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from yolov8b_star.arm import Arm
from yolov8b_star.config import Config
from yolov8b_star.harvest.stack import make_detector, make_localizer
from yolov8b_star.sim import camera
from yolov8b_star.sim.gazebo import Gazebo, private_transport
from yolov8b_star.sim.meshes import dress
from yolov8b_star.sim.orchard import Orchard, stream
from yolov8b_star.sim.raster import Light, Picture, Renderer
from yolov8b_star.sim.sdf import write_world
from yolov8b_star.sim.world import LinearPhysics, World
from yolov8b_star.values import Array, Frame, Intrinsics, Percept


@dataclass
class Film:
    """A world that is stepped from one picture to the next. `boughs` gains each tick's poses."""

    world: World
    photograph: Callable[[World], Picture]
    lens: Intrinsics = camera.INTRINSICS
    before_tick: Callable[[World], None] = lambda _: None

    def __post_init__(self) -> None:
        self.boughs = [self.world.boughs]
        self._noise = stream(self.world.orchard.seed, "camera")

    @classmethod
    def embedded(cls, orchard: Orchard, arm: Arm, station: Array, lens: Intrinsics = camera.INTRINSICS) -> "Film":
        renderer = Renderer(orchard, dress(orchard), arm)
        world = World(orchard, arm, station, LinearPhysics(orchard.springs))
        return cls(world, lambda world: photograph(renderer, world, lens), lens)

    @classmethod
    @contextmanager
    def in_gazebo(cls, orchard: Orchard, arm: Arm, station: Array) -> Iterator["Film"]:
        """With Gazebo's physics and pictures. This works once in a process."""
        os.environ.update(private_transport())
        with tempfile.TemporaryDirectory() as folder:
            path = write_world(orchard, arm, station, Path(folder))
            with closing(Gazebo(path, orchard, arm.joint_names)) as gazebo:

                def take(world: World) -> Picture:
                    _, rgb, depth = gazebo.take_image_of(world.ticks)
                    return Picture(rgb, depth, np.empty(0))

                world = World(orchard, arm, station, gazebo)
                yield cls(world, take, before_tick=lambda world: gazebo.place_fruit(world.crop.centres))

    def tick(self) -> None:
        self.before_tick(self.world)
        self.world.step()
        self.boughs.append(self.world.boughs)

    def frames(self, count: int) -> Iterator[tuple[Frame, Picture]]:
        """What the camera gives, and the exact picture behind it."""
        for _ in range(count):
            self.tick()
            while not camera.is_due(self.world.ticks):
                self.tick()
            picture = self.photograph(self.world)
            yield camera.sense(self.world.time, picture.rgb, picture.depth, self._noise, self.lens), picture

    def percepts(self, seconds: float) -> Iterator[Percept]:
        """What the shipped detector and the localizer make of each frame, with the scenario's calibration error."""
        believed = camera.imperfect_calibration(self.world.orchard.seed).camera_mount
        detector, localizer = make_detector(Config(), threads=2), make_localizer(Config(), believed, self.world.arm)
        for frame, _ in self.frames(round(seconds * camera.RATE)):
            yield localizer(frame, detector(frame.rgb), self.world.arm_state)


def photograph(renderer: Renderer, world: World, lens: Intrinsics = camera.INTRINSICS) -> Picture:
    """The embedded simulator's exact view of a world."""
    bodies, eye = (world.world_from_base @ each for each in (world.arm.bodies(world.joints), world.base_from_camera))
    return renderer.draw(world.boughs, world.crop.centres, bodies, eye, lens, Light())
