"""What was recorded for a calibration: pose pairs, or a folder of images with the flange's poses."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import yaml
from PIL import Image
from pydantic import BaseModel, Field
from scipy.spatial.transform import Rotation

from yolov8b_star.calibration.boards import Board
from yolov8b_star.calibration.hand_eye import MAX_POSES
from yolov8b_star.errors import HarvestError, UnreadableError, say_once
from yolov8b_star.files import find_files, write_whole
from yolov8b_star.geometry import pose, pose_of_vector
from yolov8b_star.images import SUFFIXES, read_rgb
from yolov8b_star.lens import load_lens, save_lens
from yolov8b_star.tables import Row, read_table
from yolov8b_star.values import BASE_FRAME, Array, Intrinsics
from yolov8b_star.yaml_files import read_yaml, validate

POSES_FILE, LENS_FILE, FRAMES_FILE = "poses.csv", "camera.yaml", "frames.yaml"
MAX_ROTATION = 2 * np.pi + 0.01


@dataclass(frozen=True)
class Pairs:
    """Poses (N, 4, 4), and what to call each sample."""

    names: list[str]
    base_from_flange: Array
    camera_from_board: Array


class Frames(BaseModel, extra="forbid"):
    """The frames in which poses and images were taken."""

    format: Literal[1] = 1
    base_frame: str = BASE_FRAME
    flange_frame: str = "tool0"
    camera_frame: str = "camera_color_optical_frame"

    @classmethod
    def of(cls, folder: Path | None, given: dict[str, str]) -> "Frames":
        """Those that a recording names, or else those given."""
        if not folder or not (path := folder / FRAMES_FILE).exists():
            return validate(cls, given, "the frames")
        frames = validate(cls, read_yaml(path, "frames"), path)
        for key, name in given.items():
            if name != getattr(frames, key):
                raise HarvestError(f"{path}: the recording's {key} is {getattr(frames, key)}; leave out {name}")
        return frames

    def save(self, folder: Path) -> None:
        write_whole(folder / FRAMES_FILE, yaml.safe_dump(self.model_dump(), sort_keys=False))


def read_pairs(path: Path) -> Pairs:
    """A table with the flange's pose under `base_ee_` and the board's under `cam_board_`."""
    prefixes = ("base_ee_", "cam_board_")
    rows = read_table(path, "pose pairs", [prefix + axis for prefix in prefixes for axis in "xyz"], MAX_POSES)
    flanges, boards = (np.array([_pose(row, prefix) for row in rows]) for prefix in prefixes)
    if (boards[:, 2, 3] <= 0).any():
        raise HarvestError(
            f"{rows[(boards[:, 2, 3] <= 0).argmax()].place}: the board is not in front of the camera; "
            "give its pose in the optical frame, whose z points forward"
        )
    return Pairs([row.place.rpartition(", ")[2] for row in rows], flanges, boards)


def read_folder(folder: Path, board: Board, lens_file: Path | None) -> Pairs:
    """The images in which the board is found. The others are named and skipped."""
    if not folder.is_dir():
        raise HarvestError(f"{folder}: no such folder; give the one with the images and their poses")
    own = (folder / POSES_FILE).exists()
    lens = load_lens(lens_file or (folder / LENS_FILE if own else next(folder.glob("*.xml"), folder / LENS_FILE)))
    names, flanges, boards = [], [], []
    for image, base_from_flange in _listed(folder) if own else _from_visp(folder):
        try:
            camera_from_board = board.locate(read_rgb(image), lens)
        except UnreadableError as error:
            say_once(f"skipped {error}")
            continue
        if camera_from_board is None:
            say_once(f"skipped {image}: does not show the board, or not as the camera info says it should")
            continue
        names.append(image.name)
        flanges.append(base_from_flange)
        boards.append(camera_from_board)
    if not names:
        raise HarvestError("no image shows the board; check the camera info, and --board's count of inner corners")
    return Pairs(names, np.array(flanges), board.align(np.array(flanges), np.array(boards)))


def add_to_folder(folder: Path, rgb: Array, lens: Intrinsics, poses: Sequence[Array]) -> None:
    """Write the image of the last of `poses`, and the files that `read_folder` needs."""
    Image.fromarray(rgb).save(folder / f"{len(poses)}.png")
    save_lens(lens, folder / LENS_FILE)
    vectors = ([*each[:3, 3], *Rotation.from_matrix(each[:3, :3]).as_rotvec()] for each in poses)
    lines = (f"{number}.png," + ",".join(f"{each:.7f}" for each in row) for number, row in enumerate(vectors, 1))
    write_whole(folder / POSES_FILE, "\n".join(["image,x,y,z,rx,ry,rz", *lines, ""]))


def _listed(folder: Path) -> list[tuple[Path, Array]]:
    rows = read_table(folder / POSES_FILE, "poses", ["image", "x", "y", "z"], MAX_POSES)
    return [(folder / row.cells["image"].replace("\\", "/"), _pose(row, "")) for row in rows]


class _VispPose(BaseModel, allow_inf_nan=False):
    data: list[tuple[float]] = Field(min_length=6, max_length=6)


def _from_visp(folder: Path) -> Iterator[tuple[Path, Array]]:
    """ViSP numbers its images, and a YAML file for each pose."""
    files = {_number(file): file for file in folder.glob("*pose_[rf]Pe_*.yaml")}
    if not 0 < len(files) <= MAX_POSES:
        raise HarvestError(f"{folder}: has no {POSES_FILE}; add one with the columns image,x,y,z,rx,ry,rz")
    for image in sorted(find_files(folder, SUFFIXES, "images"), key=_number):
        if file := files.get(_number(image)):
            yield image, pose_of_vector(np.ravel(validate(_VispPose, read_yaml(file, "pose"), file).data))


def _number(path: Path) -> int:
    return int(["-1", *re.findall(r"\d+$", path.stem)][-1])


def _pose(row: Row, prefix: str) -> Array:
    """A position with a rotation vector, or with a quaternion where there are columns for one."""
    position = [row.number(prefix + axis) for axis in "xyz"]
    if prefix + "qw" in row.cells:
        quaternion = [row.number(f"{prefix}q{axis}") for axis in "xyzw"]
        if abs(np.linalg.norm(quaternion) - 1) > 0.01:
            raise HarvestError(f"{row.place}: {prefix}q is not of length 1; copy all four numbers of the quaternion")
        return pose(Rotation.from_quat(quaternion).as_matrix(), position)
    rotation = [row.number(f"{prefix}r{axis}") for axis in "xyz"]
    if np.linalg.norm(rotation) > MAX_ROTATION:
        raise HarvestError(
            f"{row.place}: {prefix}r is over a whole turn; give a rotation vector in radians, not degrees"
        )
    return pose_of_vector([*position, *rotation])
