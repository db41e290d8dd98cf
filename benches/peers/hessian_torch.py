"""The Hessian's largest eigenvalues: a whole `langevin noise --hessian` against Lanczos on PyTorch's double backward.

Both take the same trained weights and images in f32, and the peer has our start, our test of convergence and full
reorthogonalisation. It builds the gradient's graph once and keeps it, in the layout and microbatch that are fastest for
it. The script fails unless the two sides' eigenvalues agree to 0.1%.
"""

import argparse
import itertools
import json
import multiprocessing
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py  # type: ignore[import-untyped]
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from training_torch import NETS, prepare_environment

TOLERANCE = 1e-4
ROUNDING = 1e-5
AGREEMENT = 1e-3
MICROBATCHES = {"cpu": (32, 128), "cuda": (512, 2048)}
MEAN, STD = torch.tensor([[125.3, 123.0, 113.9], [63.0, 62.1, 66.7]]).view(2, 3, 1, 1)

Product = Callable[[Tensor], Tensor]


def write_images(folder: Path, count: int) -> tuple[Tensor, Tensor]:
    """Blotchy images whose class shows faintly, as binary batches. Returns the training inputs and labels."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 10, count + 10)
    blotches = random.integers(0, 60, (10, 3, 8, 8))[labels] + random.integers(0, 150, (len(labels), 3, 8, 8))
    pixels = blotches.repeat(4, 2).repeat(4, 3) + random.integers(0, 46, (len(labels), 3, 32, 32))
    records = np.column_stack([labels, pixels.reshape(len(labels), -1)]).astype(np.uint8)
    for number, batch in enumerate(np.array_split(records[:count], 5), 1):
        batch.tofile(folder / f"data_batch_{number}.bin")
    records[count:].tofile(folder / "test_batch.bin")
    return (torch.from_numpy(pixels[:count]).float() - MEAN) / STD, torch.from_numpy(labels[:count])


def read_net(path: Path) -> tuple[list[str], list[Tensor]]:
    with h5py.File(path) as file:
        layers = file.attrs["layers"].split()
        names = [name.removesuffix(".bias") for name in file["weights"] if name.endswith(".bias")]
        names.sort(key=lambda name: (name.startswith("fc"), len(name), name))
        tensors = [file[f"weights/{name}.{part}"][()] for name in names for part in ("weight", "bias")]
    return layers, list(map(torch.from_numpy, tensors))


def loss(layers: list[str], weights: list[Tensor], signal: Tensor, labels: Tensor) -> Tensor:
    tensors = iter(weights)
    for place, word in enumerate(layers):
        if word == "P":
            signal = functional.max_pool2d(signal, 2)
        elif word.startswith("fc"):
            signal = functional.linear(signal.flatten(1), next(tensors), next(tensors))
        else:
            signal = functional.conv2d(signal, next(tensors), next(tensors), padding=1)
        # After a pool, ReLU gives the same values for a quarter of the work.
        if place + 1 < len(layers) and layers[place + 1] != "P":
            signal = signal.relu()
    return functional.cross_entropy(signal, labels, reduction="sum")


class Hessians:
    """Products with the Hessian of any of the images, in one layout and microbatch."""

    def __init__(self, run: Path, device: str, layout: torch.memory_format, microbatch: int) -> None:
        self.device, self.layout, self.microbatch = device, layout, microbatch
        self.layers, weights = read_net(run)
        self.weights = [self.placed(weight).requires_grad_() for weight in weights]
        self.sizes = [weight.numel() for weight in weights]

    def placed(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, memory_format=self.layout if tensor.dim() == 4 else torch.preserve_format)

    def of(self, inputs: Tensor, labels: Tensor) -> Product:
        batches = zip(
            torch.split(self.placed(inputs), self.microbatch),
            torch.split(labels.to(self.device), self.microbatch),
            strict=True,
        )
        losses = (loss(self.layers, self.weights, *batch) / len(labels) for batch in batches)
        gradients = [torch.autograd.grad(part, self.weights, create_graph=True) for part in losses]

        def product(vector: Tensor) -> Tensor:
            parts = zip(torch.split(vector, self.sizes), self.weights, strict=True)
            direction = [self.placed(part.view(weight.shape)) for part, weight in parts]
            terms = (torch.autograd.grad(part, self.weights, direction, retain_graph=True) for part in gradients)
            sums = list(next(terms))
            for term in terms:
                torch._foreach_add_(sums, term)
            return torch.cat([part.reshape(-1) for part in sums])

        return product

    def random_signs(self) -> Tensor:
        return functional.normalize(torch.randn(sum(self.sizes), device=self.device).sign(), dim=0)

    def seconds_for(self, inputs: Tensor, labels: Tensor) -> float:
        product, vector = self.of(inputs, labels), self.random_signs()
        product(vector).sum().item()
        started = time.perf_counter()
        product(vector).sum().item()
        return time.perf_counter() - started


def lanczos(product: Product, start: Tensor, wanted: int) -> tuple[Tensor, int]:
    """The largest eigenvalues, and the products that they took."""
    most = 40 + 6 * wanted
    basis, tridiagonal = start.new_empty(most + 1, len(start)), torch.zeros(most + 1, most + 1, dtype=torch.float64)
    basis[0] = functional.normalize(start, dim=0)
    for size in range(1, most + 1):
        vector = product(basis[size - 1])
        for rows in (basis[max(size - 2, 0) : size], basis[:size]):
            parts = rows @ vector
            vector -= parts @ rows
            tridiagonal[size - 1, size - 1] += parts[-1].item()
        # In f32, the sum of millions of squares would be off by more than the tolerance.
        tridiagonal[size, size - 1] = length = torch.linalg.vector_norm(vector, dtype=torch.float64).item()
        basis[size] = vector / length
        values, vectors = torch.linalg.eigh(tridiagonal[:size, :size])
        residuals = length * vectors[-1, -wanted:].abs()
        if size >= wanted and torch.all(
            residuals <= TOLERANCE * values[-wanted:].abs() + ROUNDING * values.abs().max()
        ):
            return values[-wanted:].flip(0), size
    sys.exit("the peer's search did not converge")


def run_cell(work: str, folder: Path, arguments: argparse.Namespace) -> None:
    _, net, images, _, wanted = work.split()

    def langevin(line: str) -> None:
        subprocess.run(
            [arguments.langevin, *shlex.split(line), "--device", arguments.device],
            cwd=folder,
            check=True,
            capture_output=True,
        )

    def report(side: str, seconds: float, products: int) -> None:
        print(f"{work}: {side} took {seconds:.2f} s and {products} products", file=sys.stderr)
        print(json.dumps({"work": work, "side": side, "rate": 1 / seconds, "unit": "spectra/s"}), flush=True)

    inputs, labels = write_images(folder, int(images))
    langevin(f"train --net '{NETS[net]}' --data . --batch 32 --steps 60 --augment none -o run.h5")
    started = time.perf_counter()
    langevin(f"noise run.h5 --hessian {wanted} --samples 8 --method-samples 0 -o noise.h5")
    seconds = time.perf_counter() - started
    with h5py.File(folder / "noise.h5") as file:
        ours = torch.from_numpy(file["hessian_eigenvalues"][()])
        report("langevin", seconds, file.attrs["hessian_products"])
    if arguments.ours:
        return

    microbatches = MICROBATCHES[arguments.device]
    ways = itertools.product((torch.contiguous_format, torch.channels_last), microbatches)
    trial = inputs[: max(microbatches)], labels[: max(microbatches)]
    hessians = min(
        (Hessians(folder / "run.h5", arguments.device, *way) for way in ways), key=lambda way: way.seconds_for(*trial)
    )
    started = time.perf_counter()
    batch, random = torch.randint(len(labels), (min(len(labels) // 8, 1024),)), hessians.random_signs()
    start = functional.normalize(hessians.of(inputs[batch], labels[batch])(random), dim=0) + 0.25 * random
    theirs, products = lanczos(hessians.of(inputs, labels), start, int(wanted))
    report("pytorch", time.perf_counter() - started, products)
    difference = (ours / theirs - 1).abs().max().item()
    print(f"{work}: the eigenvalues differ by at most {difference:.1e}", file=sys.stderr)
    if not difference <= AGREEMENT:
        sys.exit(f"ours are {ours}, and PyTorch's {theirs}")


def run_cells(arguments: argparse.Namespace) -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    for work in arguments.works:
        with tempfile.TemporaryDirectory() as folder:
            run_cell(work, Path(folder), arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--langevin", type=lambda path: Path(path).resolve(), required=True, help="the program")
    parser.add_argument("--ours", action="store_true", help="leave out the peer")
    parser.add_argument(
        "works", nargs="+", help="such as 'hessian cnn 256 top 5': a net, its images and its eigenvalues"
    )
    arguments = parser.parse_args()
    prepare_environment()
    worker = multiprocessing.get_context("spawn").Process(target=run_cells, args=(arguments,), daemon=True)
    worker.start()
    worker.join()
    sys.exit(worker.exitcode)


if __name__ == "__main__":
    main()
