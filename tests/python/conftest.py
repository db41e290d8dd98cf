"""Fixtures for the tests that compare the binary with independent Python references."""

import functools
import importlib.util
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

BINARY = os.environ.get("LANGEVIN_BIN", str(Path(__file__).parents[2] / "target/release/langevin"))
# A bundle has no checkout to build the package from.
IS_BUNDLE = not (Path(__file__).parents[2] / "pyproject.toml").exists()
collect_ignore_glob = ["test_package_*"] if IS_BUNDLE and not importlib.util.find_spec("langevin") else []


@pytest.fixture(autouse=True)
def skip_xarray_without_h5netcdf(monkeypatch: pytest.MonkeyPatch) -> None:
    """GPU machines often have xarray but not h5netcdf, without which it cannot read our files."""
    if importlib.util.find_spec("xarray") and not importlib.util.find_spec("h5netcdf"):
        for reader in ("open_dataset", "open_datatree", "open_groups"):
            monkeypatch.setattr(f"xarray.{reader}", lambda *_, **__: pytest.skip("no h5netcdf"), raising=False)


@pytest.fixture
def langevin(tmp_path, tmp_path_factory):
    """Runs the binary in the test's own folder, with a cache of its own, and checks the exit code."""

    def run(arguments, code=0):
        environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}
        # The tests share their verdicts on the kernels, or each would check them again.
        environment.setdefault("LANGEVIN_KERNEL_CACHE", str(tmp_path_factory.getbasetemp() / "kernels"))
        done = subprocess.run(
            [BINARY, *shlex.split(arguments)], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run


@functools.cache
def reason_for_no_cuda():
    with tempfile.TemporaryDirectory() as folder:
        probe = [BINARY, "sample", "--device", "cuda", "--particles", "1", "--steps", "0"]
        done = subprocess.run(probe, cwd=folder, capture_output=True, text=True)
    return done.stderr.strip() if done.returncode else None


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and (reason := reason_for_no_cuda()):
        (pytest.fail if "LANGEVIN_REQUIRE_CUDA" in os.environ else pytest.skip)(reason)
    return request.param


@pytest.fixture
def command(langevin, tmp_path, tmp_path_factory, monkeypatch):
    """The same, for tests of the package, whose calls then have the binary's folder and verdicts."""
    monkeypatch.chdir(tmp_path)
    if "LANGEVIN_KERNEL_CACHE" not in os.environ:
        monkeypatch.setenv("LANGEVIN_KERNEL_CACHE", str(tmp_path_factory.getbasetemp() / "kernels"))
    return langevin
