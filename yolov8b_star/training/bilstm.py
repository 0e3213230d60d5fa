"""The sway predictor's network, and its training on simulated branches seen through a noisy camera."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from yolov8b_star.config import SimConfig
from yolov8b_star.network import describe
from yolov8b_star.sim.orchard import plant, stream
from yolov8b_star.sim.station import START_JOINTS
from yolov8b_star.sim.wind import TICK, Wind
from yolov8b_star.sim.world import LinearPhysics
from yolov8b_star.sway.predictor import AHEAD, STEP, STEPS, features
from yolov8b_star.training.export import save_onnx, to_onnx
from yolov8b_star.values import Array

SEEDS = range(3000, 3080)
TICKS, SIGNALS_PER_TREE = 6000, 24
HIDDEN, BATCH = 32, 256


class SwayNetwork(nn.Module):
    """Maps one coordinate's history to its mean and log standard deviation at each time in AHEAD."""

    def __init__(self) -> None:
        super().__init__()
        self.memory = nn.LSTM(3, HIDDEN, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(
            nn.Linear(2 * HIDDEN + 2 * STEPS, 128),
            nn.SiLU(),
            nn.Linear(128, 128),
            nn.SiLU(),
            nn.Linear(128, 2 * len(AHEAD)),
        )

    def forward(self, history: Tensor) -> Tensor:
        final = self.memory(history)[1][0]
        return self.head(torch.cat([final[0], final[1], history[..., 0], history[..., 1]], dim=1))


def _sway_signals(seed: int) -> Array:
    """The motion (N, TICKS) of some fruit of a generated tree in a breeze, each along a random direction."""
    orchard, random = plant(SimConfig(seed=seed)), stream(seed, "wind")
    wind, physics = Wind(orchard.springs, random), LinearPhysics(orchard.springs)
    physics.reset(START_JOINTS, wind.start)
    angles = np.array([physics.advance(START_JOINTS, wind.blow())[1] for _ in range(TICKS)])
    fruit = random.integers(len(orchard.ripe), size=SIGNALS_PER_TREE)
    levers = orchard.boughs.jacobian(orchard.tree.fruit_centres[fruit], orchard.fruit_boughs[fruit])
    return np.einsum("nak,nk->na", levers, random.normal(0, 3**-0.5, (len(fruit), 3))) @ angles.T


def _batch(signals: Array, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Histories in winds from calm to beyond gusty, with noise, drift, gaps and late starts."""
    ticks = np.round(np.append(np.arange(1 - STEPS, 1) * STEP, AHEAD) / TICK).astype(int)
    now = random.integers(-ticks[0], TICKS - ticks[-1], (BATCH, 1))
    strength = np.exp(random.uniform(np.log(0.5), np.log(4), (BATCH, 1))) * (random.random((BATCH, 1)) > 0.1)
    past, future = np.split(
        signals[random.integers(len(signals), size=(BATCH, 1)), now + ticks] * strength, [STEPS], axis=1
    )
    noise = np.exp(random.uniform(np.log(0.0005), np.log(0.006), (BATCH, 1))) * random.standard_t(5, past.shape)
    past = past + noise + 0.08 * np.cumsum(random.permuted(noise, axis=1), axis=1)
    steps = np.arange(STEPS)
    first, last = np.sort(random.integers(STEPS, size=(2, BATCH, 1)), axis=0)
    first, last = (
        first * (random.random((BATCH, 1)) < 0.25),
        np.where(random.random((BATCH, 1)) < 0.25, last, STEPS - 1),
    )
    seen = (steps >= first) & (steps <= last) & (random.random(past.shape) > random.uniform(-0.6, 0.5, (BATCH, 1))) | (
        steps == first
    )
    inputs, level, scale = features(past, seen)
    return torch.from_numpy(inputs), torch.from_numpy((future - level) / scale).float()


def train_sway(steps: int, path: Path) -> None:
    """Fit by Gaussian likelihood and write the ONNX file."""
    torch.manual_seed(0)
    random, signals = np.random.default_rng(0), np.vstack([_sway_signals(seed) for seed in SEEDS])
    network = SwayNetwork()
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps, pct_start=0.2)
    for _ in trange(steps, desc="training", mininterval=2):
        inputs, future = _batch(signals, random)
        mean, log_spread = network(inputs).chunk(2, dim=1)
        loss = (log_spread + 0.5 * ((future - mean) * torch.exp(-log_spread)) ** 2).mean()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    save_onnx(to_onnx(network, torch.zeros(1, STEPS, 3), any_batch=True), describe("sway"), path)
