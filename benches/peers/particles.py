"""The peers of benches/particles.rs, in particle-steps a second: Figure 1 and a formula in ten dimensions.

A process times one peer, since JAX and PyTorch would compete for the GPU's memory. Each is timed at
several sizes or settings and reports its best. None records anything on the way, and compilation is not timed.
LANGEVIN_SIMD=avx2 holds the peers to those instructions too.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

STEP = 0.01
ROOT_STEP = math.sqrt(STEP)
STEPS = 1000
COUPLING, SIGMA = 0.5, 0.7


@dataclass(frozen=True)
class Work:
    """Formulas take an array module and the positions, with a row for each coordinate."""

    name: str
    dimension: int
    drift: Callable[[Any, Any], Any]
    diffusion: Callable[[Any, Any], Any]
    # The mean of x² after STEPS steps from 0, which shows that a peer does the same work.
    mean_square: float
    # The size of the ensemble, where the cell fixes it.
    chains: int | None = None

    def step(self, xp: Any, x: Any, normal: Any) -> Any:
        return x + STEP * self.drift(xp, x) + ROOT_STEP * self.diffusion(xp, x) * normal

    def sizes(self, device: str) -> list[int]:
        """Ensembles that fit the cache, and that do not."""
        if self.chains:
            return [self.chains]
        return [values // self.dimension for values in ((1 << 22, 1 << 25) if device == "cuda" else (1 << 16,))]


FIGURE1 = Work(
    "sample figure1",
    1,
    lambda xp, x: xp.where(x <= -1, -2 - x, xp.where(x <= 4, x, 8 - x)),
    lambda xp, x: xp.clip(0.5 * x + 2, 1, 6),
    30.6,
)
RING = Work(
    "sample 10-d formula",
    10,
    lambda xp, x: x - x * x * x + COUPLING * (xp.roll(x, 1, 0) + xp.roll(x, -1, 0) - 2 * x),
    lambda xp, x: SIGMA * xp.sqrt(1 + x * x / 4),
    0.626,
)

# A number of particles, and a function that takes them through STEPS steps from a seed and returns the mean of x².
Runs = Iterator[tuple[int, Callable[[int], float]]]


def jax_runs(work: Work, device: str, solve: Callable[[Any, Any], Any], generators: list[str]) -> Runs:
    import jax
    import jax.numpy as jnp

    # JAX passes over CUDA without an error where it finds no device file.
    if (jax.default_backend() == "cpu") != (device == "cpu"):
        raise SystemExit(f"JAX is not running on {device}")

    def run(solver: Any, generator: str, particles: int, seed: int) -> float:
        x = solver(jax.random.key(seed, impl=generator), jnp.zeros((work.dimension, particles)))
        return float(jnp.mean(x * x))

    for generator in generators:
        for particles in work.sizes(device):
            yield particles, partial(run, jax.jit(solve), generator, particles)


def lax_scan(work: Work, device: str) -> Runs:
    import jax
    import jax.numpy as jnp

    def solve(key: Any, start: Any) -> Any:
        def step(x: Any, key: Any) -> tuple[Any, None]:
            return work.step(jnp, x, jax.random.normal(key, x.shape)), None

        return jax.lax.scan(step, start, jax.random.split(key, STEPS), unroll=8 if device == "cuda" else 1)[0]

    return jax_runs(work, device, solve, ["threefry2x32", "rbg"])


def diffrax_euler(work: Work, device: str) -> Runs:
    import diffrax
    import jax.numpy as jnp
    import lineax  # type: ignore[import-untyped]

    def solve(key: Any, start: Any) -> Any:
        def diffusion(_time: Any, x: Any, _arguments: Any) -> Any:
            return lineax.DiagonalLinearOperator(work.diffusion(jnp, x))

        noise = diffrax.ControlTerm(diffusion, diffrax.UnsafeBrownianPath(start.shape, key))
        terms: Any = diffrax.MultiTerm(diffrax.ODETerm(lambda _time, x, _arguments: work.drift(jnp, x)), noise)
        adjoint = diffrax.ForwardMode()
        return diffrax.diffeqsolve(terms, diffrax.Euler(), 0, STEP * STEPS, STEP, start, adjoint=adjoint).ys

    return jax_runs(work, device, solve, ["threefry2x32"])


def torch_compile(work: Work, device: str) -> Runs:
    import torch

    # Steps in one compiled call, which become one kernel where the formula allows.
    fused = 20 if work.dimension == 1 else 4

    def stretch(x: Any) -> Any:
        for _ in range(fused):
            x = work.step(torch, x, torch.randn_like(x))
        return x

    def run(compiled: Any, particles: int, seed: int) -> float:
        torch.manual_seed(seed)
        x = torch.zeros(work.dimension, particles, device=device)
        for _ in range(STEPS // fused):
            x = compiled(x)
        return float((x * x).mean())

    # The largest ensemble hides the launches.
    particles = work.sizes(device)[-1]
    # On the CPU, the compiler's own generator is scalar and far slower than the library's.
    compiled = torch.compile(stretch, dynamic=False, options={"fallback_random": device == "cpu"})
    yield particles, partial(run, compiled, particles)


def numba_loop(work: Work, device: str) -> Runs:
    import numba
    import numpy as np

    single = np.float32
    step, root, coupling, sigma = single(STEP), single(ROOT_STEP), single(COUPLING), single(SIGMA)
    block, dimension = 256, work.dimension

    # Particles are innermost, so that the steps vectorise; each block has its own ziggurat generator, NumPy's fastest.
    def advance(generators: Any) -> float:
        total = 0.0
        for part in numba.prange(len(generators)):
            generator = generators[np.int64(part)]
            x, new = np.zeros((dimension, block), single), np.zeros((dimension, block), single)
            for _ in range(STEPS):
                normal = generator.standard_normal((dimension, block), dtype=single)
                for i in range(dimension):
                    left, right = x[i - 1], x[(i + 1) % dimension]
                    for j in range(block):
                        v = x[i, j]
                        if dimension == 1:
                            drift = single(-2) - v if v <= -1 else v if v <= 4 else single(8) - v
                            size = min(max(single(0.5) * v + single(2), single(1)), single(6))
                        else:
                            drift = v - v * v * v + coupling * (left[j] + right[j] - single(2) * v)
                            size = sigma * np.sqrt(single(1) + single(0.25) * v * v)
                        new[i, j] = v + step * drift + root * size * normal[i, j]
                x, new = new, x
            total += (x * x).mean()
        return total / len(generators)

    compiled = numba.njit(advance, parallel=True, fastmath=True)
    parts = max(work.sizes(device)[0] // block, numba.get_num_threads())
    parts += -parts % numba.get_num_threads()
    generators = numba.typed.List([np.random.Generator(np.random.SFC64(part)) for part in range(parts)])
    yield parts * block, lambda _seed: compiled(generators)


def best_rate(work: Work, runs: Runs, seconds: float) -> float:
    best = 0.0
    for particles, run in runs:
        mean_square = run(0)
        if not math.isclose(mean_square, work.mean_square, rel_tol=0.05):
            raise ArithmeticError(f"{work.name}: the mean square is {mean_square}, not {work.mean_square}")
        started, count = time.perf_counter(), 0
        while count == 0 or time.perf_counter() - started < seconds:
            count += 1
            run(count)
        best = max(best, count * particles * STEPS / (time.perf_counter() - started))
    return best


def curand_rate(seconds: float) -> float:
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if nvcc is None:
        raise SystemExit("the cuRAND kernel needs a toolkit's nvcc on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("particles_curand.cu"), f"{folder}/curand"
        # NVIDIA's wheels keep their libraries where nvcc does not look.
        libraries = f"-L{Path(nvcc).resolve().parents[1] / 'lib'}"
        options = ["-O3", "-std=c++17", "--use_fast_math", "-arch=native", libraries]
        subprocess.run([nvcc, *options, str(source), "-o", program], check=True)
        return float(subprocess.check_output([program, "1e8", str(STEPS), str(STEP), str(seconds)]))


XLA_ON_AVX2 = {"XLA_FLAGS": "--xla_cpu_max_isa=AVX2"}
PEERS = {"jax": lax_scan, "diffrax": diffrax_euler, "torch": torch_compile, "numba": numba_loop}


def report(work: Work, side: str, rate: float) -> None:
    cell = {"work": work.name, "side": side, "rate": rate, "unit": "particle-steps/s"}
    print(json.dumps(cell | {"setting": os.environ.get("XLA_FLAGS")}), flush=True)


def parse_arguments(description: str, sides: list[str], switches: dict[str, str] | None = None) -> argparse.Namespace:
    """Also sets the variables that the frameworks read when they are imported."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=2.0, help="the timed span of each cell")
    parser.add_argument("--only", default="", help="time only the works that contain this text")
    parser.add_argument("--side", choices=sides, required=True)
    parser.add_argument("--xla-on-avx2", action="store_true", help="keep JAX and diffrax from AVX-512")
    for switch, meaning in (switches or {}).items():
        parser.add_argument(switch, action="store_true", help=meaning)
    arguments = parser.parse_args()
    # diffrax's checks call back to the host, which JAX then needs as a device too.
    os.environ["JAX_PLATFORMS"] = "cuda,cpu" if arguments.device == "cuda" else "cpu"
    if arguments.xla_on_avx2:
        os.environ.update(XLA_ON_AVX2)
    if os.environ.get("LANGEVIN_SIMD") == "avx2":
        # Code that torch.compile cached for wider vectors gives wrong results here.
        cache = f"{tempfile.gettempdir()}/torchinductor_avx2_{os.getuid()}"
        os.environ.update(XLA_ON_AVX2, ATEN_CPU_CAPABILITY="avx2", TORCHINDUCTOR_CACHE_DIR=cache)
        os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="")
    return arguments


def main() -> None:
    arguments = parse_arguments(__doc__, [*PEERS, "curand"])
    side, device, seconds = arguments.side, arguments.device, arguments.seconds
    for work in (work for work in (FIGURE1, RING) if arguments.only in work.name):
        if side != "curand":
            report(work, side, best_rate(work, PEERS[side](work, device), seconds))
        elif work is FIGURE1 and device == "cuda":
            report(work, side, curand_rate(seconds))


if __name__ == "__main__":
    main()
