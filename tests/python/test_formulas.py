"""Random formulas in arrays, and their gradients, against PyTorch."""

import random

import h5py
import numpy as np
import pytest

torch = pytest.importorskip("torch")

SHAPES = {"A": (2, 3), "B": (3, 4), "C": (2, 3, 2), "u": (2,), "v": (3,), "w": (4,), "s": ()}
UNARY = {
    "tanh({})": torch.tanh,
    "atan({})": torch.atan,
    "erf({})": torch.erf,
    "asinh({})": torch.asinh,
    "relu({} + 0.1)": lambda a: torch.relu(a + 0.1),
    "log1p(({})^2)": lambda a: torch.log1p(a**2),
    "lgamma(2 + sin({}))": lambda a: torch.lgamma(2 + torch.sin(a)),
    "mod({}, 0.7)": lambda a: torch.remainder(a, 0.7),
    "({}).T": lambda a: a.permute(tuple(reversed(range(a.ndim)))),
}
BINARY = {
    "({} + {})": torch.add,
    "({} * {})": torch.mul,
    "({} / (2 + cos({})))": lambda a, b: a / (2 + torch.cos(b)),
    "max({}, {} + 0.1)": lambda a, b: torch.maximum(a, b + 0.1),
    "hypot({}, {} + 0.1)": lambda a, b: torch.hypot(a, b + 0.1),
    "atan2({}, {} + 0.1)": lambda a, b: torch.atan2(a, b + 0.1),
}
REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "logsumexp": torch.logsumexp, "prod": torch.prod}


def subscripted(chance, text, value):
    """NumPy picks the elements, since PyTorch has no slices that go down."""
    written, picks = [], []
    for length in value.shape[: chance.randint(1, value.ndim)]:
        if chance.random() < 0.15:
            written.append("None")
            picks.append(None)
        if chance.random() < 0.3:
            picks.append(chance.randrange(-length, length))
            written.append(str(picks[-1]))
        else:
            bounds = [chance.choice([None, None, chance.randint(-5, 5)]) for _ in range(2)]
            bounds.append(chance.choice([None, None, 2, -1, -2]))
            picks.append(slice(*bounds))
            written.append(":".join("" if bound is None else str(bound) for bound in bounds))
    places = np.arange(value.numel()).reshape(value.shape)[tuple(picks)]
    return f"{text}[{', '.join(written)}]", value.flatten()[torch.tensor(np.array(places))]


def grown(chance, pool):
    """A formula in some of the named values, and its value. PyTorch raises where the shapes do not fit."""
    (text, value), (other_text, other) = chance.choices(list(pool.items()), k=2)
    kind = chance.choice(["unary", "binary", "binary", "@", "@", "@", "subscript", "subscript", "reduce", "roll"])
    if kind == "unary" or value.ndim == 0:
        pattern, function = chance.choice(list(UNARY.items()))
        return pattern.format(text), function(value)
    if kind == "binary":
        pattern, function = chance.choice(list(BINARY.items()))
        return pattern.format(text, other_text), function(value, other)
    if kind == "@":
        return f"{text} @ {other_text}", value @ other
    if kind == "subscript":
        return subscripted(chance, text, value)
    axis = chance.choice([None, chance.randrange(-value.ndim, value.ndim)])
    ending = "" if axis is None else f", axis={axis}"
    if kind == "roll":
        shift = chance.randint(-4, 4)
        return f"roll({text}, {shift}{ending})", torch.roll(value, shift, axis)
    name, function = chance.choice(list(REDUCTIONS.items()))
    return f"{name}({text}{ending})", function(value.flatten(), 0) if axis is None else function(value, axis)


@pytest.mark.parametrize("seed", range(8))
def test_random_arrays_have_pytorchs_values_and_gradients(langevin, tmp_path, seed):
    chance = random.Random(seed)
    sizes = [int(np.prod(shape)) for shape in SHAPES.values()]
    x = torch.tensor([chance.uniform(-1, 1) for _ in range(sum(sizes))], dtype=torch.float64, requires_grad=True)
    pool = {name: part.reshape(SHAPES[name]) for name, part in zip(SHAPES, x.split(sizes), strict=True)}
    lines, terms, potential = [], [], 0
    while len(lines) < 100:
        try:
            text, value = grown(chance, pool)
        except RuntimeError:
            continue
        if not 0 < value.numel() <= 60 or value.ndim > 4 or value.abs().max() > 10:
            continue
        name = f"d{len(lines)}"
        lines.append(f"{name} = '{text}'")
        pool[name] = value
        # Each element is weighted by its place, so that a wrong order shows.
        for place in np.ndindex(*value.shape):
            weight = round(chance.uniform(-1, 1), 3)
            terms.append(f"{weight} * {name}{list(place) if place else ''}")
            potential = potential + weight * value[place]
    potential.backward()

    variables = [f"{name} = {list(shape)}" for name, shape in SHAPES.items()]
    model = ["potential = 'U'", "diffusion = 0", "[variables]", *variables, "[define]", *lines]
    (tmp_path / "model.toml").write_text("\n".join([*model, f"U = '{' + '.join(terms)}'"]))
    start = ",".join(map(repr, x.tolist()))
    flags = "--steps 1 --step-size 1 --particles 1 --precision f64 --device cpu --average U"
    langevin(f"sample model.toml --x0={start} {flags} -o run.h5")
    with h5py.File(tmp_path / "run.h5") as run:
        np.testing.assert_allclose(run["average"][0, 0], potential.item(), rtol=1e-11, atol=1e-11)
        np.testing.assert_allclose(x.detach().numpy() - run["position"][0], x.grad.numpy(), rtol=1e-10, atol=1e-10)
