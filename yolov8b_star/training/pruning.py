"""Rounds of pruning and fine-tuning, kept in a folder from which they can go on."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import yaml
from pydantic import BaseModel, Field

from yolov8b_star.errors import say_once
from yolov8b_star.files import write_whole
from yolov8b_star.perception.accuracy import accuracy
from yolov8b_star.perception.boxes import HEIGHT, WIDTH
from yolov8b_star.perception.dataset import DataSet
from yolov8b_star.perception.detector import Detector
from yolov8b_star.training.checkpoint import Checkpoint
from yolov8b_star.training.export import detector_graph, for_inference, save_onnx
from yolov8b_star.training.job import CHECKPOINT_FILE, JOB_FILE, Job
from yolov8b_star.training.plots import plot_pruning
from yolov8b_star.training.release import held_out
from yolov8b_star.training.slimming import count_parameters, slim
from yolov8b_star.training.trainer import Trainer
from yolov8b_star.yaml_files import read_progress

PRUNING_FILE = "pruning.yaml"
ROUND_SHARE, TIMED_RUNS = 0.1, 30


class Round(BaseModel):
    """Measured in floats, through OpenVINO on two threads."""

    parameters: int
    map50: float
    latency_ms: float


class Pruning(BaseModel, extra="forbid"):
    """`job` is each round's fine-tuning. Round 0 is the input."""

    format: Literal[1] = 1
    job: Job
    remove: float = Field(gt=0, lt=1)
    max_loss: float = Field(ge=0, le=1)
    rounds: list[Round] = []

    @classmethod
    def load(cls, folder: Path) -> "Pruning":
        return read_progress(cls, folder / PRUNING_FILE, "prune")

    def begin(self, start: Checkpoint, folder: Path) -> None:
        _place(folder, 0).mkdir()
        start.save(_place(folder, 0) / CHECKPOINT_FILE)
        self._save(folder)

    def run(self, folder: Path, devices: Sequence[torch.device]) -> int:
        """Go on to the target size or the accuracy floor. Returns the last round that kept above the floor."""
        data_sets = [DataSet(path) for path in self.job.data]
        while not self.rounds or (self._is_good(self.rounds[-1]) and self._excess() > 0):
            number = len(self.rounds)
            if (weights := self._train(folder, number, devices)) is None:
                say_once("no more of this model's channels can be removed")
                break
            self.rounds.append(result := _measure(weights, data_sets))
            self._save(folder)
            plot_pruning([tuple(each.model_dump().values()) for each in self.rounds], folder / "pruning.png")
            say_once(f"round {number}: {result.parameters:,} parameters, mAP50 {result.map50}, {result.latency_ms} ms")
        return len(self.rounds) - 1 - (not self._is_good(self.rounds[-1]))

    def _is_good(self, result: Round) -> bool:
        return result.map50 >= self.rounds[0].map50 - self.max_loss

    def _excess(self) -> int:
        return self.rounds[-1].parameters - int((1 - self.remove) * self.rounds[0].parameters)

    def _train(self, folder: Path, number: int, devices: Sequence[torch.device]) -> Checkpoint | None:
        place = _place(folder, number)
        if number == 0:
            return checkpoint_of(folder, 0)
        if (place / JOB_FILE).exists():
            job, weights = Job.load(place), checkpoint_of(folder, number)
        else:
            job, weights = self.job.model_copy(deep=True, update={"crops": 0}), checkpoint_of(folder, number - 1)
            before = count_parameters(weights.network)
            slim(weights.network, min(int(ROUND_SHARE * before), max(int(1.2 * self._excess()), before // 100)))
            if count_parameters(weights.network) == before:
                return None
            place.mkdir(exist_ok=True)
        return Trainer(job, weights, devices, seed=number).run(place) if job.minutes_done < job.minutes else weights

    def _save(self, folder: Path) -> None:
        write_whole(folder / PRUNING_FILE, yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False))


def checkpoint_of(folder: Path, number: int) -> Checkpoint:
    """The weights of one round."""
    return Checkpoint.load(_place(folder, number) / CHECKPOINT_FILE)


def _place(folder: Path, number: int) -> Path:
    return folder / f"round-{number}"


def _measure(weights: Checkpoint, data_sets: Sequence[DataSet]) -> Round:
    with tempfile.TemporaryDirectory() as scratch:
        save_onnx(detector_graph(weights.network), weights.metadata, path := Path(scratch, "float"))
        scores = [accuracy(*held_out(path, data)[1:])["map50"] for data in data_sets]
        detector, image, times = Detector(path), np.zeros((HEIGHT, WIDTH, 3), np.uint8), [time.perf_counter()]
    for _ in range(TIMED_RUNS):
        detector(image)
        times.append(time.perf_counter())
    latency = round(1000 * float(np.median(np.diff(times))), 1)
    parameters = count_parameters(for_inference(weights.network))
    return Round(parameters=parameters, map50=round(float(np.mean(scores)), 4), latency_ms=latency)
