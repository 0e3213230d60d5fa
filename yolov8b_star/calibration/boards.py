"""Printed calibration boards, and their poses in an image."""

import itertools
import re
from dataclasses import dataclass

import cv2
import numpy as np

from yolov8b_star.calibration.hand_eye import separation
from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import pose_of_vector
from yolov8b_star.lens import require_size
from yolov8b_star.values import Array, Intrinsics

EXAMPLES = "chessboard:9x6:0.025, charuco:7x5:0.04:0.03:5x5_100 or apriltag:36h11:0.048"
MAX_REPROJECTION = 0.004
"""In radians: about two pixels at 640x480."""
MIN_CHARUCO_CORNERS, MAX_SQUARE = 8, 0.5
SUBPIXEL_END = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 50, 0.001)
_SIZE, _GRID = r"(\d*\.?\d+)", r"([3-9]|[1-4]\d)x([3-9]|[1-4]\d)"


class Board:
    """Its origin is its middle, and z points into the paper."""

    turns = 1
    """In how many positions round z it may be taken for itself."""

    def corners(self, grey: Array) -> tuple[Array, Array] | None:
        """Points (N, 2) on the board and in the image, if it is there."""
        raise NotImplementedError

    def locate(self, rgb: Array, lens: Intrinsics) -> Array | None:
        """camera_from_board, if the board is there and looks as the lens should show it."""
        require_size(lens, rgb)
        if (found := self.corners(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))) is None:
            return None
        points, pixels = np.column_stack([found[0], np.zeros(len(found[0]))]), found[1].reshape(-1, 2).astype(float)
        view = (points, pixels, lens.matrix, np.array(lens.distortion))
        # A flat board has two poses that look much alike. Each is refined, and the better kept.
        _, turns, shifts, _ = cv2.solvePnPGeneric(*view, flags=cv2.SOLVEPNP_IPPE)
        poses = [
            np.vstack(cv2.solvePnPRefineLM(*view, *guess)[::-1]).ravel() for guess in zip(turns, shifts, strict=True)
        ]
        misses = [cv2.projectPoints(points, each[3:], each[:3], *view[2:])[0][:, 0] - pixels for each in poses]
        errors = np.nan_to_num([np.sqrt((miss**2).sum(axis=1).mean()) / lens.fx for miss in misses], nan=1)
        return pose_of_vector(poses[errors.argmin()]) if errors.min(initial=1) < MAX_REPROJECTION else None

    def align(self, base_from_flange: Array, camera_from_board: Array) -> Array:
        """The poses, each turned round z so that the board rotates between samples by the angles that the arm does."""
        angles = np.arange(self.turns) * 2 * np.pi / self.turns
        options = camera_from_board[:, None] @ np.array([pose_of_vector([0, 0, 0, 0, 0, each]) for each in angles])
        wanted, chosen = separation(base_from_flange[:, None], base_from_flange)[1], camera_from_board.copy()
        everyone = np.arange(len(chosen))
        for first_pass, index in itertools.product((True, False), everyone):
            others = everyone < index if first_pass else everyone != index
            gaps = np.abs(separation(options[index][:, None], chosen[others])[1] - wanted[index, others])
            chosen[index] = options[index, gaps.sum(axis=1).argmin()]
        return chosen


@dataclass
class Chessboard(Board):
    """`grid` counts inner corners."""

    grid: tuple[int, int]
    square: float

    def __post_init__(self) -> None:
        self.turns = 4 if self.grid[0] == self.grid[1] else 2

    def corners(self, grey: Array) -> tuple[Array, Array] | None:
        found, pixels = cv2.findChessboardCorners(grey, self.grid)
        if not found:
            return None
        table = pixels.reshape(*self.grid[::-1], 2)
        spacing = min(np.linalg.norm(np.diff(table, axis=axis), axis=2).min() for axis in (0, 1))
        window = int(np.clip(spacing / 3, 2, 15))
        table = cv2.cornerSubPix(grey, pixels, (window, window), (-1, -1), SUBPIXEL_END).reshape(table.shape)
        (right_x, right_y), (down_x, down_y) = table[0, -1] - table[0, 0], table[-1, 0] - table[0, 0]
        table = table if right_x * down_y > right_y * down_x else table[::-1]
        points = np.stack(np.meshgrid(*map(np.arange, self.grid)), axis=-1).reshape(-1, 2)
        return (points - points.mean(axis=0)) * self.square, table


@dataclass
class Charuco(Board):
    """`grid` counts squares."""

    grid: tuple[int, int]
    square: float
    marker: float
    dictionary: cv2.aruco.Dictionary

    def corners(self, grey: Array) -> tuple[Array, Array] | None:
        for legacy in (False, True):  # OpenCV before 4.6 drew boards with an even number of rows the other way round.
            board = cv2.aruco.CharucoBoard(self.grid, self.square, self.marker, self.dictionary)
            board.setLegacyPattern(legacy)
            pixels, ids = cv2.aruco.CharucoDetector(board).detectBoard(grey)[:2]
            if ids is not None and len(ids) >= MIN_CHARUCO_CORNERS and not board.checkCharucoCornersCollinear(ids):
                points = np.reshape(board.getChessboardCorners(), (-1, 3))[:, :2].astype(float)
                return (points - points.mean(axis=0))[ids.ravel()], pixels
        return None


@dataclass
class AprilTag(Board):
    """The only tag of its family in view. `side` is that of its black square."""

    dictionary: cv2.aruco.Dictionary
    side: float

    def corners(self, grey: Array) -> tuple[Array, Array] | None:
        settings = cv2.aruco.DetectorParameters()
        settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
        tags = cv2.aruco.ArucoDetector(self.dictionary, settings).detectMarkers(grey)[0]
        return (np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * self.side / 2, tags[0]) if len(tags) == 1 else None


def parse_board(text: str) -> Board:
    """The board that `--board` describes."""
    plain = text.lower().replace(",", ".").replace(" ", "")
    if match := re.fullmatch(f"chessboard:{_GRID}:{_SIZE}", plain):
        return Chessboard((int(match[1]), int(match[2])), _metres(match[3]))
    if match := re.fullmatch(rf"charuco:{_GRID}:{_SIZE}:{_SIZE}:(?:dict_)?(\w+)", plain):
        if _metres(match[4]) >= _metres(match[3]):
            raise HarvestError(f"--board {text}: the marker is as large as the square; give the square's side first")
        return Charuco((int(match[1]), int(match[2])), _metres(match[3]), _metres(match[4]), _dictionary(match[5]))
    if match := re.fullmatch(rf"apriltag:(?:tag)?(\w+):{_SIZE}", plain):
        return AprilTag(_dictionary(f"apriltag_{match[1]}"), _metres(match[2]))
    raise HarvestError(f"--board {text}: not understood; write it like {EXAMPLES}")


def _metres(text: str) -> float:
    if not 0 < float(text) <= MAX_SQUARE:
        raise HarvestError(f"--board: a side of {text} m cannot be; give metres, not millimetres")
    return float(text)


def _dictionary(name: str) -> cv2.aruco.Dictionary:
    known = {each[5:].lower(): getattr(cv2.aruco, each) for each in dir(cv2.aruco) if each.startswith("DICT_")}
    if name not in known:
        raise HarvestError(f"--board: unknown markers {name}; use one of {', '.join(known)}")
    return cv2.aruco.getPredefinedDictionary(known[name])
