"""Training a detector within a time budget, on one device or several."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from ultralytics.utils.torch_utils import ModelEMA

from yolov8b_star.errors import HarvestError, say_once
from yolov8b_star.perception.dataset import DataSet
from yolov8b_star.signals import on_interrupt, restoring_handlers
from yolov8b_star.training.batches import Batch, Batches
from yolov8b_star.training.checkpoint import Checkpoint
from yolov8b_star.training.crops import Crops
from yolov8b_star.training.devices import fast_precision, process_group
from yolov8b_star.training.job import CHECKPOINT_FILE, Job
from yolov8b_star.training.models import find_model
from yolov8b_star.training.monitor import Monitor
from yolov8b_star.training.optimizer import Optimizer

GPU_BYTES_PER_BATCH, MAX_GPU_BATCHES = 4 * 2**30, 8
"""A GPU's step takes as many of a CPU's batches as fit. Small steps would leave it waiting for Python."""
MAX_WORKERS = 16
MEMORY_SHARE, CHECK_IMAGES = 1 / 3, 30
WARM_UP_STEPS, DECAY_SHARE = 40, 0.7


class Trainer:
    """One device's part in a job."""

    def __init__(
        self, job: Job, start: Checkpoint, devices: Sequence[torch.device], rank: int = 0, seed: int = 0
    ) -> None:
        self._job, self._start, self._devices, self._device = job, start, devices, devices[rank]
        self.data_sets = [DataSet(path) for path in job.data]
        self._held_out = [(data.names, data.spread(data.checking_split, CHECK_IMAGES)) for data in self.data_sets]
        memory = MEMORY_SHARE * os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / len(job.data) / len(devices)
        self._sources = [Crops(data.read("train"), job.any_colour, memory) for data in self.data_sets]
        self._seed, self._interrupted = job.crops + rank + 1000 * seed, False

    def run(self, folder: Path) -> Checkpoint:
        """Train until the job's time is used, and return the averaged weights. An interrupt saves them first."""
        monitor = Monitor(self._job, folder, self._held_out)
        monitor.save(self._start)
        say_once(f"training {self._start.model} on {', '.join(map(str, self._devices))}")
        with restoring_handlers(), process_group(self._devices, partial(_follow, folder, self._devices)):
            on_interrupt(lambda *_: setattr(self, "_interrupted", True))
            try:
                for average, loss, crops in self.steps():
                    monitor.record(average, loss, crops)
            except torch.OutOfMemoryError:
                raise HarvestError("the GPU ran out of memory; free it, or choose a smaller --model") from None
            monitor.close()
        if self._interrupted:
            raise KeyboardInterrupt
        return Checkpoint.load(folder / CHECKPOINT_FILE)

    def steps(self) -> Iterator[tuple[Checkpoint, float, int]]:
        """After each step: the averaged weights, the loss, and how many crops it took on all devices."""
        job, device, precision = self._job, self._device, fast_precision(self._device)
        network = self._start.network.train().to(device, memory_format=torch.channels_last)
        forward = DistributedDataParallel(network) if len(self._devices) > 1 else network
        criterion, optimizer = find_model(self._start.model).loss(network), Optimizer(network, precision)
        average = ModelEMA(network, decay=0.998, tau=2000)
        averaged, began = replace(self._start, network=average.ema), time.monotonic() - 60 * job.minutes_done
        for step, batch in enumerate(self._batches(), 1):
            left = min(1, (1 - job.minutes_done / job.minutes) / DECAY_SHARE)
            with torch.autocast(device.type, torch.bfloat16, enabled=precision == torch.bfloat16):
                outputs = forward(torch.from_numpy(batch.images).to(device).permute(0, 3, 1, 2) / 255)
            loss = criterion.per_image(outputs, batch)
            loss.backward()
            optimizer.step(job.rate * min(1, step / WARM_UP_STEPS) * left)
            average.update(network)
            job.minutes_done, stop = self._agree((time.monotonic() - began) / 60, self._interrupted)
            yield averaged, loss.item(), len(batch.images) * len(self._devices)
            if stop or job.minutes_done >= job.minutes:
                return

    def _batches(self) -> Iterator[Batch]:
        on_gpu, size = self._device.type == "cuda", find_model(self._start.model).cpu_batch
        if on_gpu:
            memory = torch.cuda.get_device_properties(self._device).total_memory
            size *= min(MAX_GPU_BATCHES, max(1, memory // GPU_BYTES_PER_BATCH))
        torch.manual_seed(self._seed)
        batches = Batches(self._sources, self._job.shares, size, one_class=len(self._start.labels) == 1)
        spare_cores = min(MAX_WORKERS, len(os.sched_getaffinity(0)) // len(self._devices) - 1)
        return batches.from_workers(spare_cores) if on_gpu and spare_cores > 0 else iter(batches)

    def _agree(self, *values: float) -> list[float]:
        """Rank 0's values, so that all devices take the same steps."""
        shared = torch.tensor(values, dtype=torch.float64, device=self._device)
        if len(self._devices) > 1:
            distributed.broadcast(shared, 0)
        return shared.tolist()


def _follow(folder: Path, devices: Sequence[torch.device], rank: int) -> None:
    for _ in Trainer(Job.load(folder), Checkpoint.load(folder / CHECKPOINT_FILE), devices, rank).steps():
        pass
