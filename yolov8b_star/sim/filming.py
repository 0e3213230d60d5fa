"""A swaying tree, filmed from a station while the arm waits."""

import os
import tempfile
from collections.abc import Iterator
from itertools import islice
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
from yolov8b_star.sim.world import LinearPhysics, Physics, World
from yolov8b_star.values import Array, Frame, Intrinsics, Percept


class Film:
    """The embedded simulator, stepped from one picture to the next. `boughs` gains each tick's poses."""

    def __init__(
        self,
        orchard: Orchard,
        arm: Arm,
        station: Array,
        lens: Intrinsics = camera.INTRINSICS,
        physics: Physics | None = None,
    ) -> None:
        self.world, self._lens = World(orchard, arm, station, physics or LinearPhysics(orchard.springs)), lens
        self.boughs, self._noise = [self.world.boughs], stream(orchard.seed, "camera")

    def tick(self) -> None:
        self.world.step()
        self.boughs.append(self.world.boughs)

    def frames(self, count: int) -> Iterator[tuple[Frame, Picture]]:
        """What the camera gives, and the exact picture behind it."""
        for stamp, picture in islice(self._pictures(), count):
            yield camera.sense(stamp, picture.rgb, picture.depth, self._noise, self._lens), picture

    def percepts(self, seconds: float) -> Iterator[Percept]:
        """What the shipped detector and the localizer make of each frame, with the scenario's calibration error."""
        believed = camera.imperfect_calibration(self.world.orchard.seed).camera_mount
        detector, localizer = make_detector(Config(), threads=2), make_localizer(Config(), believed, self.world.arm)
        for frame, _ in self.frames(round(seconds * camera.RATE)):
            yield localizer(frame, detector(frame.rgb), self.world.arm_state)

    def _pictures(self) -> Iterator[tuple[float, Picture]]:
        renderer = Renderer(self.world.orchard, dress(self.world.orchard), self.world.arm)
        while True:
            self.tick()
            if camera.is_due(self.world.ticks):
                yield self.world.time, photograph(renderer, self.world, self._lens)


class GazeboFilm(Film):
    """With Gazebo's physics and pictures, of an arm that stays still. This works once in a process; `close` it."""

    def __init__(self, orchard: Orchard, arm: Arm, station: Array) -> None:
        os.environ.update(private_transport())
        self._folder = tempfile.TemporaryDirectory()
        self._gazebo = Gazebo(write_world(orchard, arm, station, Path(self._folder.name)), orchard, arm.joint_names)
        super().__init__(orchard, arm, station, physics=self._gazebo)

    def tick(self) -> None:
        self._gazebo.place_fruit(self.world.crop.centres)
        super().tick()

    def close(self) -> None:
        self._gazebo.close()
        self._folder.cleanup()

    def _pictures(self) -> Iterator[tuple[float, Picture]]:
        """Gazebo's camera keeps its own time."""
        while True:
            give_up = self.world.time + 1
            while not self._gazebo.has_image() and self.world.time < give_up:
                self.tick()
            stamp, rgb, depth = self._gazebo.take_image()
            yield stamp, Picture(rgb, depth, np.empty(0))


def photograph(renderer: Renderer, world: World, lens: Intrinsics = camera.INTRINSICS) -> Picture:
    """The embedded simulator's exact view of a world."""
    bodies, eye = (world.world_from_base @ each for each in (world.arm.bodies(world.joints), world.base_from_camera))
    return renderer.draw(world.boughs, world.crop.centres, bodies, eye, lens, Light())
