"""`report.html`: one offline page, made from a run's folder alone."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from yolov8b_star.arm import JOINT_COUNT, Arm
from yolov8b_star.errors import HarvestError
from yolov8b_star.files import read_text, write_whole
from yolov8b_star.geometry import transform
from yolov8b_star.harvest.log import ATTEMPTS, CANOPY, FORMAT, JOINTS, ROBOT, SUMMARY
from yolov8b_star.values import Array

REPORT = "report.html"
MAX_BYTES = 1_000_000_000
"""About a day of joints."""
MAX_PATH_POINTS = 40_000
STATION_SPACING = 3.0
"""Stations whose places are unknown, as on a real platform, are drawn in a row."""


def write_report(folder: Path) -> Path:
    """Write the page. The run may have been killed at any moment."""
    if not (folder / JOINTS).is_file():
        raise HarvestError(f"{folder}: has no {JOINTS}; give the folder of a harvest")
    try:
        data = json.dumps(_gather(folder), separators=(",", ":"), allow_nan=False)
    except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise HarvestError(f"{folder}: a file of the run is damaged ({error}); restore it from a copy") from None
    page = (Path(__file__).parent / REPORT).read_text(encoding="utf-8")
    write_whole(folder / REPORT, page.replace("RUN_DATA", data.replace("<", "\\u003c")))
    return folder / REPORT


def _gather(folder: Path) -> dict[str, Any]:
    summary = json.loads(_text(folder / SUMMARY) or "{}")
    if summary.get("format", FORMAT) > FORMAT:
        raise HarvestError(f"{folder}: format {summary['format']} is newer than this release; upgrade yolov8b_star")
    known = summary.pop("world_from_base", [])

    def in_world(station: int, points: Array) -> list[Any]:
        """In whole millimetres."""
        placed = (
            transform(np.array(known[station]), points)
            if station < len(known)
            else points + np.array([0, STATION_SPACING * station, 0])
        )
        return np.round(1000 * placed).astype(int).tolist()

    attempts = [json.loads(line) for line in _whole_lines(folder / ATTEMPTS)]
    for attempt in attempts:
        attempt["at"] = in_world(attempt["station"], np.array(attempt["position_m"]))
    rows = _whole_lines(folder / JOINTS)[1:]
    table = np.array([row.split(",") for row in rows[:: max(3, len(rows) // MAX_PATH_POINTS)]], float).reshape(
        -1, 2 + JOINT_COUNT
    )
    tips = Arm(_text(folder / ROBOT)).base_from_tip(table[:, 2:])[:, :3, 3]
    stations = []
    for station in np.unique(table[:, 1]).astype(int).tolist():
        canopy, here = json.loads(_text(folder / CANOPY.format(station)) or "{}"), table[:, 1] == station
        stations.append(
            {
                "base": in_world(station, np.zeros(3)),
                "wood": in_world(station, np.reshape(canopy.get("wood_mm", []), (-1, 3)) / 1000),
                "left": in_world(station, np.reshape(canopy.get("fruit_mm", []), (-1, 3)) / 1000),
                "path": in_world(station, tips[here]),
                "times": table[here, 0].round(2).tolist(),
            }
        )
    return {"name": folder.resolve().name, "summary": summary, "attempts": attempts, "stations": stations}


def _text(path: Path) -> str:
    return read_text(path, "run", MAX_BYTES) if path.exists() else ""


def _whole_lines(path: Path) -> list[str]:
    return [line for line in _text(path).split("\n")[:-1] if line.strip()]
