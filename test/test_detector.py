import json
import subprocess
import sys
from contextlib import closing

import cv2
import numpy as np
import onnx
import pytest
from helpers import run
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image

from yolov8b_star import Detector
from yolov8b_star.bench.occlusion import recall_by_visibility
from yolov8b_star.config import SimConfig
from yolov8b_star.errors import HarvestError
from yolov8b_star.images import read_rgb
from yolov8b_star.network import shipped
from yolov8b_star.perception.accuracy import overlap
from yolov8b_star.perception.dataset import DataSet
from yolov8b_star.perception.videos import VideoReader, VideoWriter
from yolov8b_star.perception.zoom import search


def listed(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_the_shipped_detector_is_small_and_has_shifted_window_attention():
    assert sum(path.stat().st_size for path in shipped("").iterdir()) < 10e6
    names = [node.name for node in onnx.load(shipped("detector.onnx")).graph.node]
    assert sum(name.endswith("attn/softmax/Softmax") for name in names) == 2
    assert any(name.endswith("blocks.1/Slice") for name in names)  # The cyclic shift.


def test_detection_loads_no_torch_and_opens_no_socket():
    script = """
import sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and sys.stderr.write(event))
import numpy, yolov8b_star
print(len(yolov8b_star.Detector()(numpy.zeros((9, 700, 3), "uint8")).scores), "torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("0 False\n", "")


def test_real_apples_and_pears_are_found(data):
    assert json.loads(run("eval", data / "apples/data.yaml", "--split", "test", "--json").stdout)["map50"] >= 0.92
    assert json.loads(run("eval", data / "pears/data.yaml", "--split", "test", "--json").stdout)["map50"] >= 0.85


def test_half_visible_fruit_are_found_on_unseen_trees():
    recall = recall_by_visibility(Detector(min_score=0.01), [SimConfig(seed=seed) for seed in range(4)])["recall"]
    assert recall["half_or_more"] >= 0.97
    assert recall["quarter_to_half"] >= 0.7


def test_boxes_are_in_the_pixels_of_the_original_image(renders):
    rgb, detector = read_rgb(renders / "images/val/9_1.jpg"), Detector(zoom=False)
    larger = detector(cv2.resize(rgb, None, fx=3, fy=3, interpolation=cv2.INTER_NEAREST))
    assert len(larger.scores) > 5
    assert larger.boxes_xyxy == pytest.approx(detector(rgb).boxes_xyxy * 3)
    assert np.median(overlap(detector(rgb[:, :400]).boxes_xyxy, detector(rgb).boxes_xyxy).max(axis=1)) > 0.9


def test_the_wrong_kind_of_array_is_refused():
    with pytest.raises(HarvestError, match="float64"):
        Detector()(np.zeros((4, 4, 3)))


def test_detect_lists_draws_turns_upright_and_skips_a_broken_file(renders, tmp_path):
    image = Image.open(renders / "images/val/9_1.jpg")
    (photos := tmp_path / "mes pêches").mkdir()
    image.save(photos / "a.png")
    turned = Image.Exif()
    turned[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(photos / "b.png", exif=turned)
    (photos / "c.jpg").write_text("not a photo")
    result = run("detect", photos, "--json", "--out", tmp_path / "out")
    first, second = listed(result)
    assert first["fruits"] == second["fruits"]
    assert set(first["fruits"][0]) == {"box_xyxy", "score", "label"}
    assert (result.returncode, "c.jpg" in result.stderr) == (1, True)
    left, top, _, bottom = np.round(first["fruits"][0]["box_xyxy"]).astype(int)
    assert read_rgb(tmp_path / "out/a.jpg")[top:bottom, left - 1 : left + 2, 1].max(axis=1).mean() > 150


def test_transparent_and_grey_images_read_as_a_viewer_shows_them(tmp_path):
    Image.new("RGBA", (2, 2), (255, 0, 0, 0)).save(tmp_path / "clear.png")
    Image.new("I;16", (2, 2), 128 * 256).save(tmp_path / "deep.png")
    Image.new("LA", (2, 2), (128, 255)).save(tmp_path / "grey.png")
    assert [read_rgb(path).tolist() for path in tmp_path.iterdir()] == [[[[128] * 3] * 2] * 2] * 3


def red_squares(canvas):
    """A network that sees each red patch of 6 px or more."""
    patches = cv2.connectedComponentsWithStats((canvas[..., 0] > 127).astype(np.uint8))[2][1:, :4].astype(float)
    patches = patches[patches[:, 2:].min(axis=1) >= 6]
    return np.column_stack([patches[:, :2] + patches[:, 2:] / 2, patches[:, 2:], np.full(len(patches), 0.9)]).T


@given(width=st.integers(1300, 3000), height=st.integers(1000, 2200), seed=st.integers(0, 99))
def test_zooming_finds_each_fruit_of_a_large_image_once(width, height, seed):
    random, rgb = np.random.default_rng(seed), np.zeros((height, width, 3), np.uint8)
    corners = np.mgrid[0 : width - 330 : 330, 0 : height - 330 : 330].reshape(2, -1).T
    corners += random.integers(20, size=corners.shape)
    sides = random.integers(16, 24, (len(corners), 1))
    sides[random.integers(len(sides))] = random.integers(40, 300)
    truth = np.hstack([corners, corners + sides])
    for left, top, right, bottom in truth:
        rgb[top:bottom, left:right, 0] = 255
    found = search(red_squares, rgb, 0.5, zoom=True)
    # Where the one large fruit is all that shows at first, there is no cause to zoom.
    assume(len(found) > 1)
    assert len(found) == len(truth)
    assert overlap(truth, found[:, :4]).max(axis=1).min() > 0.7


def test_small_real_apples_are_found_in_a_large_photo(data):
    samples = DataSet(data / "apples/data.yaml").read("test")[::3][:35]
    tiles = np.reshape([read_rgb(sample.image) for sample in samples], (5, 7, 640, 640, 3))
    photo = tiles.swapaxes(1, 2).reshape(3200, 4480, 3)
    truth = np.vstack([(each.boxes_xyxy + (n % 7, n // 7) * 2) * 640 for n, each in enumerate(samples)])
    assert (overlap(truth, Detector()(photo).boxes_xyxy).max(axis=1) > 0.5).mean() > 0.6


def test_detect_follows_a_video_and_skips_broken_ones(renders, tmp_path):
    rgb = read_rgb(renders / "images/val/9_1.jpg")
    with closing(VideoWriter(tmp_path / "walk.MP4", 10)) as video:
        for frame in (rgb, np.zeros_like(rgb), rgb):
            video.add(frame)
    (tmp_path / "broken.avi").write_text("not a video")
    result = run("detect", tmp_path, "--json", "--out", tmp_path / "out")
    lines = listed(result)
    assert [(line["frame"], line["time_s"]) for line in lines] == [(0, 0), (1, 0.1), (2, 0.2)]
    assert [len(line["fruits"]) > 5 for line in lines] == [True, False, True]
    assert (result.returncode, "skipped" in result.stderr, "broken.avi" in result.stderr) == (1, True, True)
    assert [frame.shape for _, frame in VideoReader(tmp_path / "out/walk.mp4")] == [rgb.shape] * 3


def test_cuda_never_falls_back_to_the_cpu(renders, monkeypatch):
    import onnxruntime

    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this ONNX Runtime has CUDA")
    with pytest.raises(HarvestError, match="CUDA is not usable"):
        Detector(device="cuda")
    monkeypatch.setattr("yolov8b_star.perception.detector.CUDA", "CPUExecutionProvider")
    rgb = read_rgb(renders / "images/val/9_1.jpg")
    theirs, ours = Detector(min_score=0.6, device="cuda")(rgb), Detector()(rgb)
    assert np.median(overlap(theirs.boxes_xyxy, ours.boxes_xyxy).max(axis=1)) > 0.9


def test_the_best_boxes_survive_a_network_that_finds_fruit_everywhere():
    random = np.random.default_rng(0)
    output = random.uniform((10, 10, 4, 4, 0.1), (630, 470, 8, 8, 0.5), (60_000, 5)).T
    output[4, -3:] = 0.7, 0.8, 0.9
    rows = search(lambda _: output, np.zeros((480, 640, 3), np.uint8), 0.001, zoom=False)
    assert (len(rows), rows[:3, 4].tolist()) == (1000, [0.9, 0.8, 0.7])


def test_a_signal_is_handled_after_detectors_are_dropped_in_any_order():
    script = """
import gc, signal
from yolov8b_star import Detector
detectors = [Detector(), Detector()]
while detectors:
    del detectors[0]
    gc.collect()
signal.signal(signal.SIGINT, lambda *_: print("handled"))
signal.raise_signal(signal.SIGINT)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "handled\n")
