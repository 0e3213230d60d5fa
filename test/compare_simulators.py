"""Run both simulators in one wind. Gazebo's renderer starts only once in a process, so this is a script."""

import sys
from pathlib import Path

import numpy as np

from yolov8b_star.arm import Arm
from yolov8b_star.config import SimConfig
from yolov8b_star.sim.camera import INTRINSICS
from yolov8b_star.sim.gazebo import Gazebo
from yolov8b_star.sim.meshes import dress
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.raster import Light, Renderer
from yolov8b_star.sim.sdf import write_world
from yolov8b_star.sim.station import BASE_FROM_CAMERA, choose_stations
from yolov8b_star.sim.world import LinearPhysics, World

orchard, arm = plant(SimConfig(seed=2)), Arm()
station = choose_stations(orchard, 1)[0]
gazebo = Gazebo(write_world(orchard, arm, station, Path(sys.argv[1])), orchard, arm.joint_names)
physical, linear = World(orchard, arm, station, gazebo), World(orchard, arm, station, LinearPhysics(orchard.springs))
for _ in range(200):
    gazebo.place_fruit(physical.crop.centres)
    physical.step()
    linear.step()
depth = gazebo.take_image_of(200)[2]
gazebo.close()
view = (station @ arm.bodies(physical.joints), station @ BASE_FROM_CAMERA, INTRINSICS, Light())
expected = Renderer(orchard, dress(orchard), arm).draw(physical.boughs, physical.crop.centres, *view).depth
near = expected < 3
for other in (orchard.tree.fruit_centres, linear.crop.centres):
    print(np.linalg.norm(physical.crop.centres - other, axis=1).mean())
print((np.abs(depth[near] - expected[near]) < 0.003).mean())
