"""The `bench` command."""

import json
from argparse import Namespace

import yaml

from yolov8b_star.bench.detect import bench_detect


def bench(arguments: Namespace) -> None:
    """Measure one stage beside its baselines."""
    figures = bench_detect(arguments.weights)
    print(json.dumps(figures) if arguments.json else yaml.safe_dump(figures, sort_keys=False).strip())
