"""The errors that are shown to users as one line."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

INTERRUPTED = 130
_TRAINING = "install the `train` extra (pip install '.[train]'), or use ./run"
_OPTIONAL = dict.fromkeys(
    ["torch", "torchvision", "torch_pruning", "timm", "ultralytics", "nncf", "onnx", "safetensors", "matplotlib"],
    _TRAINING,
)
_OPTIONAL |= dict.fromkeys(["rclpy", "vision_msgs", "control_msgs"], "source a ROS 2 install that has it, or use ./run")
_OPTIONAL["gz"] = "source a ROS 2 install that has Gazebo's Python bindings, or use ./run"
_OPTIONAL["moveit"] = "install moveit_py and moveit_planners_ompl, or leave out executor:=moveit"


class HarvestError(Exception):
    """Something that the user can fix. The message names the cause and the fix."""


class UnreadableError(HarvestError):
    """An image or video that cannot be read, and that can be skipped."""


@cache
def say_once(notice: str) -> None:
    """Tell the user of something that does not stop the command."""
    print(notice, file=sys.stderr)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the process with one line and a non-zero status when the user can fix what went wrong."""
    try:
        yield
    except HarvestError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if error.name not in _OPTIONAL:
            raise
        sys.exit(f"error: this command needs {error.name}; {_OPTIONAL[error.name]}")
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        sys.exit(f"error: {error.filename or 'system'}: {error.strerror or error}; check the path and the disk")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)
