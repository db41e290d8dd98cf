"""`train` against PyTorch in f64, and its files in the readers that people use."""

import pickle
import re
from pathlib import Path

import h5py
import net_reference as reference
import numpy as np
import pytest
import torch
import xarray

ODD_NET = "P 5 P 17 P P 24 9 fc33"
METHODS = {
    "sgd": "--batch 7",
    "large-noise": "--batch 3 --noise-batch 2 --sigma 0.4",
    "gaussian": "--covariance 0.2",
    "multiplicative": "--batch 7 --variance 2",
    "svag": "--batch 4 --refinement 3",
}


def replay(langevin, folder, settings, steps=1, step_size=0.5, decay=0.0, bf16=False):
    """The distance of the last step's update from PyTorch's, as a share of its length: in all, and by tensor."""
    train, _ = reference.write_images(folder / "data")
    run = f"train --data data --subset 6 --test-subset 1 --step-size {step_size} --weight-decay {decay} {settings}"
    run += f" --precision {'bf16' if bf16 else 'f32'} --record-batches -o a.h5"
    langevin(f"{run} --steps {steps - 1}")
    layers, before = reference.read_net(folder / "a.h5")
    langevin(f"{run} --steps {steps}")
    _, after = reference.read_net(folder / "a.h5")
    gradient = reference.gradient(layers, before, *reference.recorded_step(folder / "a.h5", steps - 1, train), bf16)
    exact = {name: gradient[name] + step_size * decay * before[name] for name in before}
    errors = {name: before[name] - after[name] - exact[name] for name in before}
    by_tensor = max(errors[name].norm() / exact[name].norm() for name in before)
    return reference.flat(errors).norm() / reference.flat(exact).norm(), by_tensor


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("net", ["cnn", "vgg19"])
def test_the_update_of_the_papers_nets_is_pytorchs(langevin, tmp_path, device, net, method):
    overall, by_tensor = replay(
        langevin, tmp_path, f"--device {device} --net {net} --method {method} {METHODS[method]}"
    )
    # One ReLU or pool choice that falls the other way in f32 costs this much at so small a batch.
    assert overall < 5e-3 and by_tensor < 0.1


@pytest.mark.parametrize(
    ("net", "settings"),
    [
        *((ODD_NET, f"--method {method} {flags}") for method, flags in METHODS.items()),
        ("fc10", "--batch 1 --augment none"),
        ("P P fc20", "--batch 33"),
        ("P P P 20 P P 8", "--batch 1100"),
    ],
)
def test_a_later_update_of_a_small_net_is_pytorchs(langevin, tmp_path, device, net, settings):
    settings = f"--device {device} --net '{net}' {settings}"
    overall, by_tensor = replay(langevin, tmp_path, settings, steps=3, step_size=0.01, decay=0.1)
    assert overall < 1e-4 and by_tensor < 1e-3


def test_bf16_rounds_what_the_manual_says(langevin, tmp_path, device):
    settings = f"--device {device} --net 'P 8 P 16 P fc32' --batch 9"
    # A twentieth of one rounding to bf16.
    assert replay(langevin, tmp_path, settings, bf16=True)[0] < 2e-4


def test_draws_are_uniform_and_weights_start_as_documented(langevin, tmp_path):
    run = "train --device cpu --data synthetic --subset 10"
    langevin(f"{run} --net 'P P P P P' --batch 500 --steps 40 --record-batches -o a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        for name, values in [("index", 10), ("crop_row", 8), ("crop_column", 8), ("flip", 2)]:
            counts = np.bincount(file["batches"][name][()].ravel())
            assert len(counts) == values and np.abs(counts - 20000 / values).max() < 4 * np.sqrt(20000 / values)
    langevin(f"{run} --test-subset 1 --steps 0 -o b.h5")
    for name, weight in reference.read_net(tmp_path / "b.h5")[1].items():
        deviation = 0 if "bias" in name else 0.01 if "fc" in name else np.sqrt(2 / weight[0].numel())
        assert abs(weight.square().mean().sqrt() - deviation) <= 4 * deviation / np.sqrt(2 * weight.numel())


def test_scores_are_those_of_the_module_in_the_manual(langevin, tmp_path, device, monkeypatch):
    splits = reference.write_images(tmp_path / "data")
    langevin(f"train --device {device} --precision f32 --data data --net '8 P 8 P fc16' --batch 4 --epochs 2 -o run.h5")
    manual = (Path(__file__).parents[2] / "docs/training.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    with h5py.File(tmp_path / "run.h5") as result:
        assert result["test_accuracy"].dims[0][0].name == "/epoch" and list(result["epoch"]) == [1, 2]
        for split, (pixels, labels) in zip(["train", "test"], splits, strict=True):
            logits = names["net"](pixels)
            loss = torch.nn.functional.cross_entropy(logits, labels).item()
            assert result[f"{split}_loss"][-1] == pytest.approx(loss, rel=1e-5)
            assert result[f"{split}_accuracy"][-1] == (logits.argmax(1) == labels).double().mean().item()


@pytest.mark.parametrize("steps", [0, 5])
def test_xarray_opens_every_group(langevin, tmp_path, steps):
    run = "train --device cpu --data synthetic --net '4 P' --batch 3 --record-batches --trace-every 1"
    langevin(f"{run} --steps {steps} -o a.h5")
    groups = xarray.open_groups(tmp_path / "a.h5", engine="h5netcdf")
    assert groups["/"].trace.dims == ("trace_epoch", "layer") and groups["/"].layer[0] == "conv1.weight"
    assert dict(groups["/batches"]["index"].sizes) == {"step": steps, "slot": 3}
    assert groups["/weights"]["conv1.weight"].dims == ("conv1_out", "conv1_in", "kernel_row", "kernel_column")


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.mark.parametrize(("protocol", "listed"), [(2, list), (3, np.array), (4, np.ndarray.tolist), (5, np.uint8)])
def test_batches_pickled_by_numpy_are_read_and_never_run(langevin, tmp_path, protocol, listed):
    reference.write_images(tmp_path / "data")
    (tmp_path / "pickled").mkdir()
    for name in reference.NAMES:
        records = np.fromfile(tmp_path / "data" / f"{name}.bin", np.uint8).reshape(-1, 3073)
        batch = {"data": records[:, 1:].copy(), "labels": listed(records[:, 0].astype(int)), "extra": Trap()}
        (tmp_path / "pickled" / name).write_bytes(pickle.dumps(batch, protocol))
    run = "train --device cpu --net fc10 --steps 0 -o a.h5 --data"
    langevin(f"{run} data")
    assert "already complete" in langevin(f"{run} pickled").stderr
    assert not (tmp_path / "sprung").exists()

    for wrong in [batch["data"].reshape(-1, 32, 32, 3), np.asfortranarray(batch["data"]), batch["data"].astype("f4")]:
        (tmp_path / "pickled" / name).write_bytes(pickle.dumps({**batch, "data": wrong}, protocol))
        assert "test_batch: its `data` is not" in langevin(f"{run} pickled", code=2).stderr
