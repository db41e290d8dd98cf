"""Array models at several numbers of chains, in particle-steps a second: ours, jitted JAX's and BlackJAX's.

All are in f32, and record nothing on the way. Ours is the whole command, from its start to the result on disk. A
peer is compiled and warm, and counts at the best of its generators and of drawing for one step or for many at once.
"""

import json
import math
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from array_works import CHAINS, CHECKED_CHAINS, ArrayWork, array_works, rate_of, report_rate

from particles import parse_arguments

LANGEVIN = os.environ.get("LANGEVIN_BIN", str(Path(__file__).resolve().parents[2] / "bin/langevin"))
# The random values that a peer may draw ahead, and the most steps that they serve.
DRAWN_AHEAD, STEPS_AHEAD = 1 << 16, 64

# Takes so many chains through so many steps, and gives their mean loss if it is asked to.
Solver = Callable[[int, int, bool], float]
# From a position to a chain's state, and from that and some random values to the next.
Kernel = tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]


def ours(work: ArrayWork, device: str, folder: Path) -> Iterator[tuple[Solver, int]]:
    command = [LANGEVIN, "sample", "--model-source", work.model(), *work.flags(), "--device", device]
    command += ["--precision", "f32", "--record-every", "1e9"]
    if work.table is not None:
        np.savetxt(folder / "table.csv", work.table, fmt="%.7g", delimiter=",")
        command += ["--data", "table.csv"]

    def solve(chains: int, steps: int, wants_loss: bool) -> float:
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        run([*command, "--particles", str(chains), "--steps", str(steps), "--force", "-o", "run.h5"])
        return float(json.loads(run([LANGEVIN, "show", "--json", "run.h5"]).stdout)["loss"]) if wants_loss else math.nan

    yield solve, 1


def energy(work: ArrayWork) -> Callable[[Any, Any], Any]:
    """U, from some rows of the table."""
    import jax
    import jax.numpy as jnp

    def lattice(phi: Any, _rows: Any) -> Any:
        gaps = (jnp.roll(phi, 1, 0) - phi) ** 2 + (jnp.roll(phi, 1, 1) - phi) ** 2
        return jnp.sum((gaps + phi**2) / 2 + phi**4 / 4)

    def net(weights: Any, rows: Any) -> Any:
        inputs, labels = rows
        z = jnp.tanh(inputs @ weights[0].T / 16) @ weights[1].T
        return jnp.mean(jax.nn.logsumexp(z, axis=1) - jnp.sum(z * jax.nn.one_hot(labels, work.classes), axis=1))

    def posterior(x: Any, rows: Any) -> Any:
        inputs, labels = rows
        z = inputs @ x[:-1] + x[-1]
        return x @ x / 2 + len(work.table) * jnp.mean(jax.nn.softplus(z) - labels * z)

    return {"lattice": lattice, "net": net}.get(work.kind, posterior)


def in_jax(work: ArrayWork, table: Any) -> Kernel:
    import jax
    import jax.numpy as jnp

    potential, size = energy(work), work.step_size
    root = math.sqrt(2 * size)

    def euler(state: Any, draws: Any) -> Any:
        rows = jax.tree.map(lambda column: column[draws["rows"]], table)
        moved = jax.tree.map(lambda x, slope: x - size * slope, state[0], jax.grad(potential)(state[0], rows))
        return (moved + root * draws["normal"] if "normal" in draws else moved,)

    def valued(x: Any) -> Any:
        return x, *jax.value_and_grad(potential)(x, table)

    def mala(state: Any, draws: Any) -> Any:
        x, before, slope = state
        y, after, slope_after = proposed = valued(x - size * slope + root * draws["normal"])
        back = (x - y + size * slope_after) / root
        accepts = jnp.log(draws["uniform"]) < before - after + (draws["normal"] @ draws["normal"] - back @ back) / 2
        return jax.tree.map(partial(jnp.where, accepts), proposed, state)

    return (valued, mala) if work.kind == "mala" else (lambda x: (x,), euler)


def in_blackjax(work: ArrayWork, table: Any) -> Kernel:
    import blackjax  # type: ignore[import-untyped]
    import jax

    potential = energy(work)
    if work.kind == "mala":
        mala = blackjax.mala(lambda x: -potential(x, table), work.step_size)
        return mala.init, lambda state, draws: mala.step(draws["key"], state)[0]
    sgld = blackjax.sgld(jax.grad(lambda x, rows: -potential(x, rows)))

    def step(state: Any, draws: Any) -> Any:
        rows = jax.tree.map(lambda column: column[draws["rows"]], table)
        return (sgld.step(draws["key"], state[0], rows, work.step_size),)

    return lambda x: (x,), step


def peer(work: ArrayWork, side: str, chains: int) -> Iterator[tuple[Solver, int]]:
    """Each way to run it, with the steps that it takes at once."""
    import jax
    import jax.numpy as jnp

    if (jax.default_backend() == "cpu") != (os.environ["JAX_PLATFORMS"] == "cpu"):
        raise SystemExit("JAX has passed over the GPU")
    table = None if work.table is None else (jnp.float32(work.table[:, :-1]), jnp.float32(work.table[:, -1]))
    begin, step = (in_jax if side == "jax" else in_blackjax)(work, table)
    shape = (work.width,) * 2 if work.kind == "lattice" else (work.features + 1,)

    def start(key: Any) -> Any:
        if work.kind != "net":
            return jnp.zeros(shape)
        shapes = [(work.width, work.features), (work.classes, work.width)]
        return tuple(0.1 * jax.random.normal(*pair) for pair in zip(jax.random.split(key), shapes, strict=True))

    def draw(key: Any, outer: tuple[int, int]) -> dict[str, Any]:
        keys, draws = jax.random.split(key, 3), {}
        if work.kind in ("sgld", "net"):
            draws["rows"] = jax.random.randint(keys[0], (*outer, work.batch), 0, len(work.table))
        if side == "blackjax":
            return draws | {"key": jax.random.split(keys[1], outer)}
        if work.kind != "net":
            draws["normal"] = jax.random.normal(keys[1], outer + shape)
        return draws | {"uniform": jax.random.uniform(keys[2], outer)}

    @partial(jax.jit, static_argnums=(1, 2))
    def positions(key: Any, chains: int, ahead: int, rounds: Any) -> Any:
        def one_round(number: Any, states: Any) -> Any:
            draws = draw(jax.random.fold_in(key, number), (ahead, chains))
            return jax.lax.scan(lambda states, own: (jax.vmap(step)(states, own), None), states, draws)[0]

        states = jax.vmap(lambda key: begin(start(key)))(jax.random.split(key, chains))
        return jax.lax.fori_loop(0, rounds, one_round, states)[0]

    def solve(generator: str, ahead: int, chains: int, steps: int, wants_loss: bool) -> float:
        x = positions(jax.random.key(0, impl=generator), chains, ahead, steps // ahead)
        jax.tree.leaves(x)[0].block_until_ready()
        return float(jnp.mean(jax.vmap(energy(work), (0, None))(x, table))) if wants_loss else math.nan

    most_ahead = min(STEPS_AHEAD, DRAWN_AHEAD // (chains * math.prod(shape)))
    for generator in ("threefry2x32", "rbg"):
        for ahead in sorted({1, max(1, most_ahead)}):
            yield partial(solve, generator, ahead), ahead


def main() -> None:
    switches = {"--other-sizes": "time the same kinds of model at other sizes"}
    arguments = parse_arguments(__doc__, ["langevin", "jax", "blackjax"], switches)
    side, device = arguments.side, arguments.device
    with tempfile.TemporaryDirectory() as folder:
        for work in array_works(arguments.other_sizes):
            wanted = [chains for chains in CHAINS if arguments.only in f"arrays {work.name}, {chains} chains"]
            if not wanted or side == "blackjax" and work.kind not in ("sgld", "mala"):
                continue

            def ways(chains: int, work: ArrayWork = work) -> Iterator[tuple[Solver, int]]:
                return ours(work, device, Path(folder)) if side == "langevin" else peer(work, side, chains)

            work.check(next(ways(CHECKED_CHAINS))[0](CHECKED_CHAINS, work.checked_steps, True))
            for chains in wanted:
                rates = [timed(solve, ahead, chains, arguments.seconds) for solve, ahead in ways(chains)]
                report_rate(work, chains, side, max(rates))


def timed(solve: Solver, ahead: int, chains: int, seconds: float) -> float:
    solve(chains, ahead, False)
    return ahead * rate_of(lambda rounds: solve(chains, rounds * ahead, False), chains, seconds)


if __name__ == "__main__":
    main()
