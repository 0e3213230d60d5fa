"""A detector's trainable weights, and the safetensors file that holds them."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from ultralytics.nn.tasks import DetectionModel

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import require_file, write_whole
from yolov8b_star.network import MAX_BYTES, METADATA_KEY, describe, read_facts
from yolov8b_star.training.models import build_model

UNNAMED_MODEL = "swin-n1"
"""The model of checkpoints that name none."""


@dataclass(frozen=True)
class Checkpoint:
    """A network, the name by which `build_model` knows it, and the names of its classes."""

    network: DetectionModel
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
            network.load_state_dict(safetensors.torch.load_file(path))
        except (safetensors.SafetensorError, RuntimeError):
            raise unreadable from None
        return cls(network, model, facts["labels"])

    def save(self, path: Path) -> None:
        tensors = {name: tensor.contiguous() for name, tensor in self.network.state_dict().items()}
        write_whole(path, safetensors.torch.save(tensors, describe("detector", model=self.model, labels=self.labels)))

    def relabelled(self, labels: list[str]) -> "Checkpoint":
        """The same knowledge for other classes. Each starts as its namesake, or else as the mean of the old ones."""
        network, stored = build_model(self.model, len(labels)), self.network.state_dict()
        namesakes = [self.labels.index(label) if label in self.labels else None for label in labels]
        for name, tensor in stored.items():
            if ".cv3." in name and name.split(".")[-2] == "2":  # The last layer of each class head.
                rows = [tensor.mean(0) if number is None else tensor[number] for number in namesakes]
                stored[name] = torch.stack(rows)
        # Ultralytics widens the class heads for very many classes. Those layers start afresh.
        own = network.state_dict()
        network.load_state_dict(
            {name: stored[name] if stored[name].shape == own[name].shape else own[name] for name in own}
        )
        return Checkpoint(network, self.model, labels)
