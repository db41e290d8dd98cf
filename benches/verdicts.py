"""The benchmark's table of cells, and its verdict on each target, from a log."""

import math
from collections import defaultdict
from dataclasses import dataclass

from stages import Log

OURS = "langevin"
NETS = ("cnn", "vgg19")
GPU_BATCHES = (32, 64, 128, 256, 512)
CPU_BATCHES = (32, 256)
HESSIANS = ("hessian cnn 256 top 5", "hessian vgg19 128 top 1", "hessian small 2048 top 10")
SCHEMES = ("leimkuhler-matthews", "milstein", "tamed", "mala", "baoab", "badodab", "sghmc")

# A name, what was measured, and the least that meets the target.
Target = tuple[str, float, float]


@dataclass(frozen=True)
class Cell:
    work: str
    side: str
    rate: float
    unit: str
    tflops: float | None
    tiles: dict[str, float]


class Results:
    def __init__(self, log: Log) -> None:
        self.by_work: dict[str, dict[str, Cell]] = defaultdict(dict)
        # A cell that was timed again counts at its latest, and a peer that has several settings at its best.
        latest = {(line["work"], line["side"], line.get("setting")): line for line in log.having("rate")}
        for (work, side, _), line in latest.items():
            rate = math.nan if line["rate"] is None else line["rate"]
            if not rate < self.rate(work, side):
                self.by_work[work][side] = Cell(
                    work, side, rate, line["unit"], line.get("tflops"), line.get("tiles", {})
                )

    def rate(self, work: str, side: str) -> float:
        """NaN if it has not run."""
        cell = self.by_work.get(work, {}).get(side)
        return cell.rate if cell else math.nan

    def ratio(self, work: str, peer: str) -> float:
        return self.rate(work, OURS) / self.rate(work, peer)

    def lead(self, work: str) -> float:
        """Over the fastest peer."""
        peers = [side for side in self.by_work.get(work, {}) if side != OURS]
        return min((self.ratio(work, peer) for peer in peers), default=math.nan)

    def tflops(self, work: str) -> float:
        cell = self.by_work.get(work, {}).get(OURS)
        return cell.tflops if cell and cell.tflops else math.nan


def array_targets(results: Results) -> list[Target]:
    leads = {work: results.lead(work) for work in results.by_work if work.startswith("arrays ")}
    mean = math.exp(sum(map(math.log, leads.values())) / len(leads)) if leads else math.nan
    return [
        *((f"{work} / its fastest peer", lead, 2) for work, lead in leads.items()),
        ("arrays / their fastest peers, geometric mean", mean, 4),
    ]


def scheme_targets(results: Results) -> list[Target]:
    return [
        *((f"{scheme} / its fastest peer", results.lead(f"scheme {scheme}"), 5) for scheme in SCHEMES),
        ("baoab / euler", results.rate("scheme baoab", OURS) / results.rate("scheme euler", OURS), 1 / 1.3),
    ]


def python_targets(results: Results) -> list[Target]:
    return [
        ("calls from Python a second, less their work", results.rate("python call, less its work", OURS), 200),
        ("a traced model / its text", results.ratio("python traced", "our text"), 0.97),
        ("JAX's compilation / our first result", results.ratio("python first result", "jax"), 1),
    ]


def gpu_targets(results: Results) -> list[Target]:
    figure1 = "sample figure1"
    steps = [f"train {net} {batch}" for net in NETS for batch in GPU_BATCHES]
    bare_loop = results.rate(figure1, "our bare loop")
    return [
        *((f"{work} / PyTorch", results.ratio(work, "pytorch"), 2) for work in steps),
        *((f"{net} at batch 512, TFLOP/s", results.tflops(f"train {net} 512"), 500) for net in NETS),
        *((f"8 packed {net} / PyTorch in turn", results.ratio(f"sweep {net} 8x32", "pytorch"), 4) for net in NETS),
        *(
            (f"large-noise / SGD, {net}", results.ratio(f"large-noise {net} 256+2x128", "our sgd on 512"), 1 / 1.05)
            for net in NETS
        ),
        ("Figure 1 with default records, particle-steps/s", results.rate(figure1, OURS), 1.2e12),
        *((f"Figure 1 / {peer}", results.ratio(figure1, peer), 5) for peer in ("jax", "diffrax", "torch")),
        ("Figure 1 / cuRAND kernel", results.ratio(figure1, "curand"), 1.3),
        ("a user's formula / built-in", 1 / results.ratio(figure1, "our user's formula"), 0.97),
        *(
            (f"{work} / our bare loop", results.rate(work, OURS) / bare_loop, 0.9)
            for work in (figure1, "sample figure1, escape", "converge figure1")
        ),
    ]


def cpu_targets(results: Results) -> list[Target]:
    # Like the peers, these record nothing on the way.
    ensembles = [("sample figure1", "our bare loop"), ("sample 10-d formula", OURS)]
    steps = [f"train {net} {batch}" for net in NETS for batch in CPU_BATCHES]
    return [
        *(
            (f"{work} / {peer}", results.rate(work, ours) / results.rate(work, peer), least)
            for peer, least in (("jax", 5), ("numba", 2))
            for work, ours in ensembles
        ),
        *((f"{work} / PyTorch", results.ratio(work, "pytorch"), 1.5) for work in steps),
        *((f"{work} / PyTorch in bf16", results.ratio(work, "pytorch bf16"), 1.5) for work in steps),
        *((f"{work} / PyTorch", results.ratio(work, "pytorch"), 2) for work in HESSIANS),
    ]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in [header, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
    print()


def print_cells(results: Results) -> None:
    def row(cell: Cell) -> list[str]:
        is_peer = cell.side != OURS and OURS in results.by_work[cell.work]
        ratio = f"{results.ratio(cell.work, cell.side):.2f}" if is_peer else ""
        return [cell.work, cell.side, f"{cell.rate:.4g}", cell.unit, f"{cell.tflops:.3g}" if cell.tflops else "", ratio]

    cells = [cell for sides in results.by_work.values() for cell in sides.values()]
    if tiles := [[cell.work, tile, f"{rate:.3g}"] for cell in cells for tile, rate in cell.tiles.items()]:
        print_table(["work", "tile", "TFLOP/s"], tiles)
    print_table(["work", "side", "rate", "unit", "TFLOP/s", "ours / this"], [row(cell) for cell in cells])


def print_report(log: Log) -> None:
    results = Results(log)
    print(f"langevin {log.visit['build']} on {log.visit['hardware']}\n")
    print_cells(results)
    rows = []
    targets = gpu_targets(results) if log.visit["device"] == "cuda" else cpu_targets(results)
    for name, found, least in targets + scheme_targets(results) + array_targets(results) + python_targets(results):
        verdict = "met" if found >= least else "missed" if found < least else "not run"
        rows.append([name, "" if math.isnan(found) else f"{found:.4g}", f"{least:.3g}", verdict])
    print_table(["target", "measured", "at least", ""], rows)
    if log.visit["doctor"] != "passed":
        print(f"langevin doctor {log.visit['doctor']}, so these times may be of a slower family or of wrong results.")
