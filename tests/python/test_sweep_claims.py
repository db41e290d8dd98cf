"""The numbers that `show` puts on the paper's claims, against scipy."""

import json
import xml.etree.ElementTree as ElementTree
from collections.abc import Callable
from pathlib import Path
from subprocess import CompletedProcess

import h5py
import numpy as np
import pytest
from numpy.typing import NDArray
from scipy import stats

Langevin = Callable[[str], CompletedProcess[str]]
Array = NDArray[np.float64]

UNTRAINED = "--net P,P,P,fc10 --data synthetic --with subset=8 --with test_subset=8 --steps 0 --device cpu -o runs"
TABLES = ["sgd_accuracy_on_log2_covariance", "step_and_batch_beyond_covariance", "distance_from_sgd_line"]


def plant(langevin: Langevin, folder: Path, study: str) -> Array:
    """Untrained runs, given accuracies by a known law plus noise. A row is log κ, log step, accuracy, is SGD, seed."""
    noise, planted = np.random.default_rng(0), []
    for run in json.loads(langevin(f"sweep {study} {UNTRAINED} --json").stdout)["runs"]:
        x, step = np.log2(run["covariance"]), np.log2(run["step_size"])
        accuracy = 95 + 1.2 * x + 0.3 * step - 2 * (run["method"] != "sgd") + noise.normal(0, 0.5)
        with h5py.File(folder / "runs" / run["file"], "r+") as file:
            file["test_accuracy"][-1] = accuracy / 100
        planted.append((x, step, accuracy, run["method"] == "sgd", run.get("seed", 0)))
    return np.array(planted)


def estimates(runs: Array) -> list[float]:
    """The slope, the effect of doubling step and batch, and the other runs' mean distance from the line."""
    x, step, y = runs[runs[:, 3] == 1, :3].T
    line = stats.linregress(x, y)
    plane = np.linalg.lstsq(np.column_stack([np.ones(len(x)), x, step]), y, rcond=None)[0]
    noisy_x, _, noisy_y = runs[runs[:, 3] == 0, :3].T
    return [line.slope, plane[2], np.mean(noisy_y - line.intercept - line.slope * noisy_x)]


def test_estimates_and_their_intervals_over_seeds_match_scipy(langevin: Langevin, tmp_path: Path) -> None:
    runs = plant(langevin, tmp_path, "small --with seed=[0,1,2]")
    shown = json.loads(langevin("show runs --json").stdout)
    (trend,), (beyond,), (distance,) = (shown[name] for name in TABLES)
    found = [trend["slope"], beyond["slope_for_doubling_both"], distance["mean_distance"]]
    assert found == pytest.approx(estimates(runs), rel=1e-4)
    by_seed = np.array([estimates(runs[runs[:, 4] == seed]) for seed in range(3)])
    for row, values in zip((trend, beyond, distance), by_seed.T, strict=True):
        assert row["interval"] == pytest.approx(stats.t.interval(0.95, 2, values.mean(), stats.sem(values)), rel=1e-4)

    x, step, y = runs[runs[:, 3] == 1, :3].T
    of_line = stats.linregress(x, y).rvalue ** 2
    (residual,) = np.linalg.lstsq(np.column_stack([np.ones(27), x, step]), y, rcond=None)[1]
    assert (trend["runs"], distance["runs"]) == (27, 15)
    assert trend["r_squared"] == pytest.approx(of_line, rel=1e-5)
    assert beyond["extra_r_squared"] == pytest.approx(1 - residual / 27 / y.var() - of_line, rel=1e-4)


def test_one_seed_gives_estimates_and_the_reason_for_no_interval(langevin: Langevin, tmp_path: Path) -> None:
    runs = plant(langevin, tmp_path, "small --seed 0")
    shown = json.loads(langevin("show runs --json").stdout)
    assert shown[TABLES[0]][0]["slope"] == pytest.approx(estimates(runs)[0], rel=1e-4)
    assert [shown[name][0]["interval"] for name in TABLES] == [[None, None]] * 3
    assert any("single seed" in note for note in shown["notes"])


def test_two_points_give_no_r_squared(langevin: Langevin, tmp_path: Path) -> None:
    (tmp_path / "two.toml").write_text("[[runs]]\nstep_size = 0.01\n[[runs]]\nstep_size = 0.02\nseed = 1")
    plant(langevin, tmp_path, "two.toml")
    (trend,) = json.loads(langevin("show runs --json").stdout)[TABLES[0]]
    assert (trend["runs"], trend["r_squared"], trend["interval"]) == (2, None, [None, None])


def test_the_figures_have_the_papers_panels(langevin: Langevin, tmp_path: Path) -> None:
    plant(langevin, tmp_path, "paper")

    def titles(options: str) -> list[str]:
        langevin(f"plot runs -o figure.svg {options}")
        texts = (text.strip() for text in ElementTree.parse(tmp_path / "figure.svg").getroot().itertext())
        return [text.replace(": P P P fc10", "") for text in texts if text.startswith("Figure")]

    batches = ["batch 256", "batch 512"]
    assert titles("") == ["Figure 2"] + [f"Figure {number}, {batch}" for number in (3, 4) for batch in batches]
    assert titles("--figure 4") == [f"Figure 4, {batch}" for batch in batches]
