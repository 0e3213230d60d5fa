"""A training run's progress bar, its checks on held-out images and its saves."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from yolov8b_star.perception.accuracy import SCORE_FLOOR, accuracy
from yolov8b_star.perception.boxes import as_detections
from yolov8b_star.perception.dataset import Sample
from yolov8b_star.perception.evaluation import compare, label_names
from yolov8b_star.perception.zoom import search
from yolov8b_star.training.checkpoint import Checkpoint
from yolov8b_star.training.job import CHECKPOINT_FILE, Check, Job
from yolov8b_star.training.models import find_model
from yolov8b_star.training.plots import plot_curves
from yolov8b_star.values import Array, Detections

SAVE_PERIOD = 30.0
CHECKS, MAX_CHECK_SHARE = 10, 0.03


class Monitor:
    """Keeps a job's folder up to date. `held_out` has class names and samples for each data set."""

    def __init__(self, job: Job, folder: Path, held_out: Sequence[tuple[list[str], list[Sample]]]) -> None:
        self._job, self._folder, self._held_out = job, folder, held_out
        self._losses: list[float] = []
        self._check_at = job.minutes_done + job.minutes / CHECKS
        shape = "training {l_bar}{bar}| {remaining} left{postfix}"
        self._bar = tqdm(total=job.minutes, initial=min(job.minutes, job.minutes_done), bar_format=shape, mininterval=5)

    def record(self, weights: Checkpoint, loss: float, crops: int) -> None:
        """Note a step, and check and save when that is due."""
        job, self._weights = self._job, weights
        self._losses.append(loss)
        job.crops += crops
        if job.minutes_done >= min(self._check_at, job.minutes):
            self._check()
        shown = f"{job.crops} crops, loss {loss:.2f}"
        if job.checks:
            shown += ", mAP50 " + " ".join(f"{each:.2f}" for each in job.checks[-1].map50)
        self._bar.set_postfix_str(shown, refresh=False)
        self._bar.update(min(job.minutes_done, job.minutes) - self._bar.n)
        if time.monotonic() - self._saved_at > SAVE_PERIOD:
            self.save(weights)

    def save(self, weights: Checkpoint) -> None:
        weights.save(self._folder / CHECKPOINT_FILE)
        self._job.save(self._folder)
        self._saved_at = time.monotonic()

    def close(self) -> None:
        self._bar.close()
        self.save(self._weights)

    def _check(self) -> None:
        job, began, detect = self._job, time.monotonic(), partial(detect_in_torch, self._weights)
        scores = [
            accuracy(*compare(detect, samples, label_names(names, self._weights.labels))[1:])["map50"]
            for names, samples in self._held_out
        ]
        job.checks.append(Check(minutes=job.minutes_done, loss=float(np.nanmean(self._losses)), map50=scores))
        self._losses.clear()
        plot_curves(job, self._folder / "curves.png")
        self._check_at = job.minutes_done + max(job.minutes / CHECKS, (time.monotonic() - began) / 60 / MAX_CHECK_SHARE)


@torch.no_grad()
def detect_in_torch(weights: Checkpoint, rgb: Array) -> Detections:
    """What `Detector` gives for the exported weights, down to the lowest scores."""
    network, device = weights.network.eval(), next(weights.network.parameters()).device

    def run(canvas: Array) -> Array:
        return network(torch.from_numpy(canvas[None]).to(device).permute(0, 3, 1, 2) / 255)[0][0].cpu().numpy()

    return as_detections(search(run, rgb, SCORE_FLOOR, zoom=True, nms=find_model(weights.model).nms), weights.labels)
