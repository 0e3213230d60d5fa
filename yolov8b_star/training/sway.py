"""Training a sway network, on simulated trees or on recorded tracks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn
from tqdm import tqdm, trange

from yolov8b_star.arm import Arm
from yolov8b_star.config import SimConfig
from yolov8b_star.errors import HarvestError
from yolov8b_star.files import write_whole
from yolov8b_star.network import describe, shipped
from yolov8b_star.sim.clips import Clip, record_clip
from yolov8b_star.sim.filming import Film
from yolov8b_star.sim.orchard import Orchard, plant
from yolov8b_star.sim.station import choose_stations
from yolov8b_star.sway.features import FACTS, WIDTH
from yolov8b_star.sway.predictor import AHEAD, REGION_95
from yolov8b_star.training.export import save_onnx, to_onnx
from yolov8b_star.training.sway_examples import Example, as_filmed, as_recorded, in_new_winds, stacked
from yolov8b_star.training.sway_networks import SwayNetwork
from yolov8b_star.values import Array, Tracks

BATCH, RATE, FINE_TUNING_RATE = 512, 8e-3, 1e-3
TRAINING_SEED, HELD_OUT_SEED = 3000, 4000
TRAINING_SECONDS, HELD_OUT_SECONDS = 7.0, 10.0
STEPS_PER_TREE, STEPS_PER_WIND = 300, 5
"""More steps get more trees to film, and more winds to put on them."""
HELD_OUT_SHARE = 0.3
FINE_TUNING_EPOCHS = 2
MIN_RECORDED_SECONDS = 30.0
CHECKPOINT = "sway.safetensors"


def train_on_simulation(kind: str, steps: int, folder: Path) -> None:
    """Film generated trees, and train from nothing."""
    torch.manual_seed(0)
    trees, random, network = max(1, steps // STEPS_PER_TREE), np.random.default_rng(0), SwayNetwork(kind)
    winds = max(1, steps // STEPS_PER_WIND // trees)
    seeds = tqdm(range(TRAINING_SEED, TRAINING_SEED + trees), "filming", unit="tree")
    fit(network, stacked(each for seed in seeds for each in in_new_winds(*_film(seed), winds, random)), steps)
    seeds = tqdm(range(HELD_OUT_SEED, HELD_OUT_SEED + max(1, round(HELD_OUT_SHARE * trees))), "checking", unit="tree")
    _calibrate(network, stacked(each for seed in seeds for each in as_filmed(_film(seed)[2])))
    _save(network, folder)


def train_on_recordings(recordings: Sequence[Sequence[Tracks]], steps: int, folder: Path) -> tuple[float, float]:
    """Fine-tune the shipped BiLSTM. Returns the RMS error 0.5 s ahead on each recording's end, before and after."""
    torch.manual_seed(0)
    network = SwayNetwork("bilstm")
    network.load_state_dict(safetensors.torch.load_file(shipped(CHECKPOINT)))
    cuts = [round(len(frames) * (1 - HELD_OUT_SHARE)) for frames in recordings]
    training = [each for frames, cut in zip(recordings, cuts, strict=True) for each in as_recorded(frames[:cut])]
    ends = [each for frames, cut in zip(recordings, cuts, strict=True) for each in as_recorded(frames[cut:])]
    if not training or not ends:
        raise HarvestError("no track is followed for long enough; record with fruit or wood in view")
    examples, held_out = stacked(training), stacked(ends)
    before = _rms_error(network, held_out)
    fit(network, examples, max(10, min(steps, FINE_TUNING_EPOCHS * len(examples[0]) // BATCH)), FINE_TUNING_RATE)
    _calibrate(network, held_out)
    _save(network, folder)
    return before, _rms_error(network, held_out)


def fit(network: SwayNetwork, examples: Example, steps: int, rate: float = RATE) -> None:
    """The mean is fitted by least squares and the spread by likelihood, wherever the future is known."""
    inputs, targets = map(torch.from_numpy, examples)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps, pct_start=0.25)
    for _ in trange(steps, desc="training", mininterval=2):
        rows = torch.randint(len(inputs), (BATCH,))
        batch, future = inputs[rows].float(), targets[rows].float()
        output, known = network(batch), future[:, 0].isfinite()
        squares, log_spread = ((output[:, :3] - future.nan_to_num()) ** 2).sum(dim=1), output[:, 3]
        weights = torch.exp(batch[:, -FACTS, None] - log_spread.detach())  # The larger the sway, the more it matters.
        likelihood = log_spread + 0.5 * squares.detach() * torch.exp(-2 * log_spread)
        optimizer.zero_grad()
        ((weights * squares + 0.5 * likelihood) * known).mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()


def _film(seed: int) -> tuple[Orchard, Array, Clip]:
    orchard = plant(SimConfig(seed=seed, wind="gusty" if seed % 2 else "breeze"))
    station, seconds = choose_stations(orchard, 1)[0], TRAINING_SECONDS if seed < HELD_OUT_SEED else HELD_OUT_SECONDS
    return orchard, station, record_clip(Film(orchard, Arm(), station), seconds, AHEAD[-1] + 0.1)


def _errors(network: SwayNetwork, examples: Example) -> tuple[Array, Array]:
    """The errors and the spreads (N, H), in the network's units."""
    with torch.no_grad():
        output = torch.cat([network(rows.float()) for rows in torch.from_numpy(examples[0]).split(4096)]).numpy()
    return np.linalg.norm(output[:, :3] - examples[1], axis=1), np.exp(output[:, 3])


def _rms_error(network: SwayNetwork, examples: Example) -> float:
    metres = _errors(network, examples)[0][:, AHEAD == 0.5] * 0.01 * np.exp(examples[0][:, -FACTS, None], dtype=float)
    return float(np.sqrt(np.nanmean(metres**2)))


def _calibrate(network: SwayNetwork, held_out: Example) -> None:
    """Scale the spreads so that their 95% regions hold 95% of errors that training has not seen."""
    errors, spreads = _errors(network, held_out)
    factors = np.nanquantile(errors / spreads, 0.95, axis=0) / REGION_95
    network.spread[-1].bias.data += torch.from_numpy(np.log(np.nan_to_num(factors, nan=1.0))).float()


def _save(network: SwayNetwork, folder: Path) -> None:
    facts = describe("sway", model=network.kind)
    write_whole(folder / CHECKPOINT, safetensors.torch.save(network.state_dict(), facts))
    save_onnx(to_onnx(network, torch.zeros(1, WIDTH), any_batch=True), facts, folder / "sway.onnx")
