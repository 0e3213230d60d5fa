"""What an arm's, a camera's and a gripper's drivers are called, and how they answer. The defaults are the bridge's."""

import re
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, model_validator

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import share, write_whole
from yolov8b_star.values import BASE_FRAME
from yolov8b_star.yaml_files import read_yaml, validate

KINDS = ("robot", "camera", "gripper")
STANDARD = "standard"
_NAME = r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$"
_NAME_OR_NONE = f"^$|{_NAME}"


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Check(_Part):
    """Whether one field of a message has one of some values."""

    field: str = "data"
    values: list[bool | float | str] = Field(default=[True], min_length=1)

    def passes(self, message: Any) -> bool:
        try:
            value = reduce(lambda at, key: at[int(key)] if key.isdigit() else getattr(at, key), self._path, message)
        except (AttributeError, IndexError, TypeError):
            raise HarvestError(f"a {type(message).__name__} has no {self.field}; mend that field's profile") from None
        return value in self.values

    @property
    def _path(self) -> list[str]:
        return self.field.split(".")


class Signal(Check):
    """A yes or a no, from a topic or from a service that is asked again and again."""

    topic: str = Field(default="", pattern=_NAME_OR_NONE)
    service: str = Field(default="", pattern=_NAME_OR_NONE)
    otherwise: str = "the arm is not ready; see its driver's log"

    @model_validator(mode="after")
    def _has_one_source(self) -> "Signal":
        if bool(self.topic) == bool(self.service):
            raise ValueError("it needs a topic or a service, not both")
        return self


class Valve(_Part):
    service: str = Field(pattern=_NAME)
    grip: dict[str, bool | float | str]
    release: dict[str, bool | float | str]
    answer: Check = Check(field="success")
    holding: Signal


class Fingers(_Part):
    action: str = Field(pattern=_NAME)
    joint: str
    open: float
    closed: float
    max_effort: float = Field(default=0.0, ge=0)

    @model_validator(mode="after")
    def _can_move(self) -> "Fingers":
        if self.open == self.closed:
            raise ValueError("open and closed must differ")
        return self


class _Profile(_Part):
    format: Literal[1] = 1
    advice: str = "start its driver, or mend its name in the profile"


class RobotProfile(_Profile):
    base_frame: str = BASE_FRAME
    flange_frame: str = "tool0"
    description: str = Field(default="robot_description", pattern=_NAME)
    joint_states: str = Field(default="joint_states", pattern=_NAME)
    controllers: list[Annotated[str, Field(pattern=_NAME)]] = Field(
        default=["joint_trajectory_controller"], min_length=1
    )
    controller_list: str = Field(default="", pattern=_NAME_OR_NONE)
    speed_percent: str = Field(default="", pattern=_NAME_OR_NONE)
    wrench: str = Field(default="", pattern=_NAME_OR_NONE)
    ready: list[Signal] = []
    gripper: str = STANDARD


class CameraProfile(_Profile):
    colour: str = Field(default="camera/color/image_raw", pattern=_NAME)
    depth: str = Field(default="camera/aligned_depth_to_color/image_raw", pattern=_NAME)
    info: str = Field(default="camera/color/camera_info", pattern=_NAME)


class GripperProfile(_Profile):
    """It has `fingers`, or else a `valve`."""

    valve: Valve = Valve(
        service="gripper/suction", grip={"data": True}, release={"data": False}, holding=Signal(topic="gripper/holding")
    )
    fingers: Fingers | None = None


Profile = TypeVar("Profile", bound=_Profile)


@dataclass(frozen=True)
class Profiles:
    robot: RobotProfile
    camera: CameraProfile
    gripper: GripperProfile

    @classmethod
    def load(cls, robot: str = "", camera: str = "", gripper: str = "") -> "Profiles":
        """Each is a shipped profile's name, or a file. The gripper is by default the one that the robot's names."""
        arm = _load(RobotProfile, "robot", robot)
        named = str(Path(robot).parent / arm.gripper) if _is_file(arm.gripper) else arm.gripper
        return cls(arm, _load(CameraProfile, "camera", camera), _load(GripperProfile, "gripper", gripper or named))

    def save(self, folder: Path) -> dict[str, str]:
        """Write all three, and return their paths by kind."""
        for kind in KINDS:
            content = {"format": 1} | getattr(self, kind).model_dump(exclude_defaults=True)
            write_whole(folder / f"{kind}.yaml", yaml.safe_dump(content, sort_keys=False, allow_unicode=True))
        return {kind: str(folder / f"{kind}.yaml") for kind in KINDS}


def shipped(kind: str) -> list[str]:
    """The names of the profiles of a robot, a camera or a gripper."""
    return [*sorted(path.stem for path in share(f"config/{kind}s").glob("*.yaml")), STANDARD]


def require_namespaces(*names: str) -> None:
    """Refuse what ROS would not take as a namespace."""
    for name in names:
        if not re.match(_NAME_OR_NONE, name.rstrip("/")):
            raise HarvestError(f"{name} is no ROS namespace; use letters, digits and underscores, with / between")


def _is_file(name: str) -> bool:
    return "/" in name or bool(Path(name).suffix)


def _load(model: type[Profile], kind: str, name: str) -> Profile:
    if name.lower() in ("", STANDARD):
        return model()
    if not _is_file(name) and name.lower() not in shipped(kind):
        raise HarvestError(f"no {kind} profile is called {name}; use {', '.join(shipped(kind))} or a file of your own")
    path = Path(name).expanduser() if _is_file(name) else share(f"config/{kind}s/{name.lower()}.yaml")
    if not (content := read_yaml(path, f"{kind} profile")):
        raise HarvestError(f"{path}: is empty; start from a copy of one in {share(f'config/{kind}s')}")
    return validate(model, content, path)
