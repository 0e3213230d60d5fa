"""The `bench` command."""

import importlib
import json
from argparse import Namespace

import yaml

from yolov8b_star.config import SimConfig
from yolov8b_star.errors import HarvestError

GENERATED_TREES = 12


def bench(arguments: Namespace) -> None:
    """Measure one stage beside its baselines."""
    if arguments.stage != "harvest" and (arguments.wind or arguments.against or arguments.max_attempts):
        raise HarvestError("--wind, --against and --max-attempts are for `bench harvest`; leave them out")
    extra = (arguments.against, arguments.max_attempts) if arguments.stage == "harvest" else ()
    trees = arguments.tree or [""] * GENERATED_TREES
    scenarios = [
        SimConfig(tree=tree, seed=seed, wind=arguments.wind or "breeze")
        for seed, tree in enumerate(trees, arguments.seed)
    ]
    module = importlib.import_module(f"yolov8b_star.bench.{arguments.stage}")  # Only `detect` needs torch.
    figures = getattr(module, f"bench_{arguments.stage}")(arguments.weights, scenarios, *extra)
    print(
        json.dumps(figures)
        if arguments.json
        else yaml.safe_dump(figures, sort_keys=False, default_flow_style=None).strip()
    )
