"""The peers of the `scheme` cells of benches/particles.rs, in particle-steps a second.

Each scheme is written in jitted JAX, and taken from BlackJAX or diffrax where they have it. It steps 1e5 chains in a
double well, and is timed and checked as in particles.py.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from particles import ROOT_STEP, STEP, STEPS, Runs, Work, best_rate, jax_runs, parse_arguments, report

TEMPERATURE = 0.5
BATCH, ROWS = 8, 64

WELL = Work("", 1, lambda _, x: x - x * x * x, lambda _, _x: 1.0, 0.893, chains=100_000)
UNEVEN_WELL = replace(WELL, diffusion=lambda xp, x: xp.sqrt(1 + x * x / 4), mean_square=0.875)
WORKS = {
    name: replace(UNEVEN_WELL if name == "milstein" else WELL, name=f"scheme {name}")
    for name in ("euler", "leimkuhler-matthews", "milstein", "tamed", "mala", "baoab", "badodab", "sghmc")
}

# A chain's variables, of which the first is its position, and a step from them with a key.
State = tuple[Any, ...]
Scheme = tuple[Callable[[Any, Any], State], Callable[[State, Any], State]]


def potential(x: Any) -> Any:
    return x**4 / 4 - x * x / 2


def force(x: Any) -> Any:
    return WELL.drift(None, x)


def tilts() -> Any:
    """The table of the finite sum, whose row i has the potential U(x) + aᵢx."""
    import jax.numpy as jnp

    return jnp.cos(2 * math.pi * jnp.arange(ROWS) / ROWS)


def in_jax(name: str) -> Scheme:
    import jax
    import jax.numpy as jnp

    normal, half, table = jax.random.normal, STEP / 2, tilts()

    def euler(state: State, key: Any) -> State:
        return (WELL.step(jnp, state[0], normal(key, state[0].shape)),)

    def leimkuhler_matthews(state: State, key: Any) -> State:
        x, before = state
        after = normal(key, x.shape)
        return WELL.step(jnp, x, (before + after) / 2), after

    def milstein(state: State, key: Any) -> State:
        x, theta = state[0], normal(key, state[0].shape)
        return (UNEVEN_WELL.step(jnp, x, theta) + half * x / 4 * (theta * theta - 1),)

    def tamed(state: State, key: Any) -> State:
        x, drift = state[0], STEP * force(state[0])
        return (x + drift / (1 + jnp.abs(drift)) + ROOT_STEP * normal(key, x.shape),)

    def mala(state: State, key: Any) -> State:
        (x,), (for_noise, for_test) = state, jax.random.split(key)
        theta = normal(for_noise, x.shape)
        y = WELL.step(jnp, x, theta)
        back = (x - y - STEP * force(y)) / ROOT_STEP
        log_ratio = (potential(x) - potential(y)) / TEMPERATURE + (theta * theta - back * back) / 2
        return (jnp.where(jnp.log(jax.random.uniform(for_test, x.shape)) < log_ratio, y, x),)

    def thermostat(v: Any, friction: Any, key: Any) -> Any:
        decay = jnp.exp(-friction * STEP)
        return decay * v + jnp.sqrt(-TEMPERATURE * jnp.expm1(-2 * friction * STEP) / friction) * normal(key, v.shape)

    def baoab(state: State, key: Any) -> State:
        x, v, *friction = state
        v += half * force(x)
        friction = [zeta + half * (v * v - TEMPERATURE) for zeta in friction]
        after = thermostat(v, friction[0] if friction else 1.0, key)
        friction = [zeta + half * (after * after - TEMPERATURE) for zeta in friction]
        x += half * (v + after)
        return x, after + half * force(x), *friction

    def sghmc(state: State, key: Any) -> State:
        (x, v), (for_noise, for_rows) = state, jax.random.split(key)
        v += STEP * (force(x) - table[jax.random.randint(for_rows, (BATCH, *x.shape), 0, ROWS)].mean(0))
        after = thermostat(v, 1.0, for_noise)
        return x + half * (v + after), after

    starts: dict[str, Callable[[Any, Any], State]] = {
        "leimkuhler-matthews": lambda x, key: (x, normal(key, x.shape)),
        "baoab": lambda x, _: (x, x),
        "badodab": lambda x, _: (x, x, x + 1),
        "sghmc": lambda x, _: (x, x),
    }
    steps = {step.__name__.replace("_", "-"): step for step in (euler, leimkuhler_matthews, milstein, tamed, mala)}
    return starts.get(name, lambda x, _: (x,)), (steps | {"baoab": baoab, "badodab": baoab, "sghmc": sghmc})[name]


def in_blackjax(name: str) -> Scheme:
    import blackjax  # type: ignore[import-untyped]
    import jax

    def each_chain(step: Callable[[Any, Any], Any]) -> Callable[[State, Any], State]:
        return lambda state, key: jax.vmap(step)(jax.random.split(key, WELL.chains or 0), state)

    # BlackJAX has the temperature in the density.
    def log_density(x: Any) -> Any:
        return -potential(x) / TEMPERATURE

    if name == "mala":
        mala = blackjax.mala(log_density, STEP * TEMPERATURE)
        return lambda x, _: jax.vmap(mala.init)(x[0]), each_chain(lambda key, state: mala.step(key, state)[0])
    sgnht = blackjax.sgnht(lambda x, _batch: force(x), alpha=1.0)

    def start(x: Any, key: Any) -> Any:
        return jax.vmap(sgnht.init)(x[0], jax.random.split(key, x.size))

    return start, each_chain(lambda key, state: sgnht.step(key, state, None, STEP, TEMPERATURE))


def scanned(work: Work, scheme: Scheme, device: str) -> Runs:
    import jax

    start, step = scheme

    def solve(key: Any, x: Any) -> Any:
        keys = jax.random.split(key, STEPS + 1)
        unroll = 8 if device == "cuda" else 1
        return jax.lax.scan(lambda state, key: (step(state, key), None), start(x, keys[0]), keys[1:], unroll=unroll)[0][
            0
        ]

    return jax_runs(work, device, solve, ["threefry2x32", "rbg"])


def diffrax_milstein(work: Work, device: str) -> Runs:
    import diffrax
    import jax
    import jax.numpy as jnp

    def solve_one(key: Any, start: Any) -> Any:
        noise = diffrax.ControlTerm(lambda _time, x, _: work.diffusion(jnp, x), diffrax.UnsafeBrownianPath((), key))
        terms: Any = diffrax.MultiTerm(diffrax.ODETerm(lambda _time, x, _: force(x)), noise)
        solver, adjoint = diffrax.ItoMilstein(), diffrax.ForwardMode()
        return diffrax.diffeqsolve(terms, solver, 0, STEP * STEPS, STEP, start, adjoint=adjoint).ys

    def solve(key: Any, start: Any) -> Any:
        return jax.vmap(solve_one)(jax.random.split(key, start.size), start[0])

    return jax_runs(work, device, solve, ["threefry2x32"])


SCHEMES_OF = {"jax": list(WORKS), "blackjax": ["mala", "badodab"], "diffrax": ["milstein"]}


def main() -> None:
    arguments = parse_arguments(__doc__, list(SCHEMES_OF))
    side, device = arguments.side, arguments.device
    for name in SCHEMES_OF[side]:
        work = WORKS[name]
        if arguments.only not in work.name:
            continue
        if side == "diffrax":
            runs = diffrax_milstein(work, device)
        else:
            runs = scanned(work, in_jax(name) if side == "jax" else in_blackjax(name), device)
        report(work, side, best_rate(work, runs, arguments.seconds))


if __name__ == "__main__":
    main()
