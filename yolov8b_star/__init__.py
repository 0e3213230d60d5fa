"""A fruit-harvesting robot stack: Swin-YOLOv8, a BiLSTM sway forecast and OMPL's BIT*."""

import importlib
import sys
from typing import Any

__version__ = "0.1.0"

# OpenVINO and NNCF report their use over the network unless this module fails to import.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

# Imported on first use, so that each command and node loads only the libraries that it needs.
_HOMES = {
    "Detector": "perception.detector",
    "Localizer": "perception.localizer",
    "SwayPredictor": "sway.predictor",
    "Planner": "planning.planner",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
