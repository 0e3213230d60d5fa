"""Training the detector within a time budget."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from tqdm import tqdm
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.torch_utils import ModelEMA

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import require_file, write_whole
from yolov8b_star.network import MAX_BYTES, METADATA_KEY, describe, read_facts
from yolov8b_star.training.crops import CROP, Crops
from yolov8b_star.training.swin_yolo import build_detector

BATCH = 16
LEARNING_RATE = 3e-3
WARM_UP = 0.03
CHECKPOINT_PERIOD = 60.0


def save_checkpoint(model: DetectionModel, labels: list[str], path: Path) -> None:
    """Write the weights that training can start from."""
    tensors = {name: tensor.contiguous() for name, tensor in model.state_dict().items()}
    write_whole(path, safetensors.torch.save(tensors, describe("detector", labels=labels)))


def load_checkpoint(path: Path, class_count: int) -> DetectionModel:
    """A model that starts from a checkpoint. With another number of classes, its last layers start afresh."""
    require_file(path, "weights", MAX_BYTES)
    try:
        with safetensors.safe_open(path, "pt") as file:
            read_facts((file.metadata() or {}).get(METADATA_KEY), "detector", path)
    except safetensors.SafetensorError:
        raise HarvestError(f"{path}: not a checkpoint; give the detector.safetensors that `train` wrote") from None
    model = build_detector(class_count)
    own, stored = model.state_dict(), safetensors.torch.load_file(path)
    model.load_state_dict({name: stored[name] if stored[name].shape == own[name].shape else own[name] for name in own})
    return model


def train_detector(
    model: DetectionModel, sources: Sequence[Crops], labels: list[str], minutes: float, checkpoint: Path
) -> DetectionModel:
    """Train on crops from each source in proportion to the root of its size; return the averaged model."""
    random = np.random.default_rng(0)
    shares = np.sqrt([len(source.images) for source in sources])
    model = model.train().to(memory_format=torch.channels_last)
    criterion, average = model.init_criterion(), ModelEMA(model, decay=0.998, tau=300)
    matrices, others = ([p for p in model.parameters() if (p.ndim > 1) == wanted] for wanted in (True, False))
    groups = [{"params": matrices, "weight_decay": 0.05}, {"params": others, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    has_bf16 = torch.cpu._is_avx512_bf16_supported()
    began = saved = time.monotonic()
    with tqdm(
        total=round(minutes * 60), bar_format="training {l_bar}{bar}| {remaining} left{postfix}", mininterval=5
    ) as bar:
        while (progress := (time.monotonic() - began) / (minutes * 60)) < 1:
            for group in optimizer.param_groups:
                group["lr"] = LEARNING_RATE * min(progress / WARM_UP, 0.505 + 0.495 * math.cos(math.pi * progress))
            chosen = random.choice(len(sources), BATCH, p=shares / shares.sum())
            images, targets = _batch([sources[index] for index in chosen], len(labels) == 1)
            with torch.autocast("cpu", torch.bfloat16, enabled=has_bf16):
                outputs = model(images)
            loss = criterion(
                {**outputs, "boxes": outputs["boxes"].float(), "scores": outputs["scores"].float()}, targets
            )
            optimizer.zero_grad()
            loss[0].sum().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0)
            optimizer.step()
            average.update(model)
            bar.set_postfix(crops=average.updates * BATCH, loss=f"{loss[0].sum().item() / BATCH:.2f}", refresh=False)
            bar.update(int(progress * bar.total) - bar.n)
            if time.monotonic() - saved > CHECKPOINT_PERIOD:
                save_checkpoint(average.ema, labels, checkpoint)
                saved = time.monotonic()
    save_checkpoint(average.ema, labels, checkpoint)
    return average.ema


def _batch(sources: Sequence[Crops], one_class: bool) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    images, boxes, classes = zip(*(source.draw() for source in sources), strict=True)
    corners = np.concatenate(boxes) / CROP
    targets = {
        "batch_idx": np.repeat(np.arange(len(images)), [len(each) for each in boxes]),
        "cls": np.concatenate(classes) * (not one_class),
        "bboxes": np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]),
    }
    pixels = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255
    return pixels, {name: torch.from_numpy(values).float() for name, values in targets.items()}
