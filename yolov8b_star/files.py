"""Finding the project's own files, and reading and writing users' files safely."""

import itertools
import os
import time
from collections.abc import Sequence
from pathlib import Path

from yolov8b_star.errors import HarvestError

PACKAGE = Path(__file__).absolute().parent
CONFIG, CALIBRATION, BAG = "config.yaml", "calibration.yaml", "bag"
"""In a run's folder."""


def share(relative: str) -> Path:
    """A file under `launch/`, `config/`, `urdf/` or `worlds/`, in a checkout or a pip or colcon install."""
    for root in [PACKAGE.parent, *(parent / "share" / "yolov8b_star" for parent in PACKAGE.parents)]:
        if (root / "package.xml").is_file():
            return root / relative
    raise HarvestError(f"{relative} is missing from this install; install yolov8b_star again")


def require_file(path: Path, what: str, max_bytes: int) -> None:
    """Refuse a path that is no file, or is too large to be `what`."""
    if not path.is_file():
        raise HarvestError(f"{path}: no such {what} file; check the path")
    if path.stat().st_size > max_bytes:
        raise HarvestError(f"{path}: over the {max_bytes // 1_000_000} MB limit for a {what} file; check the path")


def find_files(path: Path, suffixes: Sequence[str], what: str) -> list[Path]:
    """The file itself, or those with these suffixes in a folder and its subfolders, hidden ones excepted."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise HarvestError(f"{path}: no such file or folder; check the path")
    alike = (file for file in path.rglob("*") if file.suffix.lower() in suffixes)
    found = sorted(file for file in alike if not any(part[0] == "." for part in file.relative_to(path).parts))
    if not found:
        raise HarvestError(f"{path}: holds no {what}; looked for {', '.join(suffixes)}")
    return found


def read_text(path: Path, what: str, max_bytes: int) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    require_file(path, what, max_bytes)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise HarvestError(f"{path}: not UTF-8 text; save the {what} file as UTF-8") from None


def write_whole(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, so that a reader never finds half of it."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(content.encode() if isinstance(content, str) else content)
    partial.replace(path)


def new_folder(chosen: Path | None, kind: str) -> Path:
    """An empty folder for results: the one chosen, or a new one under `runs/`. Never an earlier run's."""
    if chosen is None:
        stem = f"runs/{kind}-{time.strftime('%Y%m%d-%H%M%S')}"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        chosen = next(Path(name) for name in names if not Path(name).exists())
    if chosen.exists() and (not chosen.is_dir() or any(chosen.iterdir())):
        raise HarvestError(f"{chosen} exists and is not an empty folder; choose a new one, so that nothing is lost")
    chosen.mkdir(parents=True, exist_ok=True)
    return chosen.absolute()
