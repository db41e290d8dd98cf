"""The array models of the benchmark, which every side steps: their tables, their model files and their checks."""

import json
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CHAINS = (1, 4, 256, 4096)
# Before it is timed, a side must bring this many chains to the loss that the work names.
CHECKED_CHAINS = 4


@dataclass(frozen=True)
class ArrayWork:
    name: str
    # "sgld", "mala", "net" or "lattice".
    kind: str
    step_size: float
    table: Any = None
    batch: int = 32
    # A net's hidden units, or a lattice's side.
    width: int = 0
    checked_steps: int = 2000

    @property
    def features(self) -> int:
        return int(self.table.shape[1] - 1)

    @property
    def classes(self) -> int:
        return int(self.table[:, -1].max()) + 1

    def model(self) -> str:
        if self.kind == "lattice":
            gaps = "(roll(phi, 1, axis=0) - phi)^2 + (roll(phi, 1, axis=1) - phi)^2"
            potential = f"sum(({gaps} + phi^2) / 2 + phi^4 / 4)"
            return f"potential = '{potential}'\ndiffusion = 'sqrt(2)'\nvariables.phi = {[self.width] * 2}"
        count = self.features
        if self.kind == "net":
            shapes = f"variables.A = {[self.width, count]}\nvariables.B = {[self.classes, self.width]}"
            return f"loss = 'logsumexp(z) - z[row[{count}]]'\n{shapes}\ndefine.z = 'B @ tanh(A @ row[0:{count}] / 16)'"
        density = f"log_prior = '-sum(x^2) / 2'\nlog_likelihood = 'row[{count}] * z - softplus(z)'"
        return f"dimension = {count + 1}\n{density}\ndefine.z = 'row[0:{count}] @ x[0:{count}] + x[{count}]'"

    def flags(self) -> list[str]:
        of_kind = {
            "sgld": f"--batch {self.batch}",
            "mala": "--scheme mala",
            "net": f"--batch {self.batch} --spread 0.1",
        }
        return ["--step-size", str(self.step_size), *of_kind.get(self.kind, "").split()]

    def check(self, loss: float) -> None:
        """A side that takes other steps, or fewer, ends at another loss."""
        if self.kind == "lattice":
            # Each site holds about half a unit of energy.
            least, most = 0.47 * self.width**2, 0.55 * self.width**2
        elif self.kind == "net":
            least, most = 0.005, 0.3
        else:
            least = least_energy(self.table)
            most = least + 1.5 * self.table.shape[1]
        if not least < loss < most:
            raise SystemExit(f"{self.name}: the loss is {loss}, and should be from {least} to {most}")


def least_energy(table: Any) -> float:
    """Of a logistic regression's posterior, by Newton's method."""
    inputs, labels = np.column_stack([table[:, :-1], np.ones(len(table))]), table[:, -1]
    x = np.zeros(inputs.shape[1])
    for _ in range(20):
        chances = 1 / (1 + np.exp(-inputs @ x))
        hessian = inputs.T * (chances * (1 - chances)) @ inputs + np.eye(len(x))
        x -= np.linalg.solve(hessian, inputs.T @ (chances - labels) + x)
    return float(x @ x / 2 + np.sum(np.logaddexp(0, inputs @ x) - labels * (inputs @ x)))


def regression_table(rows: int, features: int) -> Any:
    draw = np.random.default_rng(0)
    inputs = draw.normal(size=(rows, features))
    odds = inputs @ draw.normal(size=features) / math.sqrt(features)
    return np.column_stack([inputs, draw.logistic(size=rows) < odds])


def class_table(rows: int, features: int, classes: int) -> Any:
    draw = np.random.default_rng(0)
    labels = draw.integers(classes, size=rows)
    centres = draw.normal(size=(classes, features)) * 24 / math.sqrt(features)
    return np.column_stack([centres[labels] + 5 * draw.normal(size=(rows, features)), labels])


def array_works(other_sizes: bool) -> list[ArrayWork]:
    """LANGEVIN_BENCH_CREDIT and LANGEVIN_BENCH_DIGITS name the real tables. Synthetic ones of their shapes stand in."""

    def table(variable: str, stand_in: Any) -> Any:
        path = os.environ.get(variable)
        return np.loadtxt(Path(path), delimiter=",", skiprows=1) if path else stand_in

    if other_sizes:
        wide = regression_table(5000, 100)
        return [
            ArrayWork("sgld 101-d, batch 100", "sgld", 2e-5, wide, batch=100),
            ArrayWork("mala 101-d, 5000 rows", "mala", 1e-4, wide),
            ArrayWork("net 200-100-5, batch 50", "net", 0.02, class_table(3000, 200, 5), batch=50, width=100),
            ArrayWork("lattice 30x30", "lattice", 0.02, width=30),
            ArrayWork("lattice 150x150", "lattice", 0.02, width=150),
        ]
    credit = table("LANGEVIN_BENCH_CREDIT", regression_table(1000, 24))
    return [
        ArrayWork("sgld credit", "sgld", 1e-4, credit),
        ArrayWork("mala credit", "mala", 1e-3, credit),
        ArrayWork("net 64-32-10", "net", 0.1, table("LANGEVIN_BENCH_DIGITS", class_table(1797, 64, 10)), width=32),
        ArrayWork("lattice 64x64", "lattice", 0.02, width=64),
    ]


def rate_of(run: Callable[[int], object], chains: int, seconds: float) -> float:
    """The particle-steps a second of one call that takes most of so many seconds. `run` takes the steps."""
    steps = 1
    while True:
        started = time.perf_counter()
        run(steps)
        took = time.perf_counter() - started
        if took > 0.7 * seconds:
            return chains * steps / took
        steps = math.ceil(steps * min(seconds / took, 30))


def report_rate(work: ArrayWork, chains: int, side: str, rate: float) -> None:
    cell = {"work": f"arrays {work.name}, {chains} chains", "side": side, "rate": rate, "unit": "particle-steps/s"}
    print(json.dumps(cell | {"setting": os.environ.get("XLA_FLAGS")}), flush=True)
