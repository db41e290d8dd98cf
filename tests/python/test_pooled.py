"""Pooled statistics against ArviZ and NumPy, on the same chains."""

import arviz
import h5py
import numpy as np
import pytest
import xarray

CHAINS = {
    "fast": "ornstein-uhlenbeck --step-size 0.5",
    "alternating": "ornstein-uhlenbeck --step-size 1.6",
    "slow": "ornstein-uhlenbeck --step-size 0.003",
    "hopping": "double-well --step-size 0.02",
    "stuck": "double-well --spread 1 --noise-scale 0.2",
    "oscillating": "ornstein-uhlenbeck --scheme baoab --friction 0.2 --step-size 0.1",
    "rejecting": "double-well --scheme mala --step-size 0.5",
}


def assert_agrees_with_arviz(path, burn_in):
    with h5py.File(path) as run:
        pooled = run["pooled"]
        x = run["path"][:, burn_in + 1 :].astype(float)
        for prefix, draws in [("", x[..., 0]), ("average_", x[..., 0] ** 2)]:
            assert pooled[prefix + "ess"][0] == pytest.approx(arviz.ess(draws, method="mean"), rel=0.1)
            # ArviZ splits no single chain.
            if len(draws) > 1:
                assert pooled[prefix + "r_hat"][0] == pytest.approx(arviz.rhat(draws, method="split"), abs=1e-4)
            assert pooled[prefix + "mean_error"][0] == pytest.approx(arviz.mcse(draws, method="mean"), rel=0.06)
        covariance = np.atleast_2d(np.cov(x.reshape(-1, x.shape[2]).T, bias=True))
        assert pooled["covariance"][:] == pytest.approx(covariance, abs=1e-4 * covariance.max())


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize(("chains", "steps"), [(1, 1000), (1, 100_000), (4, 1001), (4, 100_000), (200, 3000)])
def test_r_hat_and_ess_are_those_of_arviz(langevin, tmp_path, chain, chains, steps):
    sizes = f"--particles {chains} --paths {chains} --path-every 1 --steps {steps} --burn-in {steps // 10}"
    langevin(f"sample {CHAINS[chain]} {sizes} --average x[0]^2 --device cpu -o a")
    assert_agrees_with_arviz(tmp_path / "a", steps // 10)


def test_the_first_chains_give_the_autocorrelations_of_all(langevin, tmp_path):
    sizes = "--particles 12000 --paths 12000 --path-every 1 --steps 500 --burn-in 100"
    langevin(f"sample ornstein-uhlenbeck --step-size 0.1 {sizes} --average x^2 --device cpu -o a")
    assert_agrees_with_arviz(tmp_path / "a", 100)


def test_xarray_names_the_axes(langevin, device, tmp_path):
    flags = "--particles 4 --steps 100 --burn-in 10 --paths 2 --path-every 1 --average x[0]^2"
    langevin(f"sample mixture {flags} --device {device} -o a")
    axes = {"mean": ("dimension",), "average_mean": ("observable",)}
    with xarray.open_datatree(tmp_path / "a", engine="h5netcdf") as run:
        assert {name: run["pooled"][name].dims for name in axes} == axes
        assert run["path"].dims == ("path_particle", "path_time", "dimension")
        assert run["path_time"][-1] == 1
