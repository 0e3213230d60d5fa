"""Paired confidence intervals, by resampling whole scenarios."""

from collections.abc import Sequence

import numpy as np

from yolov8b_star.values import Array

DRAWS = 2000


def resampled_totals(*methods: Sequence[Sequence[int]]) -> list[Array]:
    """Each method has a row of counts for each scenario. Gives their totals (counts, DRAWS) over the same draws."""
    draws = np.random.default_rng(0).integers(len(methods[0]), size=(DRAWS, len(methods[0])))
    return [np.array(rows)[draws].sum(axis=1).T for rows in methods]


def interval(values: Array) -> list[float]:
    """The middle 95%."""
    return np.percentile(values, (2.5, 97.5)).round(2).tolist()
