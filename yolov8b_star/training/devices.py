"""Where training runs, and the processes that share it among several devices."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from yolov8b_star.errors import HarvestError, say_once
from yolov8b_star.signals import on_interrupt


def choose_devices(wanted: str | None) -> list[torch.device]:
    """Every visible GPU, or else the CPU."""
    count = torch.cuda.device_count() if wanted != "cpu" and torch.cuda.is_available() else 0
    if wanted == "cuda" and not count:
        raise HarvestError("torch sees no GPU; install its CUDA build, or train with --device cpu")
    if not wanted and not count and Path("/dev/nvidiactl").exists():
        say_once("this torch cannot use the GPU; for one that can, `pip install '.[train]'` rather than ./run")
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
        over = threading.Event()
        threading.Thread(target=_watch, args=(others, over), daemon=True).start()
        try:
            _join(meeting, devices, 0)
            yield
            distributed.destroy_process_group()
        finally:
            over.set()
            for process in others:
                process.kill()
                process.join()


def _watch(others: Sequence[Any], over: threading.Event) -> None:
    """End this process if another dies, since it would wait for that one for ever."""
    while not over.wait(1):
        if any(process.exitcode for process in others):
            say_once("error: another device's process died, perhaps for lack of memory; go on with --resume")
            for process in others:
                process.kill()
            os._exit(1)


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
