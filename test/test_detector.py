import json
import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
from helpers import run
from PIL import Image

from yolov8b_star import Detector
from yolov8b_star.bench.accuracy import accuracy, overlap
from yolov8b_star.errors import HarvestError
from yolov8b_star.network import shipped
from yolov8b_star.perception.dataset import read_split
from yolov8b_star.perception.images import read_rgb
from yolov8b_star.values import Detections


@pytest.fixture(scope="module")
def renders(tmp_path_factory):
    """Pictures of two trees that the shipped weights have not seen."""
    folder = tmp_path_factory.mktemp("renders")
    assert run("render", "--trees", 2, "--seed", 8, "--out", folder).returncode == 0
    return folder


def test_the_shipped_detector_is_small_and_has_shifted_window_attention():
    assert sum(path.stat().st_size for path in shipped("").iterdir()) < 10e6
    names = [node.name for node in onnx.load(shipped("detector.onnx")).graph.node]
    assert sum(name.endswith("attn/softmax/Softmax") for name in names) == 4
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


def test_real_apples_are_found(data):
    assert json.loads(run("eval", data / "apples/data.yaml", "--split", "test", "--json").stdout)["map50"] >= 0.80


def test_rendered_fruit_are_found(renders):
    assert json.loads(run("eval", renders / "data.yaml", "--json").stdout)["map50"] >= 0.80


def test_boxes_are_in_the_pixels_of_the_original_image(renders):
    rgb, detector = read_rgb(read_split(renders / "data.yaml", "val")[0][1].image), Detector()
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
    first, second = map(json.loads, result.stdout.splitlines())
    assert first["fruits"] == second["fruits"]
    assert set(first["fruits"][0]) == {"box_xyxy", "score", "label"}
    assert (result.returncode, "c.jpg" in result.stderr) == (1, True)
    left, top, _, bottom = np.round(first["fruits"][0]["box_xyxy"]).astype(int)
    assert read_rgb(tmp_path / "out/a.jpg")[top:bottom, left - 1 : left + 2, 1].max(axis=1).mean() > 150


def test_average_precision_matches_a_hand_calculation():
    truth = Detections(np.array([[0, 0, 10, 10], [20, 0, 30, 10.0]]), np.ones(2), ("a", "a"))
    boxes = np.array(
        [[0, 0, 10, 10], [0, 0, 10, 9], [20, 0, 30, 6.2]]
    )  # A hit, its duplicate, and a hit up to IoU 0.6.
    figures = accuracy([Detections(boxes, np.array([0.9, 0.8, 0.7]), ("a",) * 3)], [truth])
    both = (51 + 50 * 2 / 3) / 101
    assert figures == pytest.approx(
        {"precision": 2 / 3, "recall": 1, "map50": both, "map50_95": 0.3 * both + 0.7 * 51 / 101}, abs=1e-4
    )


def test_training_starts_from_the_shipped_weights_and_gives_a_usable_detector(renders, tmp_path):
    result = run("train", renders / "data.yaml", "--label", "peach", "--minutes", 0.05, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert Detector(tmp_path / "detector.onnx").labels == ["peach"]
    assert (
        json.loads(run("eval", renders / "data.yaml", "--weights", tmp_path / "detector.onnx", "--json").stdout)[
            "map50"
        ]
        > 0.4
    )
