"""The command line's grammar, and the one place where errors become messages."""

import argparse
import importlib
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from yolov8b_star import __version__
from yolov8b_star.errors import exit_on_error


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see `{self.prog} --help`\n")


def _number(kind: type, low: float, high: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) <= high or math.isinf(kind(text)):
            raise argparse.ArgumentTypeError(
                f"{text} is not {f'{low} or more' if math.isinf(high) else f'from {low} to {high}'}"
            )
        return kind(text)

    return number


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command. `run` names the module and function that carry one out."""
    parser = _Parser(prog="yolov8b-star", description="Find, follow and pick fruit.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: str, summary: str, writes: bool = True, reports: bool = True) -> Callable[..., object]:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        if writes:
            sub.add_argument(
                "--out", type=Path, metavar="DIR", help="a new folder for the results (default: under runs/)"
            )
        if reports:
            sub.add_argument("--json", action="store_true", help="print JSON alone on standard output")
        return sub.add_argument

    weights_help = "a detector's .onnx file (default: the shipped one)"

    add = command("harvest", "harvest:harvest", "Harvest a simulated tree.")
    add("--sim", choices=["embedded", "gazebo"], default="embedded", help="the simulator (default: embedded)")
    add("--tree", metavar="NAME_branches.csv", help="a measured tree (default: a generated peach tree)")
    add("--wind", choices=["calm", "breeze", "gusty"], help="default: breeze")
    add("--seed", type=int, metavar="N", help="draws the tree, leaves, wind and noise (default: 0)")
    add("--stations", type=_number(int, 1, 12), metavar="N", help="stops round the tree (default: 1)")
    add("--max-attempts", type=int, metavar="N", help="stop after this many tries (default: when no fruit is left)")
    add("--mount", choices=["eye-to-hand", "eye-in-hand"], help="the camera on the platform (default), or the wrist")
    add("--forecast", type=str.lower, choices=["bilstm", "lstm", "tcn", "envelope", "none"], help="default: bilstm")
    add("--weights", metavar="FILE", help=weights_help)
    add("--calibration", metavar="FILE", help="a hand-eye calibration (default: the simulator's)")
    add("--config", type=Path, metavar="FILE", help="settings, as in config/harvest.yaml")
    add("--video", action="store_true", default=None, help="record the camera's view as harvest.mp4")

    zoom_help = "look at a large image only once, as the robot does"
    device_help = "cuda needs the `cuda` extra (default: cpu)"

    add = command(
        "detect", "detect:detect", "List the fruit in photos, videos and bags, and draw them; with depth, in 3D."
    )
    add("paths", type=Path, nargs="+", metavar="PATH", help="images, videos, ROS 2 bags, or folders of them")
    add("--weights", type=Path, metavar="FILE", help=weights_help)
    add("--min-score", type=_number(float, 0, 1), metavar="S", help="leave out weaker boxes (default: 0.35)")
    add("--device", choices=["cpu", "cuda"], help=device_help)
    add("--no-zoom", dest="zoom", action="store_false", help=zoom_help)
    add("--depth", type=Path, metavar="PATH", help="an aligned depth image, or a folder of them named as the photos")
    add("--camera-info", type=Path, metavar="FILE", help="the colour camera's lens, for --depth")
    add("--calibration", metavar="FILE", help="give positions in its parent frame (default: the optical frame)")
    add("--config", type=Path, metavar="FILE", help="settings, of which the detector's and the crop's count")
    add("--colour-topic", metavar="NAME", help="for a bag with several")
    add("--depth-topic", metavar="NAME", help="for a bag with several")

    add = command("eval", "evaluate:evaluate", "Measure a detector on labelled photos.", writes=False)
    add("data", type=Path, metavar="DATA.yaml", help="a data set in the Ultralytics format")
    add("--weights", type=Path, metavar="FILE", help=weights_help)
    add("--split", choices=["train", "val", "test"], default="val", help="default: val")
    add("--device", choices=["cpu", "cuda"], default="cpu", help=device_help)
    add("--no-zoom", dest="zoom", action="store_false", help=zoom_help)
    add("--noise", action="store_true", help="also measure mAP50 under Gaussian and salt-and-pepper noise")

    add = command("train", "train:train", "Train a detector.")
    add("data", type=Path, nargs="*", metavar="DATA.yaml", help="data sets in the Ultralytics format")
    add("--model", type=str.lower, metavar="NAME", help="one that `models` lists (default: swin-n)")
    add("--minutes", type=_number(float, 0.01), metavar="M", help="the time budget (default: 15)")
    add("--start", metavar="FILE", help="a detector.safetensors to start from, or `scratch` (default: the shipped one)")
    add("--label", metavar="NAME", help="merge all classes into this one, which then stands for fruit of any colour")
    add("--shares", type=_number(float, 0.001), nargs="+", metavar="S", help="how much to draw from each data set")
    add("--device", choices=["cpu", "cuda"], help="default: every visible GPU, or else the CPU")
    add("--resume", type=Path, metavar="DIR", help="go on with an interrupted run")

    add = command("prune", "train:prune", "Make a detector smaller, in rounds of removing channels and fine-tuning.")
    add("data", type=Path, nargs="*", metavar="DATA.yaml", help="data sets to fine-tune and measure on")
    add("--weights", type=Path, metavar="FILE", help="a detector.safetensors (default: the shipped one)")
    add("--remove", type=_number(float, 0.01, 0.95), metavar="SHARE", help="of the parameters (default: 0.5)")
    add("--max-loss", type=_number(float, 0, 1), metavar="S", help="stop before mAP50 falls by more (default: 0.01)")
    add("--minutes", type=_number(float, 0.01), metavar="M", help="of fine-tuning in each round (default: 5)")
    add("--device", choices=["cpu", "cuda"], help="default: every visible GPU, or else the CPU")
    add("--resume", type=Path, metavar="DIR", help="go on with an interrupted run")

    add = command("export", "train:export", "Write a checkpoint as ONNX, in floats and in int8.")
    add("data", type=Path, nargs="*", metavar="DATA.yaml", help="data sets by which to calibrate and check int8")
    add("--weights", type=Path, metavar="FILE", help="a detector.safetensors (default: the shipped one)")

    command("models", "train:models", "List the detectors that can be trained.", writes=False)

    add = command(
        "calibrate", "calibrate:calibrate", "Find the camera's pose on the arm or its platform.", writes=False
    )
    add("--mount", type=str.lower, choices=["eye-in-hand", "eye-to-hand"], required=True, help="on the wrist, or fixed")
    add("--out", type=Path, metavar="FILE", required=True, help="a new calibration file")
    add("--pairs", type=Path, metavar="CSV", help="solve from the flange's and the board's poses")
    add(
        "--images", type=Path, metavar="DIR", help="solve from images and the flange's poses (default: record over ROS)"
    )
    add("--board", metavar="KIND:SIZES", help="such as chessboard:9x6:0.025 or apriltag:36h11:0.048, in metres")
    add("--camera-info", type=Path, metavar="FILE", help="the lens of --images (default: the folder's camera.yaml)")
    add("--base-frame", metavar="NAME", help="the frame of the poses (default: base_link)")
    add("--flange-frame", metavar="NAME", help="default: tool0")
    add("--camera-frame", metavar="NAME", help="default: camera_color_optical_frame")
    add("--drivers", default="", metavar="NAMESPACE", help="where the camera's topics are, when recording")
    add("--camera", default="", metavar="PROFILE", help="realsense, zed, orbbec or a file, when recording")
    add("--poses", type=_number(int, 6, 500), default=15, metavar="N", help="how many to record (default: 15)")

    add = command("doctor", "doctor:doctor", "Check a live robot and camera, without moving anything.", writes=False)
    add("--robot", default="ur5e", metavar="PROFILE", help="ur5e (default), xarm6, standard or a file")
    add("--camera", default="realsense", metavar="PROFILE", help="realsense (default), zed, orbbec, standard or a file")
    add("--gripper", default="", metavar="PROFILE", help="default: the one that the robot's profile names")
    add("--calibration", metavar="FILE", help="the hand-eye calibration")
    add("--config", type=Path, metavar="FILE", help="settings, as in config/harvest.yaml")
    add("--namespace", default="", metavar="NAME", help="the stack's")
    add("--drivers", default="", metavar="NAMESPACE", help="the drivers', if it is another")
    add("--use-sim-time", action="store_true", help="if the drivers publish /clock")

    add = command("replay", "replay:replay", "Put a recorded run through perception again.", writes=False)
    add("folder", type=Path, metavar="DIR", help="the folder of a run launched with record:=true")
    add("--weights", type=Path, metavar="FILE", help="another detector's .onnx file")
    add("--config", type=Path, metavar="FILE", help="other settings than the run's")

    add = command("train-sway", "train:train_sway", "Train the sway predictor.", reports=False)
    add("bags", type=Path, nargs="*", metavar="BAG", help="recordings of canopy/tracks (default: simulated trees)")
    add("--model", type=str.lower, choices=["bilstm", "lstm", "tcn"], default="bilstm", help="default: bilstm")
    add("--steps", type=_number(int, 10), default=12_000, metavar="N", help="default: 12000")

    add = command("render", "simulate:render", "Render generated trees as a labelled data set.", reports=False)
    add("--sim", choices=["embedded", "gazebo"], default="embedded", help="the simulator (default: embedded)")
    add("--trees", type=_number(int, 1, 10_000), default=10, metavar="N", help="each gives 12 images (default: 10)")
    add("--seed", type=_number(int, 0, 2**30), default=1000, metavar="N", help="the first tree's (default: 1000)")

    add = command("bench", "bench:bench", "Measure one stage beside its baselines.", writes=False)
    add("stage", choices=["detect", "localize", "sway", "plan", "harvest", "topics"])
    add("--tree", nargs="+", metavar="NAME_branches.csv", help="measured trees (default: 12 generated ones)")
    add("--seed", type=_number(int, 0, 2**30), default=0, metavar="N", help="the first tree's (default: 0)")
    add("--weights", type=Path, metavar="FILE", help="for sway, a sway predictor; or else " + weights_help)
    add("--wind", choices=["calm", "breeze", "gusty"], help="for harvest (default: breeze)")
    ablations = ["none", "envelope", "lstm", "tcn", "rrtstar"]
    add("--against", nargs="+", choices=ablations, default=[], help="for harvest: ablations to run as well")
    add("--max-attempts", type=_number(int, 0), default=0, metavar="N", help="for harvest: on each tree (default: all)")

    add = command("report", "report:report", "Make a run's report.html again.", writes=False, reports=False)
    add("folder", type=Path, metavar="DIR", help="the folder of a harvest, finished or not")

    add = command("config", "config:config", "Print every setting with its meaning.", writes=False, reports=False)
    add("file", type=Path, nargs="?", metavar="FILE", help="a config to check and fill in (default: the defaults)")

    command("world", "simulate:world", "Write the default orchard as a Gazebo world.", reports=False)
    return parser


def main() -> None:
    """Run the command that the arguments name."""
    arguments = build_parser().parse_args(sys.argv[1:] or ["--help"])
    module, function = arguments.run.split(":")
    with exit_on_error():
        getattr(importlib.import_module(f"yolov8b_star.cli.{module}"), function)(arguments)
