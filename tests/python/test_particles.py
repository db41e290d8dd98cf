"""Particle results against SciPy and NumPy, read as users read them."""

import h5py
import numpy as np
import pytest
import xarray
from scipy import integrate, stats


def figure1_quantiles(count):
    x = np.linspace(-12, 45, 400_001)
    slope = np.where(x <= -1, x + 2, np.where(x <= 4, -x, x - 8))
    variance = np.clip((x + 4) / 2, 1, 6) ** 2
    density = np.exp(-integrate.cumulative_trapezoid(2 * slope / variance, x, initial=0)) / variance
    cdf = integrate.cumulative_trapezoid(density, x, initial=0)
    return np.interp((np.arange(count) + 0.5) / count, cdf / cdf[-1], x)


def test_w1_is_scipys_at_every_record(langevin, device, tmp_path):
    langevin(f"sample --particles 3000 --paths 3000 --time 20 --step-size 0.1 --record-every 50 --device {device} -o a")
    exact = figure1_quantiles(300_000)
    with h5py.File(tmp_path / "a") as run:
        expected = [stats.wasserstein_distance(x, exact) for x in run["path"][:, :, 0].T]
        assert run["w1"][:] == pytest.approx(expected, abs=2e-4)
        assert np.all(run["w1_bound"][:] < 0.005)


def test_w1_is_within_its_bound_with_few_bins_or_wild_particles(langevin, tmp_path):
    exact = figure1_quantiles(300_000)
    for flags in ["--bins 16", "--noise student-t:2.5 --step-size 0.5", "--x0 -300 --step-size 0.001"]:
        langevin(f"sample --particles 1e5 --steps 200 {flags} --device cpu --force -o a")
        with h5py.File(tmp_path / "a") as run:
            expected = stats.wasserstein_distance(run["position"][:, 0], exact)
            assert abs(run["w1"][-1] - expected) <= run["w1_bound"][-1] < (3 if "--bins" in flags else 0.1)


@pytest.mark.parametrize(
    ("law", "reference"),
    [
        ("gaussian", stats.norm()),
        ("truncated-gaussian", stats.truncnorm(-3, 3)),
        ("truncated-gaussian:0.5", stats.truncnorm(-0.5, 0.5)),
        ("truncated-gaussian:5", stats.truncnorm(-5, 5)),
        ("uniform", stats.uniform()),
        ("student-t:3", stats.t(3)),
        ("student-t:200", stats.t(200)),
    ],
)
def test_laws_have_scipys_shapes(langevin, tmp_path, law, reference):
    langevin(f"sample ornstein-uhlenbeck --noise {law} --step-size 1 --steps 2 --particles 1e6 --device cpu -o a")
    with h5py.File(tmp_path / "a") as run:
        theta = run["position"][:, 0].astype(float)
    assert stats.kstest(reference.mean() + reference.std() * theta, reference.cdf).pvalue > 1e-3


@pytest.mark.parametrize("index", [0.4, 0.8, 1.0, 1.5, 1.9])
def test_stable_laws_have_scipys_shapes(langevin, tmp_path, index):
    langevin(
        f"sample ornstein-uhlenbeck --noise stable:{index} --step-size 1 --steps 2 --precision f64 --device cpu -o a"
    )
    with xarray.open_dataset(tmp_path / "a", engine="h5netcdf") as run:
        shares = run["probability"].values
        found = stats.levy_stable(index, 0, scale=0.5 ** (1 / index)).cdf(run["quantile"].values[0])
    assert np.all(np.abs(found - shares) < 4 * np.sqrt(shares * (1 - shares) / 1e5))


@pytest.mark.parametrize("kind", ["<f8", ">f8", "<f4", "<f2", ">i4", "<i8", "i1", ">u2"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_starts_are_numpys(langevin, tmp_path, kind, order):
    starts = np.array(np.arange(10).reshape(5, 2) * 1.5 - 4 * ("u" not in kind), kind, order=order)
    np.save(tmp_path / "starts.npy", starts)
    langevin("sample mixture --init starts.npy --steps 0 --device cpu -o a")
    with h5py.File(tmp_path / "a") as run:
        assert np.array_equal(run["position"][:], starts)


def test_histograms_are_numpys(langevin, device, tmp_path):
    langevin(f"sample mixture --particles 40000 --steps 5 --step-size 0.1 --joint 1,0 --device {device} -o a")
    with h5py.File(tmp_path / "a") as run:
        x = run["position"][:]

        def edges(group, place):
            return run[group]["start"][place] + run[group]["width"][place] * np.arange(run[group]["bin"].size + 1)

        for axis in (0, 1):
            counts, _ = np.histogram(x[:, axis], edges("histogram", (-1, axis)))
            assert np.array_equal(run["histogram/count"][-1, axis], counts)
        counts, *_ = np.histogram2d(x[:, 1], x[:, 0], [edges("joint", (-1, 0, side)) for side in (0, 1)])
        assert np.array_equal(run["joint/count"][-1, 0], counts)
        assert counts.sum() == len(x)


def test_xarray_opens_every_kind_with_named_dimensions(langevin, tmp_path):
    for line, dimensions in [
        ("sample", {"position": ("particle", "dimension"), "mean": ("time", "dimension"), "w1": ("time",)}),
        ("sample --keep 0 --steps 0", {"variance": ("time", "dimension")}),
        (
            "sample mixture --paths 2 --average x[0] --escape x[0]>1",
            {"path": ("path_particle", "time", "dimension"), "average": ("time", "observable")},
        ),
        ("converge --time 1 --noise gaussian,uniform", {"w1": ("noise", "step_size"), "slope": ("noise",)}),
        ("converge mixture --time 1 --shard 0/2", {"w1": ("noise", "step_size")}),
        ("converge --time 1 --coupling reflection --y0 1", {"met": ("step_size", "record")}),
    ]:
        langevin(f"{line} --particles 100 --device cpu --force -o a.h5")
        with xarray.open_dataset(tmp_path / "a.h5", engine="h5netcdf") as run:
            assert {name: run.load()[name].dims for name in dimensions} == dimensions
        with xarray.open_datatree(tmp_path / "a.h5", engine="h5netcdf") as tree:
            assert all("phony" not in name for group in tree.subtree for name in group.dims)
