"""The shipped forecaster, on motion from an oscillator that shares no code with its training."""

import re

import numpy as np
import pytest
from helpers import ROOT, run
from hypothesis import given
from hypothesis import strategies as st
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from scipy.signal import lfilter

from yolov8b_star import SwayPredictor
from yolov8b_star.bench.memory import resident_mb
from yolov8b_star.bench.sway import film, score
from yolov8b_star.config import SimConfig
from yolov8b_star.ros.messages import tracks_message
from yolov8b_star.sway.history import STEP, STEPS, Recorder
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


def test_a_hidden_track_follows_the_neighbour_that_it_moved_with(motion):
    predictor, noise = SwayPredictor(), np.random.default_rng(1).normal(0, 0.001, (150, 2, 3))
    pair, errors = motion[:, :1] + np.array([(0, 0, 0), (0.05, 0, 0)]), []
    for n in range(0, 150, 2):
        shown = 2 if n < 110 else 1
        forecast = predictor(Tracks(n / FPS, np.arange(shown), (pair + noise)[n, :shown]))
        errors.append(np.linalg.norm(forecast.mean[1, 0] - pair[n, 1]))
    assert np.mean(errors[-12:]) < 0.5 * np.linalg.norm(pair[126::2, 1] - pair[:, 1].mean(axis=0), axis=1).mean()


@given(seed=st.integers(0, 10**6), rate=st.floats(10, 120))
def test_uneven_frames_at_any_rate_give_the_same_history(seed, rate):
    stamps = np.cumsum(np.random.default_rng(seed).uniform(0.9, 1.09, round(5 * rate))) / rate
    recorder, velocity = Recorder(), np.array([0.01, -0.02, 0.03])
    for stamp in stamps:
        _, histories = recorder.add(Tracks(stamp, np.array([3]), stamp * velocity[None]))
    assert histories.seen.all()
    assert histories.points[0] == pytest.approx(
        np.outer(velocity, stamps[-1] - STEP * np.arange(STEPS)[::-1]), abs=1e-6
    )


@pytest.mark.parametrize("method", ["bilstm", "lstm", "tcn", "hold", "mean", "linear"])
def test_no_tracks_nan_and_a_clock_that_goes_back_are_survived(method):
    predictor, points = SwayPredictor(method=method), np.array([[0.5, 0.2, 0.1], [np.nan, 0, 0]])
    assert not len(predictor(Tracks(5.0, np.empty(0, int), np.empty((0, 3)))).ids)
    assert predictor(Tracks(5.1, np.array([1, 2]), points + 1)).ids.tolist() == [1]
    assert predictor(Tracks(0.0, np.array([1, 2]), points)).position(1, 0.5) == pytest.approx(points[0], abs=0.003)


def test_memory_stays_flat_as_the_number_of_tracks_changes(motion):
    predictor = SwayPredictor()
    predictor.warm_up()
    before = resident_mb("VmRSS")
    for count in range(1, COUNT):
        assert len(predictor(Tracks(count / FPS, np.arange(count), motion[0, :count])).mean) == count
    assert resident_mb("VmRSS") - before < 100


def test_the_linear_forecast_continues_a_sine():
    predictor = SwayPredictor(method="linear")
    for stamp in np.arange(70) / 15:
        forecast = predictor(Tracks(stamp, np.ones(1, int), np.full((1, 3), 0.02 * np.sin(6 * stamp))))
    assert forecast.position(1, stamp + 0.3) == pytest.approx(0.02 * np.sin(6 * (stamp + 0.3)), abs=0.004)


def test_weights_of_format_1_still_forecast(motion):
    old, held = (SwayPredictor(ROOT / "test/data/sway-format-1.onnx", hold) for hold in (False, True))
    errors = [
        np.linalg.norm(forecast_after(each, motion, range(0, 81, 2)).mean[:, 2] - motion[86]) for each in (old, held)
    ]
    assert errors[0] < errors[1] / 1.3


def test_on_rendered_images_it_beats_the_simple_forecasts_and_its_regions_hold():
    figures = score([film(SimConfig(seed=11, wind="gusty"))], None)
    assert figures["gain_over_hold_and_mean"]["0.2"] > 1.4
    assert figures["rmse_mm"]["bilstm"]["0.5"] < figures["rmse_mm"]["linear"]["0.5"]
    assert 0.88 < figures["coverage_95"] < 0.995


def test_training_from_simulation_gives_usable_weights(tmp_path, motion):
    assert run("train-sway", "--steps", 150, "--model", "tcn", "--out", tmp_path).returncode == 0
    forecast = forecast_after(SwayPredictor(tmp_path / "sway.onnx"), motion, range(0, 81, 2))
    assert np.abs(forecast.mean[:, 0] - motion[80]).mean() < 0.7 * np.abs(motion[80] - motion[:81].mean(axis=0)).mean()


def record(path, seconds):
    """A bag of twigs that ring at 3.6 Hz, which no simulated tree does."""
    random, types = np.random.default_rng(0), get_typestore(Stores.ROS2_JAZZY)
    places, phases = random.uniform(-1, 1, (60, 3)), random.uniform(0, 7, (60, 3))
    with Writer(path, version=9) as writer:
        topic = writer.add_connection("/canopy/tracks", "sensor_msgs/msg/PointCloud2", typestore=types)
        for stamp in np.arange(15 * seconds) / 15:
            points = random.normal(places + 0.01 * np.sin(2 * np.pi * 3.6 * stamp + phases), 0.001)
            message = tracks_message(Tracks(stamp, np.arange(60), points))
            writer.write(topic, round(stamp * 1e9), serialize_message(message))
    return path


def test_recorded_tracks_teach_it_a_new_kind_of_sway_without_labels(tmp_path):
    result = run("train-sway", record(tmp_path / "bag", 90), "--out", tmp_path / "out")
    before, after = map(float, re.findall(r"([\d.]+) mm", result.stdout))
    assert after < 0.8 * before
    SwayPredictor(tmp_path / "out/sway.onnx")
    for bag, message in ((record(tmp_path / "short", 5), "record for longer"), (tmp_path, "not a readable ROS 2 bag")):
        result = run("train-sway", bag, cwd=tmp_path)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert message in result.stderr
