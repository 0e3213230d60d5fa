"""Finding the project's own files, and reading and writing users' files safely."""

import itertools
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, ValidationError

from yolov8b_star.errors import HarvestError

PACKAGE = Path(__file__).absolute().parent
MAX_YAML_BYTES = 1_000_000
CONFIG, CALIBRATION, BAG = "config.yaml", "calibration.yaml", "bag"
"""In a run's folder."""

ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
"""Lets one of a field's choices be written in any letter case."""

Model = TypeVar("Model", bound=BaseModel)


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


def read_yaml(path: Path, what: str) -> dict[str, Any]:
    """The mapping in a YAML file, with its keys in lower case."""
    text = read_text(path, what, MAX_YAML_BYTES)
    try:
        return _mapping(yaml.load(text.rstrip().removesuffix("\n---"), _Loader) or {}, path, what)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise HarvestError(f"{place}: {getattr(error, 'problem', 'unreadable characters')}; fix the YAML") from None


def _mapping(content: object, path: Path, what: str) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise HarvestError(f"{path}: a {what} file holds `key: value` lines; found {type(content).__name__}")
    return content


class _Loader(yaml.SafeLoader):
    """Lower-cases keys, and refuses one that is given twice instead of keeping the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                key.value, key.tag = key.value.lower(), key.tag.replace(":bool", ":str")  # Such as `on`.
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def validate(model: type[Model], content: dict[str, Any], source: object) -> Model:
    """`content` as a typed model, or an error that names the first bad key."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        group: Any = model
        for name in (name for name in problem["loc"][:-1] if isinstance(name, str)):
            group = group.model_fields[name].annotation
            group = next(iter(get_args(group)), group)  # The model in a list, or the one that may be absent.
        raise HarvestError(f"{source}: unknown key {key}; use one of {', '.join(group.model_fields)}")
    if problem["type"] == "missing":
        raise HarvestError(f"{source}: {key} is missing; add it")
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    raise HarvestError(f"{source}: {key} is {repr(problem['input'])[:80]}, but {reason}")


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
