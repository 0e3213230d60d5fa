"""Pictures of how training went, and of what the result gets most wrong."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from yolov8b_star.files import write_whole
from yolov8b_star.images import read_rgb
from yolov8b_star.perception.accuracy import match
from yolov8b_star.perception.boxes import fitting_scale, rescale
from yolov8b_star.training.job import Job
from yolov8b_star.values import MIN_SCORE, Detections

ROWS, COLUMNS = 2, 3
COLOURS = {"found": "white", "missed": "cyan", "false": "magenta"}


def plot_curves(job: Job, path: Path) -> None:
    """The loss, and each data set's mAP50, against time."""
    figure = Figure((10, 4), layout="constrained")
    loss, score = figure.subplots(1, 2)
    minutes = [check.minutes for check in job.checks]
    loss.plot(minutes, [check.loss for check in job.checks], ".-")
    lines = score.plot(minutes, [check.map50 for check in job.checks], ".-")
    for text in score.legend(lines, ["/".join(data.parts[-2:]) for data in job.data]).get_texts():
        text.set_parse_math(False)
    for axes, name in ((loss, "Training loss"), (score, "mAP50")):
        axes.set(xlabel="Minutes", title=name, xlim=(0, None))
        axes.grid(alpha=0.3)
    _save(figure, path)


def plot_pruning(rounds: Sequence[tuple[int, float, float]], path: Path) -> None:
    """Accuracy against latency, from each round's parameters, mAP50 and milliseconds."""
    figure = Figure((7, 4.5), layout="constrained")
    axes, (_, scores, latencies) = figure.subplots(), zip(*rounds, strict=True)
    axes.plot(latencies, scores, "o-")
    for number, (parameters, score, latency) in enumerate(rounds):
        axes.annotate(f"{number}: {parameters / 1e6:.2f} M", (latency, score), (5, 5), textcoords="offset points")
    axes.set(xlabel="Latency in floats, ms", ylabel="mAP50", title="Each round, with its parameters")
    axes.margins(0.15)
    axes.grid(alpha=0.3)
    _save(figure, path)


def plot_worst(images: Sequence[Path], found: Sequence[Detections], truth: Sequence[Detections], path: Path) -> None:
    """The images with most missed and false boxes at the default score."""
    verdicts = []
    for guess, answer in zip(found, truth, strict=True):
        sure = guess.scores >= MIN_SCORE
        boxes, claims = guess.boxes_xyxy[sure], match(guess, answer)[sure, 0]
        missed = np.delete(answer.boxes_xyxy, claims[claims >= 0], axis=0)
        verdicts.append({"found": boxes[claims >= 0], "missed": missed, "false": boxes[claims < 0]})
    worst = np.argsort([-len(each["missed"]) - len(each["false"]) for each in verdicts], kind="stable")
    figure = Figure((5 * COLUMNS, 5 * ROWS), layout="constrained")
    for place, index in enumerate(worst[: ROWS * COLUMNS], 1):
        rgb, axes = read_rgb(images[index]), figure.add_subplot(ROWS, COLUMNS, place, xticks=[], yticks=[])
        axes.imshow(rescale(rgb, fitting_scale(rgb))[0], extent=(0, rgb.shape[1], rgb.shape[0], 0))
        axes.set_title(images[index].name[-50:], parse_math=False)
        for verdict, boxes in verdicts[index].items():
            for box in boxes:
                axes.add_patch(Rectangle(box[:2], *(box[2:] - box[:2]), fill=False, color=COLOURS[verdict]))
    keys = [Patch(facecolor=colour, edgecolor="grey", label=verdict) for verdict, colour in COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=path.suffix[1:])
    write_whole(path, buffer.getvalue())
