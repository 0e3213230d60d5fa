"""Where training runs, and the processes that share it among several devices."""

import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import distributed

from yolov8b_star.errors import HarvestError
from yolov8b_star.signals import on_interrupt


def choose_devices(wanted: str | None) -> list[torch.device]:
    """Every visible GPU, or else the CPU."""
    count = 0 if wanted == "cpu" else torch.cuda.device_count()
    if wanted == "cuda" and not count:
        raise HarvestError("torch sees no GPU; install its CUDA build, or train with --device cpu")
    return [torch.device("cuda", number) for number in range(count)] or [torch.device("cpu")]


def fast_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def process_group(devices: Sequence[torch.device], follow: Callable[[int], None]) -> Iterator[None]:
    """Make this process rank 0 of a group, in which each further device has a process that calls `follow(rank)`."""
    if len(devices) == 1:
        yield
        return
    for backend in ("GLOO", "NCCL"):
        os.environ.setdefault(f"{backend}_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        meeting, spawn = (Path(folder) / "meeting").as_uri(), multiprocessing.get_context("spawn")
        others = [spawn.Process(target=_follow, args=(meeting, devices, n, follow)) for n in range(1, len(devices))]
        for process in others:
            process.start()
        try:
            _join(meeting, devices, 0)
            yield
            distributed.destroy_process_group()
        finally:
            for process in others:
                process.kill()
                process.join()


def _join(meeting: str, devices: Sequence[torch.device], rank: int) -> None:
    on_gpus = devices[rank].type == "cuda"
    if on_gpus:
        torch.cuda.set_device(devices[rank])
    distributed.init_process_group("nccl" if on_gpus else "gloo", meeting, world_size=len(devices), rank=rank)


def _follow(meeting: str, devices: Sequence[torch.device], rank: int, follow: Callable[[int], None]) -> None:
    on_interrupt(signal.SIG_IGN)  # Rank 0 says when to stop.
    _join(meeting, devices, rank)
    follow(rank)
    distributed.destroy_process_group()
