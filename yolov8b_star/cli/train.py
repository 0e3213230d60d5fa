"""The `train`, `prune`, `export`, `models` and `train-sway` commands."""

import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import new_folder
from yolov8b_star.network import shipped
from yolov8b_star.perception.bags import recorded_tracks
from yolov8b_star.perception.dataset import DataSet
from yolov8b_star.perception.evaluation import label_names
from yolov8b_star.training import sway
from yolov8b_star.training.checkpoint import Checkpoint
from yolov8b_star.training.devices import choose_devices
from yolov8b_star.training.job import CHECKPOINT_FILE, Job
from yolov8b_star.training.models import DEFAULT_MODEL, MODELS, build_model, find_model, measure_model
from yolov8b_star.training.pruning import Pruning, checkpoint_of
from yolov8b_star.training.release import DETECTOR_FILE, REPORT_FILE, release
from yolov8b_star.training.trainer import Trainer

MINUTES, ROUND_MINUTES = 15.0, 5.0
REMOVE, MAX_LOSS = 0.5, 0.01
FINE_TUNING_RATE = 0.5
"""Of the model's rate, when training starts from a checkpoint."""


def train(arguments: Namespace) -> None:
    """Train on the data sets' train splits, and write a checkpoint, the detector and its plots."""
    devices = choose_devices(arguments.device)
    job, weights = _resumed(arguments) if arguments.resume else _planned(arguments)
    trainer = Trainer(job, weights, devices)
    folder = arguments.resume or new_folder(arguments.out, "train")
    with _resumable("train", folder):
        if job.minutes_done < job.minutes:
            weights = trainer.run(folder)
        _print(release(weights, trainer.data_sets, folder), folder, arguments.json)


def prune(arguments: Namespace) -> None:
    """Prune in rounds, and write the smallest detector that kept its accuracy."""
    devices = choose_devices(arguments.device)
    if folder := arguments.resume:
        _require_unfinished(arguments, ("weights", "remove", "max_loss"))
        pruning = Pruning.load(folder)
    else:
        weights, data_sets = _checked(arguments)
        if not data_sets:
            raise HarvestError("give a DATA.yaml to fine-tune on, or --resume DIR")
        if len(weights.labels) > 1 and any(data.names != weights.labels for data in data_sets):
            raise HarvestError(f"the data must name the detector's classes, in order: {', '.join(weights.labels)}")
        job = Job(
            data=[path.absolute() for path in arguments.data],
            shares=_shares(data_sets),
            any_colour=any(data.names != weights.labels for data in data_sets),
            rate=FINE_TUNING_RATE * find_model(weights.model).rate,
            minutes=arguments.minutes or ROUND_MINUTES,
        )
        max_loss = MAX_LOSS if arguments.max_loss is None else arguments.max_loss
        pruning = Pruning(job=job, remove=arguments.remove or REMOVE, max_loss=max_loss)
        pruning.begin(weights, folder := new_folder(arguments.out, "prune"))
    with _resumable("prune", folder):
        weights = checkpoint_of(folder, kept := pruning.run(folder, devices))
        weights.save(folder / CHECKPOINT_FILE)
        report = release(weights, [DataSet(path) for path in pruning.job.data], folder)
    removed = 1 - pruning.rounds[kept].parameters / pruning.rounds[0].parameters
    why = "" if kept == len(pruning.rounds) - 1 else "; the next lost too much, so give more --minutes or --max-loss"
    print(f"Kept round {kept}, with {removed:.0%} of the parameters removed{why}", file=sys.stderr)
    _print(report | {"kept": kept, "rounds": [each.model_dump() for each in pruning.rounds]}, folder, arguments.json)


@contextmanager
def _resumable(command: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(f"Saved. To go on: {command} --resume {shlex.quote(str(folder))}", file=sys.stderr)
        raise


def _require_unfinished(arguments: Namespace, settings: Sequence[str]) -> None:
    if arguments.data or any(getattr(arguments, name) is not None for name in ("minutes", "out", *settings)):
        raise HarvestError("--resume goes on with the run's own settings; give nothing else but --device")
    if (arguments.resume / REPORT_FILE).exists():
        raise HarvestError(f"{arguments.resume}: is finished; to go further, start anew from its {CHECKPOINT_FILE}")


def _shares(data_sets: Sequence[DataSet]) -> list[float]:
    return [len(data.read("train")) ** 0.5 for data in data_sets]


def _resumed(arguments: Namespace) -> tuple[Job, Checkpoint]:
    _require_unfinished(arguments, ("model", "start", "label", "shares"))
    job, weights = Job.load(arguments.resume), Checkpoint.load(arguments.resume / CHECKPOINT_FILE)
    for path in job.data:
        if not job.any_colour and DataSet(path).names != weights.labels:
            raise HarvestError(f"{path}: no longer names {', '.join(weights.labels)}; restore them, or train anew")
    return job, weights


def _planned(arguments: Namespace) -> tuple[Job, Checkpoint]:
    if not arguments.data:
        raise HarvestError("give a DATA.yaml to train on, or --resume DIR")
    data_sets = [DataSet(path) for path in arguments.data]
    if not arguments.label and any(data.names != data_sets[0].names for data in data_sets):
        raise HarvestError("the data sets name different classes; give them the same names, or merge them with --label")
    shares = arguments.shares or _shares(data_sets)
    if len(shares) != len(data_sets):
        raise HarvestError(f"--shares has {len(shares)} numbers; give one for each of the {len(data_sets)} data sets")
    labels, model = [arguments.label] if arguments.label else data_sets[0].names, arguments.model or DEFAULT_MODEL
    start = arguments.start or (shipped(CHECKPOINT_FILE) if model == DEFAULT_MODEL else None)
    if start in (None, "scratch"):
        weights, rate = Checkpoint(build_model(model, len(labels), pretrained=not start), model, labels), 1.0
    else:
        weights, rate = Checkpoint.load(Path(start)).relabelled(labels), FINE_TUNING_RATE
        if arguments.model not in (None, weights.model):
            raise HarvestError(f"{start}: holds {weights.model}, not {arguments.model}; leave out --model")
    job = Job(
        data=[path.absolute() for path in arguments.data],
        shares=shares,
        any_colour=bool(arguments.label),
        rate=rate * find_model(weights.model).rate,
        minutes=arguments.minutes or MINUTES,
    )
    return job, weights


def export(arguments: Namespace) -> None:
    """Write a checkpoint as ONNX files."""
    weights, data_sets = _checked(arguments)
    folder = new_folder(arguments.out, "export")
    _print(release(weights, data_sets, folder), folder, arguments.json)


def _checked(arguments: Namespace) -> tuple[Checkpoint, list[DataSet]]:
    weights = Checkpoint.load(arguments.weights or shipped(CHECKPOINT_FILE))
    data_sets = [DataSet(path) for path in arguments.data]
    for data in data_sets:  # Bad data is refused before anything is written.
        label_names(data.names, weights.labels)
        data.read("train"), data.read(data.checking_split)
    return weights, data_sets


def _print(report: dict[str, Any], folder: Path, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"weights": str(folder / DETECTOR_FILE), **report}))
        return
    for each in report["data"]:
        scores = f"{each['float']['map50']:.3f} in floats and {each['int8']['map50']:.3f} in int8"
        print(f"{each['data']}: mAP50 on {each['images']} {each['split']} images is {scores}")
    why = "int8 loses too much" if report["data"] else "int8 needs a DATA.yaml to calibrate on"
    print(f"Wrote {folder / DETECTOR_FILE}, in {'int8' if report['int8'] else f'floats, since {why}'}")


def models(arguments: Namespace) -> None:
    """List the models with their sizes."""
    rows = [measure_model(name) for name in tqdm(MODELS, "measuring", leave=False, disable=None)]
    lines = [f"{row['name']:22}{row['parameters']:>12,}{row['gflops']:8.2f}" for row in rows]
    print(json.dumps(rows) if arguments.json else "\n".join([f"{'name':22}{'parameters':>12}{'GFLOPs':>8}", *lines]))


def train_sway(arguments: Namespace) -> None:
    """Train a sway predictor and write it."""
    if arguments.bags and arguments.model != "bilstm":
        raise HarvestError("recorded tracks fine-tune the shipped BiLSTM; leave out --model")
    recordings = [recorded_tracks(path) for path in arguments.bags]
    for path, frames in zip(arguments.bags, recordings, strict=True):
        if not frames or frames[-1].stamp - frames[0].stamp < sway.MIN_RECORDED_SECONDS:
            raise HarvestError(f"{path}: holds under {sway.MIN_RECORDED_SECONDS:.0f} s of tracks; record for longer")
    folder = new_folder(arguments.out, "train-sway")
    if recordings:
        before, after = sway.train_on_recordings(recordings, arguments.steps, folder)
        print(f"Held-out error 0.5 s ahead: {1000 * before:.1f} mm as shipped, {1000 * after:.1f} mm after training")
    else:
        sway.train_on_simulation(arguments.model, arguments.steps, folder)
    print(f"Wrote {folder / 'sway.onnx'}")
