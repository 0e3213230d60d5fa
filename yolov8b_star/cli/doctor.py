"""The `doctor` command."""

import json
from argparse import Namespace

from yolov8b_star.config import load_config
from yolov8b_star.errors import HarvestError
from yolov8b_star.profiles import KINDS
from yolov8b_star.ros.doctor import examine


def doctor(arguments: Namespace) -> None:
    """List every check, and fail if any does."""
    config = load_config(arguments.config, {"localizer.calibration": arguments.calibration})
    wiring = {key: getattr(arguments, key) for key in (*KINDS, "drivers", "use_sim_time")}
    findings = examine(arguments.namespace, config.parameters() | wiring)
    lines = (f"FAIL  {name}: {problem}" if problem else f"ok    {name}" for name, problem in findings.items())
    print(json.dumps(findings) if arguments.json else "\n".join(lines))
    if failed := sum(map(bool, findings.values())):
        raise HarvestError(f"{failed} of {len(findings)} checks failed; each says what to change")
