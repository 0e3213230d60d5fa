"""A detector's trainable weights, and the safetensors file that holds them."""

import re
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import require_file, write_whole
from yolov8b_star.network import MAX_BYTES, METADATA_KEY, describe, read_facts
from yolov8b_star.training.models import build_model, find_model
from yolov8b_star.training.slimming import fit_to

UNNAMED_MODEL = "swin-n1"
"""The model of checkpoints that name none."""
CLASSIFIER = re.compile(r"(cv3\.\d\.2|\.classes|\.cls_logits)\.(weight|bias)$")
"""The tensors that have a row for each class."""


@dataclass(frozen=True)
class Checkpoint:
    """A network, the name by which `build_model` knows it, and the names of its classes."""

    network: torch.nn.Module
    model: str
    labels: list[str]

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        require_file(path, "weights", MAX_BYTES)
        unreadable = HarvestError(f"{path}: not a checkpoint; give the detector.safetensors that `train` wrote")
        try:
            with safetensors.safe_open(path, "pt") as file:
                facts = read_facts((file.metadata() or {}).get(METADATA_KEY), "detector", path)
            model = facts.get("model", UNNAMED_MODEL)
            network = build_model(model, len(facts["labels"]))
            fit_to(network, safetensors.torch.load_file(path))
        except (safetensors.SafetensorError, RuntimeError, KeyError):
            raise unreadable from None
        return cls(network, model, facts["labels"])

    @property
    def metadata(self) -> dict[str, str]:
        return describe("detector", model=self.model, labels=self.labels, nms=find_model(self.model).nms)

    def save(self, path: Path) -> None:
        tensors = {name: tensor.contiguous() for name, tensor in self.network.state_dict().items()}
        write_whole(path, safetensors.torch.save(tensors, self.metadata))

    def relabelled(self, labels: list[str]) -> "Checkpoint":
        """The same knowledge for other classes. Each starts as its namesake, or else as the mean of the old ones."""
        network, stored = build_model(self.model, len(labels)), self.network.state_dict()
        namesakes = [self.labels.index(label) if label in self.labels else None for label in labels]
        for name in filter(CLASSIFIER.search, stored):
            old = stored[name].unflatten(0, (-1, len(self.labels)))  # By anchor, where a cell has several.
            rows = [old.mean(1) if number is None else old[:, number] for number in namesakes]
            stored[name] = torch.stack(rows, 1).flatten(0, 1)
        fit_to(network, stored)
        return Checkpoint(network, self.model, labels)
