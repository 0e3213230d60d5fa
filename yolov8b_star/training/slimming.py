"""Removing whole channels from a network, and rebuilding such a network from its tensors."""

from collections.abc import Iterator

import torch
import torch_pruning
from torch import Tensor, nn
from torch_pruning.ops import OPTYPE

BLOCK = 8
"""Channels go in blocks, since a CPU works on that many at once."""
MAX_SHARE = 1 / 3
"""Of a layer's channels, in one round."""
_FIXED = {OPTYPE.RESHAPE, OPTYPE.SPLIT, OPTYPE.SLICE, OPTYPE.LINEAR, OPTYPE.LN, OPTYPE.GN}
"""Channels that reach one of these stay: they are outputs, or are split, shuffled or attended to by number."""


class _Graph(torch_pruning.DependencyGraph):
    """Takes no reshape for a flattening. That guess divides by zero at ShuffleNet's, and none is pruned through."""

    _2d_4d = property(lambda _: False, lambda *_: None)


def count_parameters(network: nn.Module) -> int:
    return sum(each.numel() for each in network.parameters())


def slim(network: nn.Module, count: int) -> None:
    """Remove about `count` parameters, or as many as can go.

    Channels are judged by their batch norms' scales, or by their weights where they have none, against the others of
    their layer. Among equals, those that hold more parameters go first.
    """
    graph = _Graph().build_dependency(network.eval(), torch.zeros(1, 3, 160, 160), verbose=False)
    scale, magnitude = torch_pruning.importance.BNScaleImportance(), torch_pruning.importance.GroupMagnitudeImportance()
    blocks = []
    for group in _free_groups(network, graph):
        worth, root = scale(group), group[0].dep.target.module
        worth = magnitude(group) if worth is None else worth
        order, saved = worth.argsort(), _parameters_of(group, graph) / len(worth) * BLOCK
        for start in range(0, min(len(worth) - 2 * BLOCK + 1, max(1, int(MAX_SHARE * len(worth)) - BLOCK + 1)), BLOCK):
            channels = order[start : start + BLOCK]
            blocks.append((float(worth[channels].mean()) ** 2 / saved**0.5, saved, root, channels.tolist()))
    doomed: dict[nn.Module, list[int]] = {}
    for _, saved, root, channels in sorted(blocks, key=lambda block: block[0]):
        if count > 0:
            count -= int(saved)
            doomed.setdefault(root, []).extend(channels)
    for root, channels in doomed.items():
        graph.get_pruning_group(root, torch_pruning.prune_conv_out_channels, channels).prune()


def _free_groups(network: nn.Module, graph: torch_pruning.DependencyGraph) -> Iterator[torch_pruning.Group]:
    """Each set of layers that must lose the same channels, if it can."""
    seen: set[nn.Module] = set()
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.groups == 1 and layer in graph.module2node and layer not in seen:
            try:
                group = graph.get_pruning_group(
                    layer, torch_pruning.prune_conv_out_channels, [*range(len(layer.weight))]
                )
            except IndexError:  # It cannot follow ShuffleNet's splits, whose channels would stay anyway.
                continue
            losing = [link.target for link, _ in group if graph.is_out_channel_pruning_fn(link.handler)]
            seen.update(node.module for node in losing)
            if not any(node.type in _FIXED for node in losing):
                yield group


def _parameters_of(group: torch_pruning.Group, graph: torch_pruning.DependencyGraph) -> float:
    total = 0.0
    for link, channels in group:
        if isinstance(layer := link.target.module, nn.Conv2d):
            width = layer.out_channels if graph.is_out_channel_pruning_fn(link.handler) else layer.in_channels
            total += layer.weight.numel() * len(channels) / width
    return total


def fit_to(network: nn.Module, tensors: dict[str, Tensor]) -> None:
    """Load tensors, giving each convolution and batch norm the width that they have."""
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
            for key, own in layer.state_dict(keep_vars=True).items():
                own.data = torch.empty_like(tensors[f"{name}.{key}"], dtype=own.dtype)
        if isinstance(layer, nn.Conv2d):
            layer.groups = len(layer.weight) if layer.groups == layer.out_channels > 1 else layer.groups
            layer.out_channels, layer.in_channels = len(layer.weight), layer.weight.shape[1] * layer.groups
        elif isinstance(layer, nn.BatchNorm2d):
            layer.num_features = len(layer.weight)
    network.load_state_dict(tensors)
