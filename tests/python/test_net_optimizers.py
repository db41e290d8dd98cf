"""`train`'s optimizers and schedules against torch.optim in f64, on the draws in `/batches`."""

import math
from collections.abc import Callable
from pathlib import Path
from subprocess import CompletedProcess

import h5py
import net_reference as reference
import numpy as np
import pytest
import torch

Langevin = Callable[[str], CompletedProcess[str]]
Tensors = dict[str, torch.Tensor]

# On a GPU, one graph takes the first sixteen.
STEPS = 18
DECAY = 0.05
# Each one's flags and step size, and the same in PyTorch.
OPTIMIZERS: dict[str, tuple[str, float, Callable[..., torch.optim.Optimizer], dict[str, object]]] = {
    "sgd": ("", 0.03, torch.optim.SGD, {}),
    "momentum": ("--momentum 0.8", 0.01, torch.optim.SGD, {"momentum": 0.8}),
    "nesterov": ("--momentum 0.7 --nesterov", 0.01, torch.optim.SGD, {"momentum": 0.7, "nesterov": True}),
    "adam": ("--optimizer adam", 0.002, torch.optim.Adam, {}),
}
SCHEDULES: dict[str, Callable[[int], float]] = {
    "cosine --warmup 4": lambda step: (1 + math.cos(math.pi * step / STEPS)) / 2 * min(1, (step + 1) / 4),
    "linear": lambda step: 1 - step / STEPS,
    "'min(step / 3, 0.9^step)'": lambda step: min(step / 3, 0.9**step),
}
COSINE, LINEAR, FROM_ZERO = SCHEDULES


def distance(found: Tensors, expected: Tensors) -> float:
    return float((reference.flat(found) - reference.flat(expected)).norm() / reference.flat(expected).norm())


def replay(langevin: Langevin, folder: Path, name: str, schedule: str, settings: str, bf16: bool = False) -> float:
    """The largest relative distance from PyTorch's, of the whole way that the weights went and of each buffer."""
    flags, step_size, kind, arguments = OPTIMIZERS[name]
    (pixels, labels), _ = reference.write_images(folder / "data")
    run = f"train --data data --subset 12 --test-subset 1 --net 'P P 5 P 9 P fc12' --evaluate-every 99 {settings}"
    langevin(f"{run} --steps 0 -o start.h5")
    run += f" {flags} --step-size {step_size} --weight-decay {DECAY} --schedule {schedule} --steps {STEPS}"
    langevin(f"{run} --precision {'bf16' if bf16 else 'f32'} --record-batches -o end.h5")
    layers, start = reference.read_net(folder / "start.h5")
    end = reference.read_net(folder / "end.h5")[1]
    with h5py.File(folder / "end.h5") as file:
        sizes, time = file["batches/step_size"][()], file.attrs["time"]
        labels = torch.from_numpy(file["train_label"][()]).long() if "train_label" in file else labels
        buffers = {
            buffer: {tensor: torch.from_numpy(data[()]).double() for tensor, data in group.items()}
            for buffer, group in file.get("optimizer", {}).items()
        }
    exact_sizes = [step_size * SCHEDULES[schedule](step) for step in range(STEPS)]
    assert sizes == pytest.approx(exact_sizes, rel=1e-12, abs=1e-13) and time == pytest.approx(sum(exact_sizes))

    weights = {tensor: values.clone() for tensor, values in start.items()}
    optimizer = kind(list(weights.values()), lr=step_size, weight_decay=DECAY, **arguments)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, SCHEDULES[schedule])
    for step in range(STEPS):
        *images, coefficients = reference.recorded_step(folder / "end.h5", step, (pixels, labels))
        assert float(coefficients.sum()) == pytest.approx(sizes[step], rel=1e-4)
        for tensor, total in reference.gradient(layers, weights, *images, coefficients, bf16).items():
            weights[tensor].grad = total / sizes[step]
        optimizer.step()
        scheduler.step()

    states = {tensor: optimizer.state[values] for tensor, values in weights.items()}
    assert set(buffers) == set(states["fc1.bias"]) - {"step"}
    pairs = [({key: end[key] - start[key] for key in start}, {key: weights[key] - start[key] for key in start})]
    pairs += [(found, {tensor: states[tensor][buffer] for tensor in found}) for buffer, found in buffers.items()]
    return float(np.max([distance(*pair) for pair in pairs]))


@pytest.mark.parametrize(
    ("optimizer", "schedule", "settings"),
    [
        ("sgd", COSINE, "--method large-noise --batch 3 --noise-batch 2 --sigma 0.1"),
        ("momentum", FROM_ZERO, "--batch 5 --sampling shuffle --label-noise 0.5"),
        ("momentum", COSINE, "--method gaussian --covariance 0.002"),
        ("nesterov", LINEAR, "--method svag --batch 3 --refinement 3"),
        ("nesterov", COSINE, "--batch all --augment none"),
        ("adam", COSINE, "--method multiplicative --batch 7 --variance 2"),
        ("adam", LINEAR, "--method large-noise --batch 3 --sigma 0.05"),
    ],
)
def test_a_run_is_that_of_torch_optim(
    langevin: Langevin, tmp_path: Path, device: str, optimizer: str, schedule: str, settings: str
) -> None:
    assert replay(langevin, tmp_path, optimizer, schedule, f"--device {device} {settings}") < 1e-4


@pytest.mark.parametrize("optimizer", ["sgd", "nesterov", "adam"])
def test_so_is_a_run_in_bf16(langevin: Langevin, tmp_path: Path, device: str, optimizer: str) -> None:
    # A weight that rounds the other way changes later gradients by a rounding of bf16.
    assert replay(langevin, tmp_path, optimizer, COSINE, f"--device {device} --batch 9", bf16=True) < 3e-3
