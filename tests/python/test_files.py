"""Results and figures as other programs meet them."""

import csv
import io
import os
import subprocess
import time
import xml.etree.ElementTree as ElementTree

import h5py
import numpy as np
import pytest
import xarray
from conftest import BINARY


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_reader_and_a_running_job_both_go_on(tmp_path):
    path = tmp_path / "run.h5"
    command = "train --device cpu --data synthetic --net P,fc8 --steps 1e9 --checkpoint-every 0 -o run.h5"
    with subprocess.Popen([BINARY, *command.split()], cwd=tmp_path, stdout=subprocess.DEVNULL) as job:
        try:
            wait_until(path.exists)
            with h5py.File(path) as held:
                steps, weights = held.attrs["steps_done"], held["weights/fc1.weight"][()]

                def has_moved_on():
                    with h5py.File(path) as latest:
                        return latest.attrs["steps_done"] > steps + 100

                wait_until(has_moved_on)
                assert np.array_equal(held["weights/fc1.weight"][()], weights)
        finally:
            job.terminate()
    assert job.returncode == 75


def test_names_stay_text_in_svg_and_csv(langevin, tmp_path):
    name = "=1<b>&.toml"
    (tmp_path / name).write_text('potential = "x^2"\ndiffusion = "1"\n')
    langevin(f"sample '{name}' --device cpu --particles 100 --steps 10 -o '=run.h5'")
    langevin("plot '=run.h5' -o figure.svg")
    assert name in "".join(ElementTree.parse(tmp_path / "figure.svg").getroot().itertext())
    (row,) = csv.DictReader(io.StringIO(langevin("show '=run.h5' --csv").stdout))
    assert (row["file"], row["model"]) == ("'=run.h5", f"'{name}")


def test_bounds_open_in_xarray(langevin, tmp_path):
    langevin("bounds ornstein-uhlenbeck --radius 1 -o bounds.h5")
    with xarray.open_dataset(tmp_path / "bounds.h5", engine="h5netcdf") as found:
        assert abs(found.value.sel(constant="c_m") - 0.5) < 1e-9
        step = found.log10_step_size.sel(theorem=1)
        assert np.allclose(np.diff(step) / np.diff(np.log10(found.accuracy)), 2)


def test_results_are_as_readable_as_the_umask_allows(langevin, tmp_path):
    earlier = os.umask(0o027)
    try:
        langevin("sample --device cpu --particles 10 --steps 1 -o run.h5")
    finally:
        os.umask(earlier)
    assert (tmp_path / "run.h5").stat().st_mode & 0o777 == 0o640


def test_h5py_sees_a_flipped_bit_and_langevin_accepts_its_notes(langevin, tmp_path):
    path = tmp_path / "run.h5"
    langevin("sample --device cpu --particles 100 --steps 1 -o run.h5")
    with h5py.File(path, "r+") as file:
        file.attrs["remark"] = "the first try"
        positions = file["position"][()].tobytes()
    langevin("show run.h5")

    stored = bytearray(path.read_bytes())
    stored[stored.index(positions)] ^= 1
    path.write_bytes(stored)
    with h5py.File(path) as file, pytest.raises(OSError, match="read data"):
        file["position"][()]
