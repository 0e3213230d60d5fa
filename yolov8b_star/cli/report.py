"""The `report` command."""

from argparse import Namespace

from yolov8b_star.harvest.report import write_report


def report(arguments: Namespace) -> None:
    """Make a run's report again from its folder."""
    print(f"Wrote {write_report(arguments.folder)}")
