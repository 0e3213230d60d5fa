"""The `config` command."""

from argparse import Namespace

from yolov8b_star.config import load_config


def config(arguments: Namespace) -> None:
    """Print every setting with its meaning."""
    print(load_config(arguments.file).described(), end="")
