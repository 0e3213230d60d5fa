"""Recording a calibration's images and poses while the user jogs the arm. Nothing here commands the arm."""

import sys
import time
from pathlib import Path

import numpy as np
import rclpy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from yolov8b_star.calibration.boards import Board
from yolov8b_star.calibration.hand_eye import separation
from yolov8b_star.calibration.recording import Frames, add_to_folder
from yolov8b_star.errors import HarvestError
from yolov8b_star.files import new_folder
from yolov8b_star.perception.camera_messages import read_colour, read_intrinsics
from yolov8b_star.ros.node import StackNode
from yolov8b_star.ros.transforms import STATIC_QOS, FrameTree
from yolov8b_star.signals import on_interrupt, restoring_handlers
from yolov8b_star.values import Array

REST, PATIENCE = 1.0, 10.0
"""An image counts once the flange has rested this long, which outlasts a camera's latency."""
STILL_SHIFT, STILL_TURN = 0.0003, np.radians(0.05)
NEW_SHIFT, NEW_TURN = 0.05, np.radians(10)


class Recorder(StackNode):
    """Keeps an image whenever the flange rests in a new pose with the board in view."""

    def __init__(self, board: Board, wiring: dict[str, str], frames: Frames) -> None:
        super().__init__("calibration_recorder", parameters=wiring)
        self._board, self._frames = board, frames
        self._ends = (frames.base_frame, frames.flange_frame)
        self._tree = FrameTree()
        self._info: CameraInfo | None = None
        self._resting: Array | None = None
        self._moved_at = self._heard_at = self._seen_at = self._looked_at = time.monotonic()
        self.poses: list[Array] = []
        self.folder = Path()
        self.create_subscription(TFMessage, "/tf_static", self._on_tf, STATIC_QOS)
        self.create_subscription(TFMessage, "/tf", self._on_tf, 100)
        self.follow(CameraInfo, self.driver(self.profiles.camera.info), lambda info: setattr(self, "_info", info))
        self.follow(Image, self.driver(self.profiles.camera.colour), self._on_image)

    def silence(self) -> str | None:
        """What has not been heard for too long."""
        if time.monotonic() - self._heard_at > PATIENCE:
            return f"/tf does not join {' to '.join(self._ends)}; start the arm's driver, or name its frames"
        if time.monotonic() - self._seen_at > PATIENCE:
            topic = self.driver(self.profiles.camera.colour)
            return f"no images with info on {topic}; start the camera, or give --camera or --drivers"
        return None

    def _on_tf(self, message: TFMessage) -> None:
        self._tree.add(message)
        (base_chain, root_from_base), (flange_chain, root_from_flange) = map(self._tree.from_root, self._ends)
        news = {each.child_frame_id for each in message.transforms} & set(base_chain + flange_chain)
        if base_chain[-1] == flange_chain[-1] and news:
            flange, self._heard_at = np.linalg.solve(root_from_base, root_from_flange), time.monotonic()
            if self._resting is None or not _near(flange, self._resting, STILL_SHIFT, STILL_TURN):
                self._resting, self._moved_at = flange, self._heard_at

    def _on_image(self, message: Image) -> None:
        if self._info is None:
            return
        self._seen_at = now = time.monotonic()
        # The arm must be known to have rested, up to now: a silent driver is no resting arm.
        rested = self._heard_at - self._moved_at > REST and now - self._heard_at < REST / 4
        if self._resting is None or not rested or now - self._looked_at < REST / 2:
            return
        if any(_near(self._resting, each, NEW_SHIFT, NEW_TURN) for each in self.poses):
            return
        rgb, lens = read_colour(message), read_intrinsics(self._info)
        found, self._looked_at = self._board.locate(rgb, lens), time.monotonic()
        if found is None:
            print("the board is not in view", end="\r", file=sys.stderr)
            return
        if not self.poses:
            self.folder = new_folder(None, "calibrate")
            self._frames.model_copy(update={"camera_frame": message.header.frame_id}).save(self.folder)
        self.poses.append(self._resting)
        add_to_folder(self.folder, rgb, lens, self.poses)
        print(f"took pose {len(self.poses)}; now move on, and tilt about another axis", file=sys.stderr, flush=True)


def record(board: Board, wiring: dict[str, str], frames: Frames, count: int) -> Path:
    """Record `count` poses, or fewer if interrupted. Returns their folder."""
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = Recorder(board, wiring, frames)
    print(f"Jog the arm to {count} poses, and rest a moment in each. Ctrl-C ends early.", file=sys.stderr, flush=True)
    try:
        with restoring_handlers():
            on_interrupt(lambda *_: setattr(node, "ending", True))
            while not node.ending and len(node.poses) < count:
                node.spinner.spin_once(timeout_sec=0.1)
                if silence := node.silence():
                    raise HarvestError(silence)
    finally:
        if node.poses:
            print(f"The recording is in {node.folder}; --images solves it again", file=sys.stderr)
        node.destroy_node()
        rclpy.shutdown()
    if not node.poses:
        raise KeyboardInterrupt
    return node.folder


def _near(first: Array, second: Array, shift: float, turn: float) -> bool:
    return bool((np.array(separation(first, second)) < (shift, turn)).all())
