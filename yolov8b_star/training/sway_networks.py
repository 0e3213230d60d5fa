"""The sway forecasters' networks, which differ only in how they read a track's last two seconds.

A branch in the wind is a linear system whose frequencies are unknown. So the forecast is a sum of linear filters
of the history, and the network's work is to set each filter's gain.
"""

import torch
from torch import Tensor, nn

from yolov8b_star.sway.features import FACTS
from yolov8b_star.sway.history import STEP, STEPS
from yolov8b_star.sway.predictor import AHEAD

PATCHES, PATCH = 4, 8
EMBEDDING, MEMORY, HIDDEN = 16, 32, 48
BANDS, FILTERS, TAPS = 16, 32, 24


class _Recurrent(nn.Module):
    def __init__(self, both_ways: bool) -> None:
        super().__init__()
        self.lstm = nn.LSTM(EMBEDDING, MEMORY // (1 + both_ways), batch_first=True, bidirectional=both_ways)

    def forward(self, patches: Tensor) -> Tensor:
        return self.lstm(patches)[1][0].transpose(0, 1).flatten(1)


class _Convolutional(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(EMBEDDING, MEMORY, 2, stride=2), nn.SiLU(), nn.Conv1d(MEMORY, MEMORY, PATCHES // 2), nn.SiLU()
        )

    def forward(self, patches: Tensor) -> Tensor:
        return self.layers(patches.transpose(1, 2)).flatten(1)


class SwayNetwork(nn.Module):
    """Maps rows of `sway.features` to (N, 4, H): the mean's three axes and the spread's log, at each time in AHEAD."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind
        self.embed = nn.Linear(8 * PATCH, EMBEDDING)
        self.read = _Convolutional() if kind == "tcn" else _Recurrent(both_ways=kind == "bilstm")
        self.waves = nn.Linear(2 * STEPS, 2 * BANDS, bias=False)
        times, hertz = torch.arange(STEPS) * STEP, torch.linspace(0.3, 3.0, BANDS)[:, None]
        phases = torch.cat([torch.cos(2 * torch.pi * hertz * times), torch.sin(2 * torch.pi * hertz * times)])
        self.waves.weight.data = (phases * torch.hann_window(STEPS).sqrt() / 16).repeat(1, 2)
        self.context = nn.Sequential(nn.Linear(MEMORY + 3 * BANDS + FACTS, HIDDEN), nn.SiLU())
        self.to_axes, self.of_bands = nn.Linear(HIDDEN, 3 * HIDDEN), nn.Linear(BANDS, HIDDEN)
        self.gains = nn.Sequential(nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, FILTERS))
        self.filters, self.mean = nn.Linear(2 * TAPS, FILTERS, bias=False), nn.Linear(FILTERS, len(AHEAD), bias=False)
        self.spread = nn.Sequential(nn.Linear(HIDDEN, MEMORY), nn.SiLU(), nn.Linear(MEMORY, len(AHEAD)))

    def forward(self, rows: Tensor) -> Tensor:
        series, facts = rows[:, :-FACTS].reshape(-1, 8, STEPS), rows[:, -FACTS:]
        patches = (
            series[..., -PATCHES * PATCH :]
            .reshape(-1, 8, PATCHES, PATCH)
            .transpose(1, 2)
            .reshape(-1, PATCHES, 8 * PATCH)
        )
        cosines, sines = self.waves(series[:, :6].reshape(-1, 2 * STEPS)).split(BANDS, dim=1)
        bands = torch.sqrt(cosines * cosines + sines * sines + 0.01)
        context = self.context(torch.cat([self.read(self.embed(patches)), bands.reshape(-1, 3 * BANDS), facts], dim=1))
        gains = self.gains(self.to_axes(context).reshape(-1, HIDDEN) + self.of_bands(bands))
        mean = self.mean(gains * self.filters(series[:, :6, -TAPS:].reshape(-1, 2 * TAPS)))
        return torch.cat([mean.reshape(-1, 3, len(AHEAD)), self.spread(context)[:, None]], dim=1)
