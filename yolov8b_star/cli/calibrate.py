"""The `calibrate` command."""

import importlib
import json
import sys
from argparse import Namespace
from pathlib import Path

from yolov8b_star.calibration import hand_eye
from yolov8b_star.calibration.boards import EXAMPLES, parse_board
from yolov8b_star.calibration.file import Calibration
from yolov8b_star.calibration.plot import plot_errors
from yolov8b_star.calibration.recording import Frames, Pairs, read_folder, read_pairs
from yolov8b_star.errors import HarvestError
from yolov8b_star.files import write_whole


def calibrate(arguments: Namespace) -> None:
    """Solve for the camera's pose, and write it with a plot of its errors."""
    out: Path = arguments.out
    if out.is_dir():
        raise HarvestError(f"{out} is a folder; give --out the name of a file, such as camera.yaml")
    plot = out.with_name(f"{out.stem}-errors.png")
    if taken := next((path for path in (out, plot) if path.exists()), None):
        raise HarvestError(f"{taken} exists; choose a new name, so that nothing is lost")
    pairs, frames = _gather(arguments)
    result = hand_eye.calibrate(arguments.mount, pairs.base_from_flange, pairs.camera_from_board)
    parent = frames.flange_frame if arguments.mount == "eye-in-hand" else frames.base_frame
    error_mm = round(result.held_out_error * 1000, 2)
    calibration = Calibration.of(result.parent_from_camera, frames.camera_frame, arguments.mount, parent, error_mm)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(plot, plot_errors(result, pairs.names))
    calibration.save(out)
    outliers = [name for name, kept in zip(pairs.names, result.kept, strict=True) if not kept]
    figures = {"uncertainty_mm": round(result.uncertainty * 1000, 2), "samples": len(pairs.names), "outliers": outliers}
    if result.doubtful_scale:
        figures["doubtful_scale"] = scale = round(result.doubtful_scale, 3)
        print(
            f"The poses would fit better if the board were {scale} times its stated size; measure it", file=sys.stderr
        )
    if arguments.json:
        print(json.dumps(calibration.model_dump(mode="json", exclude={"format"}) | figures))
    else:
        print(
            f"{frames.camera_frame} is at " + ", ".join(f"{each:.4f}" for each in calibration.translation_m),
            f"m in {parent}",
        )
        print(f"Held-out error {error_mm:.1f} mm; the camera's position is uncertain by {figures['uncertainty_mm']} mm")
        print(f"Used {result.kept.sum()} of {len(pairs.names)} samples" + "".join(f"; not {name}" for name in outliers))
    print(f"Wrote {out} and {plot}", file=sys.stderr)


def _gather(arguments: Namespace) -> tuple[Pairs, Frames]:
    folder = arguments.images
    given = {key: name for key in Frames.model_fields if (name := getattr(arguments, key, None))}
    if arguments.pairs and folder:
        raise HarvestError("give --pairs or --images, not both")
    if arguments.pairs:
        return read_pairs(arguments.pairs), Frames.of(None, given)
    if not arguments.board:
        raise HarvestError(f"give --pairs FILE, or say which board the camera sees, like --board {EXAMPLES}")
    board = parse_board(arguments.board)
    if not folder:
        record = importlib.import_module("yolov8b_star.ros.recorder").record
        folder = record(
            board, {"drivers": arguments.drivers, "camera": arguments.camera}, Frames.of(None, given), arguments.poses
        )
    return read_folder(folder, board, arguments.camera_info), Frames.of(folder, given)
