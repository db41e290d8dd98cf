"""A user's images from a NumPy archive, with other numbers of classes than ten."""

import json
from collections.abc import Callable
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

import h5py
import net_reference as reference
import numpy as np
import pytest
import torch
from numpy.typing import NDArray
from test_net_hessian import scipy_eigenvalues

Langevin = Callable[..., CompletedProcess[str]]
Arrays = dict[str, NDArray[Any]]

UNTRAINED = "train --device cpu --net 'P P P' --steps 0"


def arrays(classes: int) -> Arrays:
    """Images as (N, row, column, channel)."""
    random = np.random.default_rng(0)
    blotches = random.integers(0, 200, (22, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
    pixels = (blotches + random.integers(0, 56, blotches.shape)).astype(np.uint8)
    labels = np.append(random.integers(0, classes, 21), classes - 1)
    return {"x_train": pixels[:11], "y_train": labels[:11], "x_test": pixels[11:], "y_test": labels[11:]}


@pytest.mark.parametrize(("classes", "precision"), [(2, "f32"), (100, "f32"), (37, "bf16"), (128, "bf16")])
def test_updates_and_scores_are_pytorchs(
    langevin: Langevin, tmp_path: Path, device: str, classes: int, precision: str
) -> None:
    data: dict[str, Any] = arrays(classes)
    np.savez(tmp_path / "mine.npz", **data)
    train, test = (
        (torch.from_numpy(data[f"x_{split}"]).permute(0, 3, 1, 2), torch.from_numpy(data[f"y_{split}"]))
        for split in ("train", "test")
    )
    run = f"train --data mine.npz --device {device} --precision {precision} --batch 9 --step-size 0.3"
    langevin(f"{run} --net 'P P 8 P fc20' --steps 5 -o a.h5")
    langevin(f"{run} --init a.h5 --steps 1 --record-batches -o b.h5")
    (layers, before), (_, after) = reference.read_net(tmp_path / "a.h5"), reference.read_net(tmp_path / "b.h5")
    assert layers == f"P P 8 P fc20 fc{classes}"
    bf16 = precision == "bf16"
    exact = reference.flat(
        reference.gradient(layers, before, *reference.recorded_step(tmp_path / "b.h5", 0, train), bf16)
    )
    assert (reference.flat(before) - reference.flat(after) - exact).norm() < (2e-3 if bf16 else 1e-4) * exact.norm()
    with h5py.File(tmp_path / "b.h5") as file:
        assert (file.attrs["classes"], file.attrs["data_kind"]) == (classes, "numpy")
        for split, (pixels, labels) in [("train", train), ("test", test)]:
            logits = reference.logits(layers, after, pixels, bf16)
            loss = torch.nn.functional.cross_entropy(logits, labels).item()
            assert file[f"{split}_loss"][-1] == pytest.approx(loss, rel=1e-3 if bf16 else 1e-5)
            assert file[f"{split}_accuracy"][-1] == (logits.argmax(1) == labels).double().mean().item()


def test_the_hessian_is_that_of_all_the_classes(langevin: Langevin, tmp_path: Path, device: str) -> None:
    data: dict[str, Any] = arrays(37)
    np.savez(tmp_path / "mine.npz", **data)
    run = f"train --data mine.npz --device {device} --precision f32 --net 'P P P 4 P' --batch 4 --label-noise 0.5"
    langevin(f"{run} --steps 2 --hessian-every 1 -o a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        found, labels = file["hessian_eigenvalue"][-1], torch.from_numpy(file["train_label"][()]).long()
    images = torch.from_numpy(data["x_train"]).permute(0, 3, 1, 2), labels
    assert found == pytest.approx(scipy_eigenvalues(tmp_path / "a.h5", images, 1)[0], rel=0.01)


def test_every_layout_gives_the_same_images(langevin: Langevin, tmp_path: Path) -> None:
    def hash_of(change: Callable[[NDArray[Any]], NDArray[Any]], save: Callable[..., None] = np.savez) -> str:
        changed = {name: change(array) if name[0] == "x" else array[:, None] for name, array in arrays(3).items()}
        save(tmp_path / "mine.npz", **changed)
        langevin(f"{UNTRAINED} --data mine.npz --force -o a.h5")
        with h5py.File(tmp_path / "a.h5") as file:
            return str(file.attrs["data_hash"])

    colour = hash_of(lambda x: x)
    assert hash_of(lambda x: x.transpose(0, 3, 1, 2), np.savez_compressed) == colour
    assert hash_of(lambda x: np.asfortranarray(x).astype(">f4")) == colour
    grey = hash_of(lambda x: x[..., :1].repeat(3, 3))
    assert hash_of(lambda x: x[..., 0].astype(int)) == hash_of(lambda x: x[..., :1]) == grey != colour


def test_a_wrong_archive_is_refused_with_the_cause(langevin: Langevin, tmp_path: Path) -> None:
    good: dict[str, Any] = arrays(3)
    cases: list[tuple[dict[str, Any], str]] = [
        ({"x_test": good["x_test"] / 255}, "x_test: it has the value 0."),
        ({"x_train": good["x_train"][:, :28, :28]}, "x_train: its shape is [11, 28, 28, 3]"),
        ({"y_train": good["y_train"][1:]}, "11 images, and there are 10 labels"),
        ({"y_test": np.eye(3)[good["y_test"]]}, "one-hot"),
        ({"y_test": good["y_test"] + 126}, "is 128, and labels"),
        ({"y_train": good["y_train"] - 1}, "is -1, and labels"),
        ({"y_train": good["y_train"].astype(object)}, "pickled"),
        ({"y_train": 0 * good["y_train"], "y_test": 0 * good["y_test"]}, "every label is 0"),
    ]
    for change, words in cases:
        np.savez(tmp_path / "mine.npz", **{**good, **change})
        assert words in langevin(f"{UNTRAINED} --data mine.npz", code=2).stderr
    np.savez(tmp_path / "mine.npz", good["x_train"], good["y_train"])
    assert "has no array `y_train`" in langevin(f"{UNTRAINED} --data mine.npz", code=2).stderr
    np.savez(tmp_path / "mine.npz", **good)
    damaged = bytearray((tmp_path / "mine.npz").read_bytes())
    damaged[5000] ^= 1
    (tmp_path / "mine.npz").write_bytes(damaged)
    assert "x_train is cut short or damaged" in langevin(f"{UNTRAINED} --data mine.npz", code=2).stderr


def test_other_commands_take_such_a_run(langevin: Langevin, tmp_path: Path) -> None:
    data: dict[str, Any] = arrays(20)
    np.savez(tmp_path / "mine.npz", **data)
    run = "train --device cpu --data mine.npz --batch 4 --label-noise 0.5 --steps 2 -o a.h5"
    langevin(f"{run} --net 'P P P fc20'")
    assert "already complete" in langevin(f"{run} --net 'P P P'").stderr
    langevin("noise a.h5 --device cpu --samples 8 --method-samples 0 -o noise.h5")
    for _ in range(2):
        (row,) = json.loads(langevin("sweep a.h5 --device cpu -o runs --json").stdout)["runs"]
    assert (row["net"], row["status"]) == ("P P P fc20", "complete")
    assert "has 20 classes" in langevin("train --device cpu --data synthetic --init a.h5", code=2).stderr
