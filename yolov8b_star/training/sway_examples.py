"""Examples for the sway networks: from simulated trees, or from a user's recorded tracks."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from yolov8b_star.sim.clips import Clip
from yolov8b_star.sim.orchard import Orchard
from yolov8b_star.sim.wind import TICK, Wind, tune_springs
from yolov8b_star.sway.features import features
from yolov8b_star.sway.history import STEP, STEPS, Histories, Recorder, resample
from yolov8b_star.sway.predictor import AHEAD
from yolov8b_star.values import Array, Tracks

Example = tuple[Array, Array]
"""Rows for the network, and the future (N, 3, H) in its units; NaN where that is unknown."""
WINDOWS, TRACKS_KEPT = 8, 30
EVERY = 3
"""Examples are this many steps apart."""
SWAYS, CALM_SHARE = (0.006, 0.04), 0.05
_AHEAD_TICKS = np.round(AHEAD / TICK).astype(int)


def example(histories: Histories, future: Array, rows: Array) -> Example:
    """`future` (N, H, 3) is in the base frame. Only `rows` are kept, but every track serves as a neighbour."""
    inputs, level, axes = (each[rows] for each in features(histories))
    target = (axes / (axes[:, :1] ** 2).sum(axis=2, keepdims=True)) @ (future[rows] - level[:, None]).transpose(0, 2, 1)
    return inputs.astype(np.float16), target.astype(np.float16)


def stacked(examples: Iterable[Example]) -> Example:
    inputs, targets = zip(*examples, strict=True)
    return np.concatenate(inputs), np.concatenate(targets)


def in_new_winds(
    orchard: Orchard, station: Array, clip: Clip, winds: int, random: np.random.Generator
) -> Iterator[Example]:
    """A clip's errors and gaps, on the same tree with other springs and winds. Rendering each would take hours."""
    places = clip.true.mean(axis=1, keepdims=True)
    swayed = clip.true[:, clip.ticks] - places
    seen = np.isfinite(clip.measured[..., :1])
    centred = np.where(seen, swayed - (swayed * seen).sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True), 0)
    # Optical flow follows only a part of some tracks' motion.
    lost = np.nansum(centred * (clip.measured - places - swayed), axis=(1, 2)) / ((centred**2).sum(axis=(1, 2)) + 1e-3)
    errors = clip.measured - places - swayed - lost[:, None, None] * centred
    levers = orchard.boughs.jacobian(clip.resting, clip.boughs) @ station[:3, :3]
    for _ in range(winds):
        angles = _sway(orchard, (WINDOWS // 2 + 2) * STEPS * STEP + clip.stamps[-1], random)
        for _ in range(WINDOWS):
            first, last = _window(len(clip.stamps), random)
            frames = np.arange(first, last + 1)[random.random(last + 1 - first) > random.uniform(-2, 0.55)]
            frames = np.union1d(frames, [last])
            ticks = np.append(clip.ticks[frames], clip.ticks[last] + _AHEAD_TICKS)
            strength = np.exp(random.uniform(*np.log(SWAYS))) * (random.random() > CALM_SHARE)
            true = strength * angles[ticks + random.integers(len(angles) - ticks[-1])] @ levers
            noise = random.choice([1.0, random.uniform(0.2, 1.4)]) * random.choice([-1, 1]) * errors[:, frames]
            past = places + (1 + lost[:, None, None]) * true[:, : len(frames)] + noise
            points, flags = resample(
                clip.stamps[frames] - clip.stamps[last], past.astype(np.float32), np.arange(len(frames))
            )
            kept = flags[:, -STEPS // 2 :].any(axis=1) & (random.random(len(flags)) < random.uniform(0, 6))
            if kept.any():
                rows = np.argsort(random.random(kept.sum()) - 0.15 * flags[kept, -1])[:TRACKS_KEPT]
                yield example(Histories(points[kept], flags[kept]), (places + true[:, len(frames) :])[kept], rows)


def _window(frames: int, random: np.random.Generator) -> tuple[int, int]:
    """The first and last frame of a history; now and then a short one, as just after the start."""
    last = int(random.integers(STEPS + 4, frames))
    return last - (int(random.integers(STEPS)) if random.random() < 0.15 else STEPS + 1), last


def _sway(orchard: Orchard, seconds: float, random: np.random.Generator) -> Array:
    """The boughs' angles at each tick, on new springs, for each metre of sway at the tips."""
    springs = tune_springs(orchard.tree, orchard.boughs, orchard.fruit_wood, 1.0, random)
    wind = Wind(springs, random)
    states = [wind.start]
    for _ in range(round(seconds / TICK)):
        states.append(springs.transition @ np.concatenate([states[-1], wind.blow()]))
    return np.array(states)[:, : len(springs.gusts)]


def as_filmed(clip: Clip) -> Iterator[Example]:
    """The tracks of every few frames of a clip, with their true futures."""
    recorder = Recorder()
    for number, tracks in enumerate(clip.frames()):
        ids, histories = recorder.add(tracks)
        if number % EVERY == 0 and len(tracks.ids):
            yield example(histories, clip.future(ids, number, AHEAD), np.searchsorted(ids, tracks.ids))


def as_recorded(frames: Sequence[Tracks]) -> Iterator[Example]:
    """The tracks of a recording. What was measured later is their future, so they need no labels."""
    recorder, reach, due = Recorder(), AHEAD[-1], -np.inf
    waiting: deque[tuple[float, Array, Histories]] = deque()
    for tracks in frames:
        ids, histories = recorder.add(tracks)
        if tracks.stamp >= due and len(ids):
            waiting.append((tracks.stamp, ids, histories))
            due = tracks.stamp + (EVERY - 0.5) * STEP
        while waiting and tracks.stamp >= waiting[0][0] + reach:
            stamp, old_ids, past = waiting.popleft()
            _, rows, new = np.intersect1d(old_ids, ids, return_indices=True)
            if len(rows) and tracks.stamp - stamp < 1.5 * reach:
                later = np.where(histories.seen[:, None] > 0, histories.points, np.nan)[new]
                whole, part = np.divmod(np.minimum(STEPS - 1 + (stamp + AHEAD - tracks.stamp) / STEP, STEPS - 1.001), 1)
                future = np.full((len(old_ids), len(AHEAD), 3), np.nan)
                blended = later[..., whole.astype(int)] * (1 - part) + later[..., whole.astype(int) + 1] * part
                future[rows] = blended.transpose(0, 2, 1)
                future[:, 0] = np.nan  # The present is in the input, noise and all.
                yield example(past, future, rows)
