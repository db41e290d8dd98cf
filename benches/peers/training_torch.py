"""The training steps of benches/training.rs in PyTorch: drawing, augmentation, forward, backward and update.

A whole step is one function, timed both as it is and under torch.compile, and the faster is reported. On CUDA it is
bf16 and channels-last, with the data on the card, cuDNN's autotuner, and many steps replayed as one CUDA graph. On the
CPU it is channels-last on oneDNN: in f32 and, where the processor can, also under bf16 autocast.

Each cell has a process of its own. All compile at once; then each has the device alone, for tuning and timing.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.synchronize import Barrier, Lock
from threading import BrokenBarrierError
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

NETS = {
    "cnn": "32 64 P 128 128 P 256 256 P fc1024 fc512 fc10",
    "vgg19": "64 64 P 128 128 P 256 256 256 256 P 512 512 512 512 P 512 512 512 512 P fc512 fc512 fc10",
    "small": "16 P 32 P fc64 fc10",
}
IMAGES = 50_000
STEP_SIZE = 0.001
STEPS_IN_A_GRAPH = 8
# How long a cell waits for the others to compile. On a card, time must be left for all of them within a stage.
LONGEST_COMPILATION = {"cuda": 150, "cpu": 1200}

Step = Callable[[], None]


def first_weights(layers: list[str], device: str) -> tuple[list[Tensor], float]:
    """The weights and biases, and the floating-point operations of one image."""
    weights: list[Tensor] = []
    channels, side, flops = 3, 32, 0.0
    for word in layers:
        if word == "P":
            side //= 2
            continue
        if word.startswith("fc"):
            weight, side = 0.01 * torch.randn(int(word[2:]), channels * side * side), 1
        else:
            weight = (2 / (9 * channels)) ** 0.5 * torch.randn(int(word), channels, 3, 3)
            weight = weight.contiguous(memory_format=torch.channels_last)
        flops += (6 if weights else 4) * weight.numel() * side * side
        channels = len(weight)
        weights += [weight.to(device), torch.zeros(channels, device=device)]
    return weights, flops


def make_step(layers: list[str], weights: list[Tensor], batch: int, device: str, autocast: bool) -> Step:
    kind = torch.bfloat16 if device == "cuda" else torch.float32
    padded = torch.randint(256, (IMAGES, 40, 40, 3), dtype=torch.uint8, device=device)
    labels = torch.randint(10, (IMAGES,), device=device)
    mean, std = torch.tensor([[125.3, 123.0, 113.9], [63.0, 62.1, 66.7]], device=device)
    pixel = torch.arange(32, device=device)

    def loss(weights: list[Tensor], signal: Tensor, targets: Tensor) -> Tensor:
        tensors = iter([weight.to(kind) for weight in weights])
        for place, word in enumerate(layers):
            if word == "P":
                signal = functional.max_pool2d(signal, 2)
            elif word.startswith("fc"):
                # Flattening in memory order spares a copy, and only renames the next layer's inputs.
                flat = signal.permute(0, 2, 3, 1).flatten(1) if signal.dim() == 4 else signal
                signal = functional.linear(flat, next(tensors), next(tensors))
            else:
                signal = functional.conv2d(signal, next(tensors), next(tensors), padding=1)
            # After a pool, ReLU gives the same values for a quarter of the work.
            if place + 1 < len(layers) and layers[place + 1] != "P":
                signal = signal.relu()
        return functional.cross_entropy(signal.float(), targets)

    def autocast_loss(weights: list[Tensor], signal: Tensor, targets: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16):
            return loss(weights, signal, targets)

    def step() -> None:
        index = torch.randint(IMAGES, (batch,), device=device)
        move = torch.randint(128, (batch, 1), device=device)
        rows = pixel + move % 8
        columns = torch.where(move >= 64, 31 - pixel, pixel) + move // 8 % 8
        crops = padded[index[:, None, None], rows[:, :, None], columns[:, None, :]]
        signal = ((crops - mean) / std).to(kind).permute(0, 3, 1, 2)
        gradients = torch.func.grad(autocast_loss if autocast else loss)(weights, signal, labels[index])
        torch._foreach_add_(weights, gradients, alpha=-STEP_SIZE)

    return step


def steps_a_second(step: Step, device: str, seconds: float) -> float:
    step()
    steps_a_call = 1
    if device == "cuda":
        side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                step()
        torch.cuda.synchronize()
        graph, steps_a_call = torch.cuda.CUDAGraph(), 16 * STEPS_IN_A_GRAPH
        with torch.cuda.graph(graph):
            for _ in range(STEPS_IN_A_GRAPH):
                step()

        def replay() -> None:
            for _ in range(steps_a_call // STEPS_IN_A_GRAPH):
                graph.replay()
            torch.cuda.synchronize()

        step = replay
    step()
    started, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - started < seconds:
        step()
        calls += 1
    return calls * steps_a_call / (time.perf_counter() - started)


def net_and_batch(work: str) -> tuple[str, int]:
    """PyTorch takes the runs of `sweep cnn 8x32` in turn, each at the rate of `train cnn 32`."""
    _, net, batch = work.split()
    return net, int(batch.split("x")[-1])


def run_cell(net: str, batch: int, arguments: argparse.Namespace, compiled: Barrier, device_lock: Lock) -> None:
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    layers, alone, is_whole = NETS[net].split(), False, True
    weights, flops = first_weights(layers, arguments.device)
    sides = {"pytorch": False}
    if arguments.device == "cpu" and torch.ops.mkldnn._is_mkldnn_bf16_supported():
        sides["pytorch bf16"] = True

    with contextlib.ExitStack() as held:

        def take_the_device() -> None:
            nonlocal alone
            if not alone:
                with contextlib.suppress(BrokenBarrierError):
                    compiled.wait(LONGEST_COMPILATION[arguments.device])
                alone = held.enter_context(device_lock)

        def compile_then_wait(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Any:
            """Kernels are tuned in their first call, which must not meet another process's work."""
            code = torch._dynamo.lookup_backend("inductor")(graph, inputs)
            take_the_device()
            return code

        for name, autocast in sides.items():
            step, rates = make_step(layers, weights, batch, arguments.device, autocast), {}
            if not arguments.no_compile:
                try:
                    fused = torch.compile(step, backend=compile_then_wait, fullgraph=True, dynamic=False)
                    rates["compiled"] = batch * steps_a_second(fused, arguments.device, arguments.seconds)
                except Exception as cause:
                    is_whole = False
                    print(f"train {net} {batch}: torch.compile failed, so this is eager only: {cause}", file=sys.stderr)
            take_the_device()
            rates["eager"] = batch * steps_a_second(step, arguments.device, arguments.seconds)
            print(
                f"train {net} {batch}, {name}:",
                ", ".join(f"{way} {rate:.0f}" for way, rate in rates.items()),
                file=sys.stderr,
            )
            for work in (work for work in arguments.works if net_and_batch(work) == (net, batch)):
                rate = max(rates.values())
                # Eager alone is not PyTorch at its best, so no target is judged against it.
                side = name if "compiled" in rates else f"{name} eager"
                line = {"work": work, "side": side, "rate": rate, "unit": "images/s", "tflops": rate * flops / 1e12}
                print(json.dumps(line), flush=True)
    if not is_whole:
        sys.exit(1)


def prepare_environment() -> None:
    """For the processes that are started from here on."""
    # Otherwise glibc returns each large activation to the system, and every step pays for page faults.
    os.environ.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(1 << 40))
    if os.environ.get("LANGEVIN_SIMD") == "avx2":
        # Code that torch.compile cached for wider vectors gives wrong results here.
        cache = f"{tempfile.gettempdir()}/torchinductor_avx2_{os.getuid()}"
        os.environ.update(ATEN_CPU_CAPABILITY="avx2", ONEDNN_MAX_CPU_ISA="AVX2", TORCHINDUCTOR_CACHE_DIR=cache)
        os.environ.update(MKL_ENABLE_INSTRUCTIONS="AVX2")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=2.0, help="the timed span of each cell")
    parser.add_argument("works", nargs="+", help="such as 'train cnn 32' or 'sweep vgg19 8x32'")
    parser.add_argument(
        "--no-compile", action="store_true", help="skip torch.compile, which takes minutes on few cores"
    )
    arguments = parser.parse_args()
    cells = list(dict.fromkeys(map(net_and_batch, arguments.works)))

    prepare_environment()
    context = multiprocessing.get_context("spawn")
    shared = (arguments, context.Barrier(len(cells)), context.Lock())
    workers = [context.Process(target=run_cell, args=(*cell, *shared), daemon=True) for cell in cells]
    for worker in workers:
        worker.start()
    while any(worker.is_alive() for worker in workers):
        if any(worker.exitcode for worker in workers):
            shared[1].abort()
        time.sleep(0.2)
    sys.exit(any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    main()
