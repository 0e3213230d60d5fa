"""Looking at a whole image, and then closer, in tiles, for as long as its fruit look small."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from yolov8b_star.perception.boxes import HEIGHT, WIDTH, Network, find_boxes, fitting_scale, rescale, suppress
from yolov8b_star.values import Array

SURE_SCORE, SMALL_PX, SMALL_SHARE = 0.3, 24, 1 / 3
"""The image is looked at again at twice the scale if no box has this score, or if this share of them is small."""
TILE_OVERLAP = 112
RIM = 4
"""A box this near to where tiles meet may be cut short. It lies whole in a neighbour, or in the look before."""


def search(network: Network, rgb: Array, min_score: float, zoom: bool, nms: bool = True) -> Array:
    """Rows as of `find_boxes`, in the image's own pixels. Zooming never enlarges the image."""
    scale, find = fitting_scale(rgb), partial(find_boxes, network, nms=nms)
    if not zoom or scale > 0.5:
        image, factors = rescale(rgb, scale)
        return find(image, min_score=min_score) / (*factors, 1, 1)
    floor = min(min_score, SURE_SCORE)
    rows = _look(find, rgb, scale, floor, np.zeros((0, 6)))
    while scale <= 0.5:
        sides = (rows[:, 2:4] - rows[:, :2]).max(axis=1) * scale
        sure = sides[rows[:, 4] >= SURE_SCORE]
        if len(sure) and np.mean(sure < SMALL_PX) < SMALL_SHARE:
            break
        scale *= 2
        too_large_for_tiles = rows[2 * sides > TILE_OVERLAP - 4 * RIM]
        rows = _look(find, rgb, scale, floor, too_large_for_tiles)
    return rows[rows[:, 4] >= min_score]


def _look(find: Callable[..., Array], rgb: Array, scale: float, min_score: float, known: Array) -> Array:
    """The known rows, merged with each tile's in turn."""
    image, factors = rescale(rgb, scale)
    height, width = image.shape[:2]
    for left, top in itertools.product(_starts(width, WIDTH), _starts(height, HEIGHT)):
        rows = find(image[top : top + HEIGHT, left : left + WIDTH], min_score)
        seams = np.array([left > 0, top > 0, left + WIDTH < width, top + HEIGHT < height])
        rows = rows[~(seams & (np.abs(rows[:, :4] - (0, 0, WIDTH, HEIGHT)) < RIM)).any(axis=1)]
        rows[:, :4] = (rows[:, :4] + (left, top) * 2) / factors
        corners = known[:, :4] * factors - (left, top) * 2
        here = (corners[:, 2:] > 0).all(axis=1) & (corners[:, :2] < (WIDTH, HEIGHT)).all(axis=1)
        known = np.vstack([known[~here], suppress(np.vstack([known[here], rows])) if here.any() else rows])
    return known[np.argsort(-known[:, 4], kind="stable")]


def _starts(length: int, tile: int) -> list[int]:
    return [*range(0, length - tile, tile - TILE_OVERLAP), max(0, length - tile)]
