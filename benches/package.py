"""What the Python package adds to the engine's work. It needs the package, and JAX for the peer.

call            a `sample` of one step from an array, whole and less its work
traced          a NumPy function beside the same model as text
first result    in a new process, from a function to a result, beside JAX's compilation of the same chain
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

DIMENSION, STEP_SIZE = 10, 0.01
TEXT = "sum((x^2 - 1)^2) / 4 + sum((x - roll(x, 1))^2) / 2"
# The run of a first result.
PARTICLES, STEPS = 1000, 100
PROCESSES = 5


def potential(xp: Any) -> Callable[[Any], Any]:
    return lambda x: xp.sum((x**2 - 1) ** 2) / 4 + xp.sum((x - xp.roll(x, 1)) ** 2) / 2


def report(work: str, side: str, rate: float, unit: str) -> None:
    print(json.dumps({"work": f"python {work}", "side": side, "rate": rate, "unit": unit}), flush=True)


def median_seconds(calls: list[Callable[[], object]], span: float) -> list[float]:
    """The calls take turns, so that a change in the machine's speed meets them all."""
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + span
    while time.perf_counter() < end or len(times[0]) < 4:
        for call, own in zip(calls, times, strict=True):
            started = time.perf_counter()
            call()
            own.append(time.perf_counter() - started)
    return [statistics.median(own[1:]) for own in times]


def calls(device: str, span: float) -> None:
    """The work is the time in the engine, less that of reaching it, which a refused command takes too."""
    import langevin
    from _langevin import engine
    from langevin._running import Observer

    model = langevin.Model(potential=lambda x: x @ x, diffusion=1, dimension=2)
    starts = np.zeros((1, 2))

    def in_engine(steps: int) -> None:
        flags = {"model-source": model.source, "particles": 1, "steps": steps, "device": device}
        with contextlib.suppress(*[ValueError] * (steps < 0)):
            engine.run(["sample", *(f"--{key}={value}" for key, value in flags.items())], Observer(False), False, None)

    whole, inside, reaching = median_seconds(
        [
            lambda: langevin.sample(model, x0=starts, steps=1, device=device),
            lambda: in_engine(1),
            lambda: in_engine(-1),
        ],
        span,
    )
    report("call", "langevin", 1 / whole, "calls/s")
    report("call, less its work", "langevin", 1 / (whole - inside + reaching), "calls/s")


def traced(device: str, span: float) -> None:
    import langevin

    particles, steps = 10**7 if device == "cuda" else 10**5, 500

    def run(formula: Any) -> Callable[[], object]:
        model = langevin.Model(potential=formula, diffusion=1, dimension=DIMENSION)
        return lambda: langevin.sample(model, particles=particles, steps=steps, keep=0, device=device, progress=False)

    times = median_seconds([run(potential(np)), run(TEXT)], 2 * span)
    for side, seconds in zip(("langevin", "our text"), times, strict=True):
        report("traced", side, particles * steps / seconds, "particle-steps/s")


def our_first_result(device: str) -> float:
    import langevin

    started = time.perf_counter()
    model = langevin.Model(potential=potential(np), diffusion=1, dimension=DIMENSION)
    langevin.sample(model, particles=PARTICLES, steps=STEPS, step_size=STEP_SIZE, device=device)
    return time.perf_counter() - started


def compilation_in_jax(device: str) -> float:
    """With its backend started already, and without running."""
    import jax

    jax.config.update("jax_platforms", device)  # type: ignore[no-untyped-call]
    key, start = jax.random.key(0), jax.numpy.zeros((PARTICLES, DIMENSION))
    gradient = jax.vmap(jax.grad(potential(jax.numpy)))

    def step(x: Any, key: Any) -> tuple[Any, None]:
        return x - STEP_SIZE * gradient(x) + STEP_SIZE**0.5 * jax.random.normal(key, x.shape), None

    started = time.perf_counter()
    jax.jit(lambda x, key: jax.lax.scan(step, x, jax.random.split(key, STEPS))[0]).lower(start, key).compile()
    return time.perf_counter() - started


FIRST = {"langevin": our_first_result, "jax": compilation_in_jax}


def first_results(device: str, _span: float) -> None:
    for side in FIRST:
        command = [sys.executable, __file__, "--device", device, "--first", side]
        seconds = statistics.median(float(subprocess.check_output(command)) for _ in range(PROCESSES))
        report("first result", side, 1 / seconds, "1/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=2.0, help="the timed span of each cell")
    parser.add_argument("--only", default="", help="time only the works that contain this text")
    parser.add_argument("--first", choices=FIRST, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if arguments.first:
        print(FIRST[arguments.first](arguments.device))
        return
    for work, measure in {"call": calls, "traced": traced, "first result": first_results}.items():
        if arguments.only in f"python {work}":
            measure(arguments.device, arguments.seconds)


if __name__ == "__main__":
    main()
