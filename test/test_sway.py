"""The shipped forecaster, on motion from an oscillator that shares no code with its training."""

import numpy as np
import pytest
from helpers import run
from scipy.signal import lfilter

from yolov8b_star import SwayPredictor
from yolov8b_star.values import Tracks

COUNT, FPS = 200, 30


@pytest.fixture(scope="module")
def motion():
    """Positions (frames, COUNT, 3) of lightly damped branches in random wind, 12 mm RMS."""
    random, tracks = np.random.default_rng(0), []
    for hertz in random.uniform(0.6, 1.6, COUNT):
        pole = np.exp(2 * np.pi * hertz * (-0.07 + 1j) / FPS)
        track = lfilter([1], np.poly([pole, pole.conjugate(), 0.9]).real, random.normal(size=(600, 3)), axis=0)
        tracks.append(track[-150:] * 0.012 / np.sqrt(3) / track.std() + random.uniform(-1, 1, 3))
    return np.stack(tracks, axis=1)


def forecast_after(predictor, motion, frames):
    noise = np.random.default_rng(1).normal(0, 0.0015, motion.shape)
    return [predictor(Tracks(1e9 + n / FPS, np.arange(COUNT), motion[n] + noise[n])) for n in frames][-1]


@pytest.mark.parametrize("stride", [1, 2])
def test_the_forecast_beats_holding_and_averaging_at_any_frame_rate(motion, stride):
    frames = range(0, 81, stride)
    forecast, held = (forecast_after(SwayPredictor(hold=hold), motion, frames) for hold in (False, True))
    truth = motion[80 + 6]
    errors = [
        np.sqrt(((guess - truth) ** 2).sum(axis=1).mean())
        for guess in (forecast.mean[:, 2], held.mean[:, 2], motion[:81].mean(axis=0))
    ]
    assert errors[0] < min(errors[1:]) / 1.3
    assert not held.spread.any()


@pytest.mark.parametrize(("frames", "step"), [(range(0, 81, 2), 2), (range(0, 81, 2), 7), (range(74, 81, 2), 5)])
def test_the_spread_is_about_the_size_of_the_error(motion, frames, step):
    forecast = forecast_after(SwayPredictor(), motion, frames)
    errors = np.linalg.norm(forecast.mean[:, step] - motion[80 + round(forecast.ahead[step] * FPS)], axis=1)
    assert 0.6 < np.sqrt(((errors / forecast.spread[:, step]) ** 2).mean()) < 1.5


def test_a_hidden_track_is_forecast_for_two_seconds_then_dropped():
    predictor, nothing = SwayPredictor(), (np.empty(0, int), np.empty((0, 3)))
    predictor(Tracks(0.0, np.array([7]), np.array([[0.5, 0.2, 0.1]])))
    assert predictor(Tracks(1.0, *nothing)).position(7, 1.2) == pytest.approx((0.5, 0.2, 0.1), abs=0.003)
    assert predictor(Tracks(2.5, *nothing)).position(7, 2.5) is None


def test_the_training_command_gives_usable_weights(tmp_path, motion):
    assert run("train-sway", "--steps", 20, "--out", tmp_path).returncode == 0
    forecast = forecast_after(SwayPredictor(tmp_path / "sway.onnx"), motion, range(0, 81, 2))
    assert np.abs(forecast.mean[:, 0] - motion[80]).mean() < 0.01
