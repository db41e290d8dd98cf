"""Models whose arrays are kept whole: random formulas and their gradients, against PyTorch in f64."""

import os
import random

import h5py
import numpy as np
import pytest
from test_formulas import SHAPES, grown

torch = pytest.importorskip("torch")

# The long axes fill vectors and leave remainders. With these, the variables hold too many numbers to be written out.
LARGE = SHAPES | {"W": (9, 37), "V": (37, 3), "q": (37,), "r": (9,)}
SEEDS = range(int(os.environ.get("LANGEVIN_TEST_SEEDS", 2)))
SIZES = [int(np.prod(shape)) for shape in LARGE.values()]


def variables(x):
    return {name: part.reshape(LARGE[name]) for name, part in zip(LARGE, x.split(SIZES), strict=True)}


def random_model(seed, pool, count):
    """Definitions that end with U and the parameters that weight each element in it, and U as a function of a pool."""
    chance, lines, weights, recipes = random.Random(seed), [], [], []
    while len(lines) < count:
        state = chance.getstate()
        try:
            text, value = grown(chance, pool)
        except RuntimeError:
            continue
        if value.ndim > 3 or not (0 < value.numel() <= 400 and value.abs().max() <= 10):
            continue
        # A long product is all but 0, where `mod` jumps.
        if ((value != 0) & (value.abs() < 1e-6)).any():
            continue
        name = f"d{len(lines)}"
        pool[name] = value
        lines.append(f"{name} = '{text}'")
        own = [round(chance.uniform(-1, 1), 3) for _ in range(value.numel())]
        weights.append(f"w{name} = {own}")
        recipes.append((name, state, torch.tensor(own, dtype=torch.float64)))

    def total(pool):
        for name, state, _ in recipes:
            chance.setstate(state)
            pool[name] = grown(chance, pool)[1]
        return sum(own @ pool[name].flatten() for name, _, own in recipes)

    terms = " + ".join(f"wd{place} @ reshape(d{place}, -1)" for place in range(count))
    return ["[define]", *lines, f"U = '{terms}'", "[parameters]", *weights], total


def step(langevin, folder, device, model, x, flags=""):
    """U at x, and its gradient from one step of size 1."""
    shapes = [f"{name} = {list(shape)}" for name, shape in LARGE.items()]
    (folder / "model.toml").write_text("\n".join([*model[0], "[variables]", *shapes, *model[1]]))
    np.save(folder / "x.npy", x.detach().numpy()[None])
    flags += f" --steps 1 --step-size 1 --particles 9 --precision f64 --device {device} --average loss"
    langevin(f"sample model.toml --init x.npy {flags} -o run.h5")
    with h5py.File(folder / "run.h5") as run:
        assert (run["position"][:] == run["position"][0]).all()
        return run["average"][0, 0], x.detach().numpy() - run["position"][0]


def start(seed):
    return torch.tensor(np.random.default_rng(seed).uniform(-1, 1, sum(SIZES)), requires_grad=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_arrays_have_pytorchs_values_and_gradients(langevin, tmp_path, device, seed):
    x = start(seed)
    lines, total = random_model(seed, variables(x), 100 if device == "cpu" else 25)
    potential = total(variables(x))
    potential.backward()
    value, gradient = step(langevin, tmp_path, device, (["potential = 'U'", "diffusion = 0"], lines), x)
    np.testing.assert_allclose(value, potential.item(), rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(gradient, x.grad.numpy(), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("seed", SEEDS)
def test_so_have_their_means_over_a_table(langevin, tmp_path, device, seed):
    """The rows take more than one tile, and give arrays, numbers and indices."""
    draw, x = np.random.default_rng(seed), start(seed)
    table = np.column_stack([draw.uniform(-1, 1, (75, 49)).round(3), draw.integers(9, size=75)])
    np.savetxt(tmp_path / "table.csv", table, delimiter=",")

    def pool(row):
        own, index = variables(x), int(row[49])
        of_row = {"row[0:37]": row[:37], "row[37:46]": row[37:46], "row[48:45:-1]": row[[48, 47, 46]], "row[5]": row[5]}
        picked = {"W[row[49]]": own["W"][index], "(W @ row[0:37])[row[49]]": (own["W"] @ row[:37])[index]}
        return own | {f"({text})": value for text, value in (of_row | picked).items()}

    rows = torch.tensor(table)
    lines, total = random_model(seed, pool(rows[0]), 60 if device == "cpu" else 20)
    loss = sum(total(pool(row)) for row in rows) / len(rows)
    loss.backward()
    model = (["loss = 'U'", "data = 'table.csv'"], lines)
    value, gradient = step(langevin, tmp_path, device, model, x, "--batch all")
    np.testing.assert_allclose(value, loss.item(), rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(gradient, x.grad.numpy(), rtol=1e-10, atol=1e-10)
