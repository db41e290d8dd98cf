"""Writes the synthetic tables of the built-in array models into data/models."""

import math
import random
from pathlib import Path

MODELS = Path(__file__).parents[1] / "data" / "models"


def write(name: str, rows: list[list[float]]) -> None:
    header = [f"f{column}" for column in range(len(rows[0]) - 1)] + ["y"]
    lines = [",".join(header)] + [",".join(f"{value:g}" for value in row) for row in rows]
    (MODELS / name).write_text("\n".join(lines) + "\n")


def teacher(draw: random.Random) -> list[list[float]]:
    """512 rows of 16 normal inputs. A net of four tanh units gives y, with noise of deviation 0.1."""
    units = [[draw.gauss(0, 0.25) for _ in range(16)] for _ in range(4)]
    rows = [[round(draw.gauss(0, 1), 1) + 0 for _ in range(16)] for _ in range(512)]
    outputs = (sum(math.tanh(sum(w * f for w, f in zip(unit, row, strict=True))) for unit in units) for row in rows)
    return [[*row, round(output / 2 + draw.gauss(0, 0.1), 3)] for row, output in zip(rows, outputs, strict=True)]


def features(draw: random.Random) -> list[list[float]]:
    """256 rows of 200 signs. y is the sum of the first five, with noise of deviation 1."""
    rows = [[draw.choice((-1.0, 1.0)) for _ in range(200)] for _ in range(256)]
    return [[*row, round(sum(row[:5]) + draw.gauss(0, 1), 2)] for row in rows]


if __name__ == "__main__":
    write("teacher.csv", teacher(random.Random(1)))
    write("features.csv", features(random.Random(2)))
