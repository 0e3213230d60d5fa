"""CSV files with named columns, however a spreadsheet has saved them."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from yolov8b_star.errors import HarvestError
from yolov8b_star.files import read_text

MAX_BYTES = 5_000_000


@dataclass(frozen=True)
class Row:
    """Cells by the lower-case names of their columns, and the file and line for messages."""

    place: str
    cells: dict[str, str]

    def number(self, column: str) -> float:
        text = self.cells.get(column, "")
        try:
            value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            raise HarvestError(f"{self.place}: {column} is {text[:40]!r}; give a number") from None
        if not math.isfinite(value):
            raise HarvestError(f"{self.place}: {column} is {text}; give a finite number")
        return value


def read_table(path: Path, what: str, columns: Sequence[str], max_rows: int) -> list[Row]:
    """The rows under the first line that names all of `columns`."""
    lines = read_text(path, what, MAX_BYTES).splitlines()
    header_at, separator, header = _find_header(lines, columns, path)
    rows = []
    for number, line in enumerate(lines[header_at + 1 :], header_at + 2):
        cells, place = _cells(line, separator), f"{path}, line {number}"
        if not any(cells):
            continue
        if any(cells[len(header) :]):
            raise HarvestError(f"{place}: more values than columns; with decimal commas, separate by semicolons")
        rows.append(Row(place, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))))
        if len(rows) > max_rows:
            raise HarvestError(f"{path}: over the limit of {max_rows} rows for a {what} file; split it")
    if not rows:
        raise HarvestError(f"{path}: has no rows under its header; add the {what}")
    return rows


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])]


def _find_header(lines: list[str], columns: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:100]):
        for separator in ",;\t| ":
            names = [name.lower() for name in _cells(line.lstrip("# "), separator)]
            if all(names.count(column) == 1 for column in columns):
                return number, separator, names
    raise HarvestError(f"{path}: no header row; it needs each of the columns {','.join(columns)} once")
