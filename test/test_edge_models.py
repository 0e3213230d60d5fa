"""The three published lightweight detectors, and pruning."""

import json
import signal
import subprocess

import numpy as np
import pytest
import torch
from helpers import COMMAND, run, wait_for
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from yolov8b_star import Detector
from yolov8b_star.network import shipped
from yolov8b_star.perception.boxes import find_boxes
from yolov8b_star.perception.noise import add_noise
from yolov8b_star.training.batches import Batch
from yolov8b_star.training.checkpoint import Checkpoint
from yolov8b_star.training.models import MODELS, build_model, measure_model
from yolov8b_star.training.retinanet import Decode
from yolov8b_star.training.simota import assign
from yolov8b_star.training.slimming import count_parameters, slim

FAMILIES = ["pgld", "yolox-nano", "retinanet-shufflenet"]


def test_sizes_are_the_papers():
    pgld = measure_model("pgld", 5, (640, 640))
    assert (pgld["parameters"], pgld["gflops"]) == pytest.approx((4.7e6, 13.8), rel=0.1)
    assert measure_model("yolox-nano", 3, (64, 64))["parameters"] == 897_144


@pytest.mark.parametrize("name", FAMILIES)
def test_every_weight_learns_even_from_a_batch_with_an_empty_image(name):
    network = build_model(name, 2).train()
    targets = {"batch_idx": np.zeros(3), "cls": np.array([0, 1, 1]), "bboxes": np.array([[0.2, 0.2, 0.1, 0.1]] * 3)}
    targets["bboxes"][1:] = (0.25, 0.3, 0.3, 0.3), (0.25, 0.25, 0.5, 0.5)
    outputs = network(torch.rand(2, 3, 160, 160))
    if name == "pgld":  # Its loss takes sizes as shares of the image; the others' take them of a crop.
        targets["bboxes"] *= 2
    loss = MODELS[name].loss(network).per_image(outputs, Batch(np.zeros((2, 1)), [2], [targets]))
    loss.backward()
    assert loss.isfinite()
    assert all(
        each.grad is not None and each.grad.isfinite().all() for each in network.parameters() if each.requires_grad
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_new_classes_start_as_their_namesakes(name):
    start, pixels = Checkpoint(build_model(name, 2), name, ["bud", "ripe"]), torch.rand(1, 3, 64, 64)
    before, after = (each.network.eval()(pixels)[0] for each in (start, start.relabelled(["ripe", "bud", "ripe"])))
    assert torch.allclose(after, before[:, [0, 1, 2, 3, 5, 4, 5]], atol=1e-7)


def test_simota_gives_a_fruit_as_many_cells_as_its_overlaps_add_up_to():
    truth = torch.tensor([[0, 0, 10, 10], [100, 0, 110, 10.0]])
    boxes = torch.tensor([[0, 0, 10, height] for height in (9, 2, 8, 7)] + [[100, 0, 110, 3], [100, 0, 110, 1.0]])
    is_near = torch.tensor([[1, 1, 1, 1, 0, 0], [0, 0, 0, 0, 1, 1]]).bool()
    cells, fruit = assign(boxes, torch.zeros(6, 2), is_near, truth, torch.ones(2, 1))
    assert (cells.tolist(), fruit.tolist()) == ([0, 2, 4], [0, 0, 1])


def test_retinanets_boxes_are_torchvisions():
    from torchvision.models.detection._utils import BoxCoder
    from torchvision.ops import box_convert

    anchors, offsets = torch.tensor([[0, 0, 30, 20], [50, 60, 66, 99.0]]), torch.randn(1, 2, 4)
    expected = box_convert(BoxCoder((1, 1, 1, 1)).decode_single(offsets[0], anchors), "xyxy", "cxcywh")
    assert torch.allclose(Decode()(offsets, torch.zeros(1, 2, 1), anchors)[0, :4].T, expected, atol=1e-4)


def test_a_model_without_nms_keeps_overlapping_fruit():
    columns, rgb = (
        np.array([[50, 52], [50, 50], [40, 40], [40, 40], [0.6, 0.9]], float),
        np.zeros((99, 99, 3), np.uint8),
    )
    assert find_boxes(lambda _: columns, rgb, 0.5, nms=False)[:, 4].tolist() == [0.9, 0.6]
    assert find_boxes(lambda _: columns, rgb, 0.5)[:, 4].tolist() == [0.9]


@pytest.mark.parametrize("name", [*FAMILIES, "retinanet", "swin-n"])
def test_pruning_removes_dead_channels_first_and_the_result_reloads(name, tmp_path):
    """A channel whose batch norm gives zero changes nothing, so neither may its removal."""
    network, pixels = build_model(name, 1), torch.rand(2, 3, 160, 160)
    norms = {key: layer for key, layer in network.named_modules() if isinstance(layer, torch.nn.BatchNorm2d)}
    dead = {
        "pgld": ["model.13.cv2.bn", "model.17.bn"],
        "yolox-nano": ["mix.0.cv2.bn", "to_32.1.cv1.bn"],
        "retinanet-shufflenet": ["net.backbone.body.stage3.1.branch2.1", "net.backbone.body.stage3.1.branch2.4"],
        "retinanet": ["net.backbone.body.16.1"],
        "swin-n": ["model.8.cv2.bn", "model.11.m.0.cv1.bn"],
    }[name]
    with torch.no_grad():
        for key, layer in norms.items():
            layer.momentum = 1.0
            if key in dead:
                layer.weight[3:27:3] = layer.bias[3:27:3] = 0
        network.train()(pixels)
        expected, before = network.eval()(pixels)[0], count_parameters(network)
    slim(network, 1)
    Checkpoint(network, name, ["a"]).save(tmp_path / "w")
    pruned = Checkpoint.load(tmp_path / "w").network.eval()
    assert count_parameters(pruned) < before
    assert torch.allclose(pruned(pixels)[0], expected, rtol=1e-3, atol=0.02)
    slim(pruned, before // 10)
    assert count_parameters(pruned) == pytest.approx(0.9 * before, rel=0.03)
    assert pruned(pixels)[0].shape == expected.shape


def test_prune_resumes_reaches_its_target_and_leaves_its_input(renders, tmp_path):
    out, start = tmp_path / "pruned", shipped("detector.safetensors").read_bytes()
    command = [*COMMAND, "prune", renders / "data.yaml", "--remove", "0.15", "--max-loss", "1", "--minutes", "0.05"]
    with subprocess.Popen([*command, "--out", out], stderr=subprocess.PIPE) as process:
        wait_for(lambda: process.poll() is not None or (out / "round-2/training.yaml").exists())
        process.send_signal(signal.SIGINT)
        assert "prune --resume" in process.communicate()[1].decode()
    result = run("prune", "--resume", out, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    sizes = [each["parameters"] for each in report["rounds"]]
    assert (report["kept"], len(sizes)) == (2, 3)
    assert 0.82 < sizes[2] / sizes[0] <= 0.85
    assert count_parameters(Checkpoint.load(out / "detector.safetensors").network) == sizes[2]
    assert len(Detector(report["weights"])(np.array(Image.open(renders / "images/val/9_0.jpg"))).scores) > 3
    assert Image.open(out / "pruning.png").width > 500
    assert shipped("detector.safetensors").read_bytes() == start


@given(level=st.floats(0.005, 0.025), seed=st.integers(0, 99))
def test_noise_has_its_stated_level(level, seed):
    grey, random = np.full((200, 200, 3), 128, np.uint8), np.random.default_rng(seed)
    assert (add_noise(grey, "gaussian", level, random) / 255).var() == pytest.approx(level, rel=0.05)
    assert (add_noise(grey, "salt_and_pepper", level, random) != 128).mean() == pytest.approx(level, rel=0.3)


def test_eval_shows_accuracy_falling_with_noise(renders):
    figures = json.loads(run("eval", renders / "data.yaml", "--noise", "--json").stdout)
    assert figures["noise"]["both"]["0.025"] < figures["noise"]["salt_and_pepper"]["0.005"] < figures["map50"] + 0.02
