"""The one typed config. It is read from YAML, and travels to the nodes as ROS parameters."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import write_whole
from yolov8b_star.values import MIN_SCORE, Mount
from yolov8b_star.yaml_files import ANY_CASE, read_yaml, validate

OPTIONS = {
    "tree": "sim.tree",
    "wind": "sim.wind",
    "seed": "sim.seed",
    "video": "sim.video",
    "mount": "sim.mount",
    "max_attempts": "harvest.max_attempts",
    "forecast": "sway.forecast",
    "weights": "detector.weights",
    "calibration": "localizer.calibration",
}
"""The settings that have an option of their own, on the command line and in the launch file."""
FILE_KEYS = ("detector.weights", "localizer.calibration", "sway.weights", "sim.tree")
HEADING = """# Settings for `--config FILE` or `config:=FILE`, as `yolov8b-star config` prints them.
# A file needs only those that it changes. Relative paths count from its folder."""
MAX_KEEP_OUT = 200
_FROM_TEXT = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value or [])
"""ROS parameters can be neither nested nor empty lists, so lists travel as JSON."""
_Metres = Annotated[float, Field(ge=-20, le=20)]


class _Group(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_group_keeps_defaults(cls, content: object) -> object:
        return {} if content is None else content


class DetectorConfig(_Group):
    weights: str = Field(default="", description="A detector's .onnx file; empty for the shipped one")
    min_score: float = Field(default=MIN_SCORE, gt=0, lt=1, description="Weaker boxes are left out")
    device: Annotated[Literal["cpu", "cuda"], ANY_CASE] = Field(default="cpu", description="cpu or cuda")


class CropConfig(_Group):
    ripe_hue_from: float = Field(default=330.0, ge=0, le=360, description="Ripe skin's hues start here, degrees")
    ripe_hue_to: float = Field(
        default=56.0, ge=0, le=360, description="And rise to here: 0 is red, 60 yellow, 120 green"
    )
    ripe_saturation: float = Field(default=0.49, ge=0, lt=1, description="Paler skin is not ripe")
    ripe_classes: str = Field(
        default="", description="The detector's classes that are ripe, with commas between; empty to go by colour"
    )

    @field_validator("ripe_classes", mode="before")
    @classmethod
    def _may_be_a_list(cls, classes: object) -> object:
        return ", ".join(map(str, classes)) if isinstance(classes, list) else classes

    @property
    def ripe_labels(self) -> set[str]:
        return {name.strip().lower() for name in self.ripe_classes.split(",")} - {""}

    def require_classes(self, labels: Sequence[str]) -> None:
        """Refuse ripe classes that a detector with these labels would never report."""
        if unknown := self.ripe_labels - {label.lower() for label in labels}:
            raise HarvestError(f"crop.ripe_classes has {min(unknown)}; use the detector's classes: {', '.join(labels)}")


class LocalizerConfig(_Group):
    calibration: str = Field(default="", description="A hand-eye calibration file; empty for the simulator's")
    radius: float = Field(
        default=1.5, ge=0.5, le=2.5, description="Fruit and wood are mapped this far from the base, m"
    )
    max_turn_deg: float = Field(
        default=0.8, ge=0.3, le=10, description="Stop if the arm, seen in depth, shows the camera turned by more"
    )


class SwayConfig(_Group):
    forecast: Annotated[Literal["bilstm", "lstm", "tcn", "envelope", "none"], ANY_CASE] = Field(
        default="bilstm", description="bilstm, lstm, tcn; envelope: one fixed margin; none: everything where last seen"
    )
    envelope: float = Field(default=0.01, ge=0, le=0.1, description="With `envelope`, what is added to the margin, m")
    weights: str = Field(default="", description="A sway predictor's .onnx file; empty for the shipped one")


class PlannerConfig(_Group):
    margin: float = Field(default=0.01, ge=0, le=0.1, description="Least distance from anything hard that was seen, m")
    spread_margin: float = Field(default=0.25, ge=0, le=3, description="And this many times its forecast spread")
    risk_weight: float = Field(default=4.0, ge=0, le=100, description="An edge costs length x (1 + this x risk)")
    algorithm: Annotated[Literal["bitstar", "rrtstar", "rrtconnect"], ANY_CASE] = Field(
        default="bitstar", description="bitstar; or for comparison rrtstar or rrtconnect"
    )
    deadline: float = Field(default=0.2, ge=0.02, le=60, description="A plan or a failure comes back within this, s")
    speed: float = Field(default=1.0, ge=0.05, le=1, description="Share of the arm's full speed")
    acceleration: float = Field(default=8.0, ge=1, le=40, description="The joints' limit, rad/s^2")
    tool_speed: float = Field(default=1.0, ge=0.1, le=3, description="The tool tip's limit, m/s")
    floor: float = Field(default=-0.45, le=-0.05, description="The arm stays above this height in the base frame, m")
    keep_out: Annotated[list[Annotated[list[_Metres], Field(min_length=6, max_length=6)]], _FROM_TEXT] = Field(
        default=[],
        max_length=MAX_KEEP_OUT,
        description="Boxes round posts and wires, each two opposite corners [x, y, z, x, y, z] in the base frame, m",
    )


class HardwareConfig(_Group):
    speed: float = Field(default=0.25, ge=0.05, le=1, description="A real arm's share of full speed, at most")
    dry_run: bool = Field(default=False, description="Plan and show each move, but command nothing")
    max_force: float = Field(default=50.0, ge=5, le=500, description="Halt if the wrench changes by more than this, N")
    tool_length: float = Field(
        default=0.0, ge=0, le=1, description="From the flange to the cup's lip, m; 0 if the URDF has a link tool_tip"
    )
    tool_radius: float = Field(default=0.022, ge=0.005, le=0.2, description="Of a cylinder that holds that tool, m")
    bin_rim: Annotated[list[_Metres], _FROM_TEXT] = Field(
        default=[], description="The middle of the bin's opening, [x, y, z] in the base frame; [] if the URDF has it"
    )
    deck: float = Field(
        default=0.0, ge=-5, le=0, description="With bin_rim, the height of the surface that the arm stands on, m"
    )

    @field_validator("bin_rim")
    @classmethod
    def _is_a_point(cls, point: list[float]) -> list[float]:
        if len(point) not in (0, 3):
            raise ValueError("a point has three numbers")
        return point


class HarvestConfig(_Group):
    max_attempts: int = Field(default=0, ge=0, le=1_000_000, description="Stop after this many; 0 for no limit")
    stations: int = Field(default=1, ge=1, le=1000, description="Stops of the platform; `moved` starts each next one")
    bin_capacity: int = Field(default=100, ge=1, le=100_000, description="After this many fruit, wait for `start`")
    tries_per_fruit: int = Field(default=2, ge=1, le=10, description="A fruit missed this often is left")
    max_risk: float = Field(
        default=1.2,
        gt=0,
        le=100,
        description="Fruit is left if each way in is riskier; higher picks more, and strikes more",
    )
    max_spread: float = Field(
        default=0.021,
        gt=0,
        le=1,
        description="Fruit waits while its 0.4 s forecast is looser, m; higher picks more in gusts, and bruises more",
    )
    min_ripeness: float = Field(default=0.6, ge=0, le=1, description="The share of a fruit's skin that must look ripe")


class SimConfig(_Group):
    tree: str = Field(
        default="", description="A NAME_branches.csv beside its NAME_fruit.csv; empty for a generated peach"
    )
    wind: Annotated[Literal["calm", "breeze", "gusty"], ANY_CASE] = Field(
        default="breeze", description="0, 10 or 25 mm RMS at the twig tips"
    )
    seed: int = Field(default=0, ge=0, lt=2**31, description="Draws the tree, leaves, ripeness, wind and sensor errors")
    mount: Annotated[Mount, ANY_CASE] = Field(
        default="eye-to-hand", description="The camera is on the platform, or with eye-in-hand on the wrist"
    )
    video: bool = Field(default=False, description="Record the camera's view as harvest.mp4")


class Config(_Group):
    """Every setting of a harvest."""

    format: Literal[1] = Field(default=1, description="The version of this file's layout")
    detector: DetectorConfig = DetectorConfig()
    crop: CropConfig = CropConfig()
    localizer: LocalizerConfig = LocalizerConfig()
    sway: SwayConfig = SwayConfig()
    planner: PlannerConfig = PlannerConfig()
    harvest: HarvestConfig = HarvestConfig()
    hardware: HardwareConfig = HardwareConfig()
    sim: SimConfig = SimConfig()

    def parameters(self) -> dict[str, Any]:
        """The settings under dotted names, as ROS parameters."""
        groups = self.model_dump(exclude={"format"})
        flat = {f"{group}.{key}": value for group, values in groups.items() for key, value in values.items()}
        return {name: json.dumps(value) if isinstance(value, list) else value for name, value in flat.items()}

    def on_hardware(self) -> "Config":
        """A copy whose planner keeps to a real arm's speed, and above a deck that its URDF does not describe."""
        floor = max(self.planner.floor, self.hardware.deck) if self.hardware.bin_rim else self.planner.floor
        limits = {"speed": min(self.planner.speed, self.hardware.speed), "floor": floor}
        return self.model_copy(update={"planner": self.planner.model_copy(update=limits)})

    def changed(self, parameters: dict[str, Any], source: str = "settings") -> "Config":
        """A copy with some dotted names set. Values of None change nothing."""
        groups = self.model_dump()
        for name, value in parameters.items():
            if value is not None:
                group, _, key = name.partition(".")
                groups.setdefault(group, {})[key] = value
        return validate(Config, groups, source)

    def described(self) -> str:
        """The text of a file that `load_config` reads, with each setting's meaning above it."""
        lines = [HEADING, f"format: {self.format}"]
        for name, group in self:
            if isinstance(group, _Group):
                lines += ["", f"{name}:"]
                for key, field in type(group).model_fields.items():
                    value = yaml.safe_dump(
                        [getattr(group, key)], default_flow_style=True, allow_unicode=True, width=1e9
                    )
                    lines += [f"  # {field.description}", f"  {key}: {value.strip()[1:-1]}"]
        return "\n".join(lines) + "\n"

    def save(self, path: Path) -> None:
        write_whole(path, self.described())

    def anchored(self, folder: Path) -> "Config":
        """A copy whose relative paths are made absolute from `folder`."""
        values = self.parameters()
        return self.changed({key: str(folder / Path(values[key]).expanduser()) for key in FILE_KEYS if values[key]})


def load_config(path: Path | None = None, overrides: dict[str, Any] | None = None) -> Config:
    """Defaults, then a file whose paths count from its own folder, then overrides by dotted name."""
    config = validate(Config, read_yaml(path, "config"), path).anchored(path.absolute().parent) if path else Config()
    return config.changed(overrides or {}, "arguments").anchored(Path.cwd())
