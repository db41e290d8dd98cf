"""The numbers that `show` puts on the paper's claims, against scipy."""

import json
import xml.etree.ElementTree as ElementTree
from collections.abc import Callable
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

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


TIMED = "net = 'P P P fc10'\ndata = 'synthetic'\nsubset = 32\ntest_subset = 8\nevaluate_every = 4\n"
GRID = "step_size = [0.01, 0.02, 0.04]\nbatch = [4, 16]\n"


def timed(langevin: Langevin, folder: Path, study: str, train_accuracy: float = 0.5) -> dict[str, Any]:
    """The summary of runs whose accuracy rises 3 points for a doubling of time, and falls 1 for a doubling of κ."""
    (folder / "small.toml").write_text(TIMED + study)
    for run in json.loads(langevin("sweep small.toml --device cpu -o runs --json").stdout)["runs"]:
        with h5py.File(folder / "runs" / run["file"], "r+") as file:
            assert run["time"] == pytest.approx(file.attrs["steps"] * run["step_size"])
            speed = 1 / (1 - file.attrs.get("momentum", 0))
            accuracy = 60 + 3 * np.log2(speed * run["time"]) - np.log2(speed * run["covariance"])
            file["test_accuracy"][-1], file["train_accuracy"][-1] = accuracy / 100, train_accuracy
    shown: dict[str, Any] = json.loads(langevin("show runs --json").stdout)
    return shown


def drawn(langevin: Langevin, folder: Path) -> str:
    langevin("plot runs -o figure.svg")
    return " ".join(" ".join(ElementTree.parse(folder / "figure.svg").getroot().itertext()).split())


@pytest.mark.parametrize("train_accuracy", [0.5, 1.0])
def test_equal_epochs_are_confounded_until_the_runs_converge(
    langevin: Langevin, tmp_path: Path, train_accuracy: float
) -> None:
    shown = timed(langevin, tmp_path, f"epochs = 8\n{GRID}", train_accuracy)
    (trend,) = shown[TABLES[0]]
    assert trend["slope"] == pytest.approx(2) and trend["time"] == pytest.approx([0.16, 2.56])
    assert shown["covariance_apart_from_time"] == []
    text = drawn(langevin, tmp_path)
    said = [trend["confounded_with_time"], "confounded" in " ".join(shown["notes"]), "confounded" in text]
    assert said == [train_accuracy < 1] * 3
    assert "Learning curves: P P P fc10" in text and "SGD: P P P fc10" in text and "Figure" not in text


def test_large_noise_tells_them_apart(langevin: Langevin, tmp_path: Path) -> None:
    added = "[[runs]]\n[[runs]]\nmethod = 'large-noise'\nbatch = 16\ncovariance = '= step_size / 4'"
    (apart,) = timed(langevin, tmp_path, f"epochs = 8\n{GRID}{added}")["covariance_apart_from_time"]
    assert [apart["runs"], apart["slope_at_equal_time"], apart["slope_for_doubling_time"]] == pytest.approx([9, -1, 3])


@pytest.mark.parametrize(
    ("length", "runs"),
    [
        ("steps = '= 0.8 / step_size'", [6]),
        ("epochs = '= 0.1 * batch / step_size / 2'", [6]),
        ("time = [0.4, 0.8]", [6, 6]),
        ("momentum = [0, 0.5]\ntime = '= 0.8 * (1 - momentum)'", [12]),
    ],
)
def test_runs_of_equal_time_are_one_family(langevin: Langevin, tmp_path: Path, length: str, runs: list[int]) -> None:
    shown = timed(langevin, tmp_path, f"{GRID}{length}")
    assert [trend["runs"] for trend in shown[TABLES[0]]] == runs
    assert all(trend["slope"] == pytest.approx(-1) and not trend["confounded_with_time"] for trend in shown[TABLES[0]])
