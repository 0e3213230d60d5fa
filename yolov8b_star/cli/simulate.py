"""The `render` and `world` commands."""

from argparse import Namespace

from yolov8b_star.arm import Arm
from yolov8b_star.config import SimConfig
from yolov8b_star.files import new_folder
from yolov8b_star.sim.gazebo import require_gazebo
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.renders import render_data_set
from yolov8b_star.sim.sdf import write_world
from yolov8b_star.sim.station import choose_stations


def render(arguments: Namespace) -> None:
    """Write a data set of generated trees."""
    if arguments.sim == "gazebo":
        require_gazebo()
    folder = new_folder(arguments.out, "render")
    render_data_set(folder, range(arguments.seed, arguments.seed + arguments.trees), arguments.sim == "gazebo")
    print(f"Wrote {folder / 'data.yaml'}")


def world(arguments: Namespace) -> None:
    """Write the world that ships as worlds/orchard.sdf."""
    orchard = plant(SimConfig())
    print(f"Wrote {write_world(orchard, Arm(), choose_stations(orchard, 1)[0], new_folder(arguments.out, 'world'))}")
