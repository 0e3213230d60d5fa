import statistics

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from yolov8b_star.bench.occlusion import _pictures, recall_by_visibility
from yolov8b_star.config import SimConfig
from yolov8b_star.images import read_rgb
from yolov8b_star.network import shipped
from yolov8b_star.perception.accuracy import SCORE_FLOOR, accuracy
from yolov8b_star.perception.dataset import DataSet
from yolov8b_star.perception.detector import Detector
from yolov8b_star.perception.evaluation import compare
from yolov8b_star.training.checkpoint import Checkpoint
from yolov8b_star.values import Detections

KEYS = ("precision", "recall", "map50", "map50_95")


def boxes(rows, labels, scores=None):
    scores = np.linspace(0.9, 0.5, len(rows)) if scores is None else scores
    return Detections(np.array(rows, float).reshape(-1, 4), scores, tuple(labels))


@pytest.fixture(scope="module")
def validator(tmp_path_factory):
    from ultralytics.models.yolo.detect import DetectionValidator  # After the project has switched it offline.

    return DetectionValidator(save_dir=tmp_path_factory.mktemp("validator"))


def by_ultralytics(validator, found, truth):
    from ultralytics.utils.metrics import ap_per_class

    def tensors(image):
        return {"bboxes": torch.tensor(image.boxes_xyxy), "cls": torch.tensor([ord(name[0]) for name in image.labels])}

    hits = np.vstack([validator._process_batch(*map(tensors, pair))["tp"] for pair in zip(found, truth, strict=True)])
    guessed, true = (np.hstack([tensors(image)["cls"] for image in images]) for images in (found, truth))
    _, _, precision, recall, _, areas, *_ = ap_per_class(
        hits, np.hstack([each.scores for each in found]), guessed, true
    )
    return np.column_stack([precision, recall, areas[:, 0], areas.mean(axis=1)])


@given(seed=st.integers(0, 10**6))
def test_figures_agree_with_ultralytics_on_the_same_boxes(validator, seed):
    random, found, truth = np.random.default_rng(seed), [], []
    for count in [8, *random.integers(0, 12, 5)]:
        corners = random.uniform(0, 200, (count, 2))
        true, labels = (
            np.hstack([corners, corners + random.uniform(25, 120, (count, 2))]),
            random.choice([*"abc"], count),
        )
        picks = random.integers(count or 1, size=2 * count)
        guessed = np.where(random.random(len(picks)) < 0.8, labels[picks], "a")
        scores = -np.sort(-random.random(len(picks)))
        found.append(boxes(true[picks] + random.normal(0, 4, (len(picks), 4)), guessed, scores))
        truth.append(boxes(true, labels))
    figures, expected = accuracy(found, truth), by_ultralytics(validator, found, truth)
    assert np.array([[row[key] for key in KEYS] for row in figures["classes"].values()]) == pytest.approx(
        expected, abs=1e-4
    )
    assert [figures[key] for key in KEYS] == pytest.approx(expected.mean(axis=0), abs=1e-4)


def test_eval_agrees_with_ultralytics_running_the_checkpoint(validator, renders):
    """Theirs has its own decoding and suppression, in floats."""
    network, samples = (
        Checkpoint.load(shipped("detector.safetensors")).network.eval(),
        DataSet(renders / "data.yaml").read("val"),
    )
    _, found, truth = compare(Detector(min_score=SCORE_FLOOR), samples, ["fruit"])
    validator.nc, validator.end2end, validator.args.conf, theirs = 1, False, SCORE_FLOOR, []
    for sample in samples:
        with torch.no_grad():
            kept = validator.postprocess(
                network(torch.from_numpy(read_rgb(sample.image)).permute(2, 0, 1)[None] / 255)
            )[0]
        theirs.append(
            boxes(kept["bboxes"].numpy().clip(0, (640, 480) * 2), ["fruit"] * len(kept["conf"]), kept["conf"].numpy())
        )
    ours, other = [accuracy(found, truth)[key] for key in KEYS], by_ultralytics(validator, theirs, truth)[0].tolist()
    assert ours[2:] == pytest.approx(other[2:], abs=0.02)
    # F1 is flat at its top, so precision and recall may trade places a little.
    assert statistics.harmonic_mean(ours[:2]) == pytest.approx(statistics.harmonic_mean(other[:2]), abs=0.02)


def test_each_size_counts_only_its_own_boxes():
    small, large = [0, 0, 10, 10], [100, 0, 200, 100]
    found = boxes([[50, 50, 60, 60], large, small], "aaa")  # The best box is small and false.
    sizes = accuracy([found], [boxes([small, large], "aa")])["sizes"]
    assert {name: row["map50"] for name, row in sizes.items()} == pytest.approx({"small": 0.5, "large": 1}, abs=0.006)


def test_finding_nothing_scores_zero():
    assert accuracy([boxes([], "")], [boxes([[0, 0, 9, 9]], "a")])["map50"] == 0


def test_recall_is_taken_where_false_boxes_begin_to_tell():
    scenario = SimConfig(seed=3)
    views = {rgb.tobytes(): (outlines, shares) for rgb, outlines, shares, _ in _pictures(scenario)}

    def oracle(rgb):
        """Half-visible fruit first, then a flood of false boxes, then the others."""
        outlines, shares = views[rgb.tobytes()]
        rows = np.vstack([outlines[shares >= 0.5], np.tile([0, 0, 2, 2], (50, 1)), outlines[shares < 0.5]])
        return boxes(
            rows, "a" * len(rows), np.repeat([0.9, 0.5, 0.1], [(shares >= 0.5).sum(), 50, (shares < 0.5).sum()])
        )

    assert recall_by_visibility(oracle, [scenario])["recall"] == {"half_or_more": 1, "quarter_to_half": 0}
