"""YAML as people type it, read into typed models with errors that name the cause."""

import re
import reprlib
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, BeforeValidator, ValidationError

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import read_text

MAX_YAML_BYTES = 1_000_000
ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
"""Lets one of a field's choices be written in any letter case."""

DECIMAL_POINTS = "write decimal points, with commas only between numbers"
_SHORT = reprlib.Repr()
_SHORT.maxlevel, _SHORT.maxstring = 2, 80

Model = TypeVar("Model", bound=BaseModel)


def read_yaml(path: Path, what: str) -> dict[str, Any]:
    """The mapping in a YAML file, with its keys in lower case."""
    text = read_text(path, what, MAX_YAML_BYTES)
    try:
        return _mapping(yaml.load(text.rstrip().removesuffix("\n---"), _Loader) or {}, path, what)
    except RecursionError:
        raise HarvestError(f"{path}: nested too deeply for a {what} file; check the path") from None
    except (yaml.YAMLError, ValueError) as error:  # The second is for a date that does not exist.
        first = next(n for n, line in enumerate(text.splitlines(), 1) if line.strip()[:1] not in ("", "#"))
        if not re.match(r"\s*(---|[%{]|[^:]+:)", text.splitlines()[first - 1]):
            raise HarvestError(f"{path}, line {first}: not `key: value`; put # before a title") from None
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise HarvestError(f"{place}: {getattr(error, 'problem', 'unreadable text')}; fix the YAML") from None


def read_progress(model: type[Model], path: Path, command: str) -> Model:
    """The file in which a command keeps how far it has come, for `--resume`."""
    if not path.is_file():
        raise HarvestError(f"{path.parent}: has no {path.name}; give the folder that `{command}` wrote")
    return validate(model, read_yaml(path, path.stem), path)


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
    given = _SHORT.repr(problem["input"])
    hint = f"; {DECIMAL_POINTS}" if re.search(r"\d[,;]\s?-?\d", given) else ""
    raise HarvestError(f"{source}: {key} is {given}, but {reason}{hint}")
