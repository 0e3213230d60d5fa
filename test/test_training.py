import hashlib
import itertools
import json
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import COMMAND, run, wait_for
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from yolov8b_star import Detector
from yolov8b_star.network import describe, shipped
from yolov8b_star.perception.accuracy import overlap
from yolov8b_star.perception.dataset import DataSet
from yolov8b_star.training import crops
from yolov8b_star.training.batches import Batches, Loss
from yolov8b_star.training.checkpoint import Checkpoint
from yolov8b_star.training.export import detector_graph, save_onnx
from yolov8b_star.training.job import Job
from yolov8b_star.training.models import DEFAULT_MODEL, MODELS, build_model
from yolov8b_star.training.optimizer import Optimizer

COLOURS = {"red": (220, 30, 30), "blue": (30, 60, 230)}


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    """A data set of red and blue discs on mottled green."""
    folder, random = tmp_path_factory.mktemp("mes disques"), np.random.default_rng(0)
    for split, count in (("train", 12), ("val", 4)):
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for number in range(count):
            rgb, lines = cv2.resize(random.integers((20, 70, 20), (60, 140, 60), (30, 40, 3), np.uint8), (640, 480)), []
            for x, y in np.mgrid[80:640:160, 80:480:160].reshape(2, -1).T + random.integers(-30, 30, (12, 2)):
                kind, radius = random.integers(2), random.integers(15, 30)
                cv2.circle(rgb, (x, y), radius, list(COLOURS.values())[kind], -1)
                lines.append(f"{kind} {(x + 0.5) / 640} {(y + 0.5) / 480} {radius / 320} {radius / 240}")
            Image.fromarray(rgb).save(folder / f"images/{split}/{number}.png")
            (folder / f"labels/{split}/{number}.txt").write_text("\n".join(lines))
    (folder / "images/train/broken.jpg").write_text("not a photo")
    (folder / "labels/train/broken.txt").write_text("0 .5 .5 .1 .1")
    (folder / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [red, blue]")
    return folder / "data.yaml"


@given(seed=st.integers(0, 10**6), memory=st.sampled_from([0, 1e9]))
def test_crops_keep_their_boxes_on_the_fruit(discs, seed, memory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(crops, "HIDE_CHANCE", 0)
        patch.setattr(crops, "degrade", lambda rgb, _: rgb)
        patch.setattr(crops, "recolour", lambda rgb, *_: rgb)
        source = crops.Crops(DataSet(discs).read("val")[:1], False, memory)
        crop, boxes, classes = source.draw(np.random.default_rng(seed))
    unexplained = (crop[..., ::2] > 180).any(axis=2)
    for (left, top, right, bottom), kind in zip(boxes.round().astype(int), classes, strict=True):
        unexplained[max(0, top - 1) : bottom + 1, max(0, left - 1) : right + 1] = False
        if min(left, top) > 0 and max(right, bottom) < crops.CROP:
            assert (crop[top:bottom, left:right, 2 * kind] > 125).mean() > 0.35
    assert not unexplained[24:-24, 24:-24].any()


def test_batches_from_workers_keep_their_images_while_the_workers_draw_on():
    class Numbered:
        def draw(self, random):
            number = random.integers(256)
            return np.full((crops.CROP, crops.CROP, 3), number, np.uint8), np.array([[0, 0, 9, 9]]), np.array([number])

    torch.manual_seed(0)
    seen = set()
    for batch in itertools.islice(Batches([Numbered()], [1], 4, one_class=False).from_workers(2), 12):
        time.sleep(0.02)
        assert (batch.targets[0]["cls"] == batch.images.T).all()
        seen.add(tuple(batch.targets[0]["cls"]))
    assert len(seen) == 12


def test_the_optimizer_steps_as_torchs_muon():
    torch.manual_seed(0)
    ours, theirs = torch.nn.Linear(48, 32), torch.nn.Parameter(torch.empty(32, 48))
    theirs.data.copy_(start := ours.weight.detach().clone())
    optimizer = Optimizer(ours, torch.float32)
    reference = torch.optim.Muon([theirs], 0.01, 0.05, 0.9, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(4, 32, 48) / 20:
        ours.weight.grad, theirs.grad = gradient.clone(), gradient.clone()
        optimizer.step(0.01)
        reference.step()
    assert (ours.weight - theirs).norm() < 0.03 * (theirs - start).norm()


def test_boxes_are_decoded_as_by_ultralytics():
    loss, anchors, bins = Loss(build_model("swin-n", 1)), torch.rand(7, 2), torch.randn(2, 7, 32)
    assert torch.allclose(loss.bbox_decode(anchors, bins), super(Loss, loss).bbox_decode(anchors, bins), atol=1e-5)


def test_models_lists_the_sizes():
    rows = {row.pop("name"): row for row in json.loads(run("models", "--json").stdout)}
    assert list(rows) == list(MODELS)
    assert rows["yolov8n"] == pytest.approx({"parameters": 3.01e6, "gflops": 8.1 * 480 / 640}, rel=0.02)
    assert rows["swin-n"]["gflops"] < rows["swin-s"]["gflops"] < rows["swin-t"]["gflops"]


@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith(("pgld-", "retinanet-res"))])
def test_each_model_reloads_and_gives_the_same_numbers_in_openvino(name, tmp_path):
    network, image = build_model(name, 2), np.random.default_rng(0).integers(256, size=(480, 640, 3), dtype=np.uint8)
    pixels = torch.from_numpy(image).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0  # Untrained, the image would fade to nothing on its way through.
        network.train()(pixels)
        expected = network.eval()(pixels)[0].numpy()
    Checkpoint(network, name, ["a", "b"]).save(tmp_path / "w")
    weights = Checkpoint.load(tmp_path / "w")
    save_onnx(graph := detector_graph(weights.network), weights.metadata, tmp_path / "w.onnx")
    assert any("blocks.1/attn" in node.name for node in graph.graph.node) == name.startswith("swin")
    found = Detector(tmp_path / "w.onnx")._network(image)
    assert np.allclose(found, expected, rtol=1e-2, atol=0.05)


def test_a_checkpoint_that_names_no_model_opens_with_the_tensors_of_format_1(tmp_path):
    tensors = build_model("swin-n1", 1).state_dict()
    shapes = sorted((name, tuple(tensor.shape)) for name, tensor in tensors.items())
    assert hashlib.sha256(repr(shapes).encode()).hexdigest()[:16] == "8499b6386c72fca9"
    safetensors.torch.save_file(tensors, tmp_path / "old", describe("detector", labels=["fruit"]))
    assert Checkpoint.load(tmp_path / "old").model == "swin-n1"


def test_new_classes_start_by_finding_what_the_old_one_found():
    start, pixels = Checkpoint.load(shipped("detector.safetensors")), torch.rand(1, 3, 160, 160)
    assert start.model == DEFAULT_MODEL
    before, after = (each.network.eval()(pixels)[0] for each in (start, start.relabelled(["ripe", "unripe"])))
    assert torch.allclose(after, before[:, [0, 1, 2, 3, 4, 4]], atol=1e-5)


def test_training_is_interrupted_resumes_and_learns_new_classes(discs, tmp_path):
    out = tmp_path / "run"
    with subprocess.Popen(
        [*COMMAND, "train", discs, "--minutes", "60", "--out", out], stderr=subprocess.PIPE
    ) as process:
        wait_for(
            lambda: process.poll() is not None or ((out / "training.yaml").exists() and Job.load(out).crops > 1200)
        )
        process.send_signal(signal.SIGINT)
        assert "--resume" in process.communicate()[1].decode()
    job = Job.load(out)
    assert process.returncode == 130
    job.model_copy(update={"minutes": job.minutes_done + 0.05}).save(out)
    result = run("train", "--resume", out, "--json")
    assert result.returncode == 0, result.stderr
    assert (Job.load(out).crops > job.crops, result.stderr.count("broken.jpg")) == (True, 1)
    report = json.loads(result.stdout)
    assert report["int8"]
    assert min(report["data"][0]["int8"]["classes"][name]["map50"] for name in COLOURS) > 0.8
    sample = DataSet(discs).read("val")[0]
    rgb = np.array(Image.open(sample.image))
    assert np.median(overlap(sample.boxes_in(rgb), Detector(report["weights"])(rgb).boxes_xyxy).max(axis=1)) > 0.8
    assert all(Image.open(out / name).width >= 1000 for name in ("curves.png", "worst-1.jpg"))
    assert "is finished" in run("train", "--resume", out).stderr


def test_two_processes_share_the_training(discs, tmp_path):
    script = """
import sys, torch
from pathlib import Path
from yolov8b_star.training.trainer import Checkpoint, Job, Trainer
from yolov8b_star.training.models import build_model
job = Job(data=[sys.argv[1]], shares=[1], any_colour=False, rate=4e-3, minutes=0.03)
Trainer(job, Checkpoint(build_model("swin-n", 1), "swin-n", ["a"]), [torch.device("cpu")] * 2).run(Path(sys.argv[2]))
"""
    result = subprocess.run(
        [sys.executable, "-c", script, discs, tmp_path], capture_output=True, text=True, timeout=600
    )
    assert (result.returncode, "Traceback" in result.stderr) == (0, False), result.stderr
    crops_seen = Job.load(tmp_path).crops
    assert (crops_seen > 0, crops_seen % 32) == (True, 0)
    trained = Checkpoint.load(tmp_path / "detector.safetensors").network
    assert not torch.equal(next(trained.parameters()), next(build_model("swin-n", 1).parameters()))


def test_export_without_data_gives_floats_that_agree_with_the_shipped_int8(renders, tmp_path):
    report = json.loads(run("export", "--json", "--out", tmp_path).stdout)
    rgb = np.array(Image.open(renders / "images/val/9_0.jpg"))
    floats, int8 = Detector(report["weights"], 0.6)(rgb), Detector()(rgb)
    assert not report["int8"]
    assert np.median(overlap(floats.boxes_xyxy, int8.boxes_xyxy).max(axis=1)) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "resnet"], "use one of swin-n"),
        (["--shares", 1, 2], "one for each"),
        (["--start", __file__], "not a checkpoint"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_written(discs, tmp_path, options, message):
    result = run("train", discs, *options, cwd=tmp_path)
    assert (result.returncode, message in result.stderr, list(tmp_path.iterdir())) == (1, True, [])
