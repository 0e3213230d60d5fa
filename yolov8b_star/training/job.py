"""What a training run was asked to do and how far it has come, as kept in its folder."""

from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel, Field

from yolov8b_star.files import write_whole
from yolov8b_star.yaml_files import read_progress

JOB_FILE, CHECKPOINT_FILE = "training.yaml", "detector.safetensors"


class Check(BaseModel):
    """The mean loss since the check before, and mAP50 on some held-out images of each data set."""

    minutes: float
    loss: float
    map50: list[float]


class Job(BaseModel, extra="forbid"):
    """With the checkpoint beside it, this is all that resuming needs."""

    format: Literal[1] = 1
    data: list[Path] = Field(min_length=1)
    shares: list[float]
    any_colour: bool
    rate: float = Field(gt=0)
    minutes: float = Field(gt=0)
    minutes_done: float = 0.0
    crops: int = 0
    checks: list[Check] = []

    @classmethod
    def load(cls, folder: Path) -> "Job":
        return read_progress(cls, folder / JOB_FILE, "train")

    def save(self, folder: Path) -> None:
        write_whole(
            folder / JOB_FILE, yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        )
