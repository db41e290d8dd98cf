"""Traced functions against the same functions on NumPy's own arrays."""

import math
import pickle

import numpy as np
import pandas
import pytest
from scipy import special

import langevin
from langevin import Model, TraceError, logsumexp

pytestmark = [pytest.mark.usefixtures("command"), pytest.mark.filterwarnings("ignore::langevin.RunWarning")]

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.uniform(-0.9, 0.9, (5, 6))
A, B, CUBE = RANDOM.normal(size=(4, 6)), RANDOM.normal(size=(6, 6)) + 3 * np.eye(6), RANDOM.normal(size=(2, 3, 6))
GROUPS = np.array([2, 0, 0, 5, 2, 1, 4, 3])
FRAME = pandas.DataFrame(
    {
        "dose": [0.5, 1, 2, 4],
        "sex": ["M", "F", "F", "M"],
        "x": [3, 1, 0, 2],
        "size": [7, 5, 6, 8.0],
        "a b": [1, 0, 2, 1],
    }
)


def moves(model, points=POINTS, device="cpu", **settings):
    """The drift at each point."""
    run = langevin.sample(model, x0=points, steps=1, step_size=1, precision="f64", device=device, **settings)
    return run["position"].values - points


def assigned(x):
    out = np.zeros_like(x)
    out[0] = x[1] * x[2]
    out[1:3] = x[4:]
    out[2:] += x[:4]
    out[out < 0] = 0.25
    return out


def through_views(x):
    own = x.copy()
    head, square, apart = own[:3], own.reshape(2, 3), own[[0, 1]]
    head *= 2
    square.T[2] = 7
    apart += 1
    first = own[0]
    first += 100
    own[1] = -1
    return np.concatenate([own, head, square[1], apart, [first], x])


def in_a_long_loop(x):
    total, y = 0, x
    for step in range(1200):
        total += x[step % 6] * (step / 1200)
    for _ in range(150):
        y = np.sin(y + 1)
    return total + y


FUNCTIONS = {
    "precedence": lambda x: -(x**2) + (-x) ** 2 - (x - (1 - x)) / (2 * (x + 3)) / (x[0] / 5) + 2.0**-x + (-2) ** 3,
    "powers": lambda x: (abs(x) ** 1.5) ** x[0] + np.square(x) * np.reciprocal(x) + np.cbrt(x) + np.exp2(x) - -x,
    "logarithms": lambda x: np.log1p(x) + np.log2(x + 1) * np.log10(x + 2) + np.expm1(x) + np.sqrt(x + 1),
    "angles": lambda x: np.tan(x) + np.arcsin(x) * np.arccos(x) + np.arctan2(x, x[0]) + np.deg2rad(np.hypot(x, 2)),
    "hyperbolic": lambda x: np.sinh(x) * np.cosh(x) + np.tanh(x) + np.arcsinh(x) * np.arctanh(x) + np.arccosh(x + 2),
    "rounding": lambda x: np.floor(4 * x) + np.ceil(3 * x) * np.trunc(5 * x) + np.round(x, 1) + (9 * x).astype(int),
    "remainders": lambda x: 5 * x % -0.7 + 5 * x // 0.7 + np.fmod(5 * x, 0.7) + np.copysign(2, x) + np.heaviside(x, 1),
    "special": lambda x: (
        special.expit(x) + special.gammaln(x + 1) * special.erf(x) + special.ndtr(x) + special.log_expit(x)
    ),
    "more special": lambda x: special.betaln(x + 1, 2) + special.xlogy(x > 0, x + 1) + special.logit(x / 2 + 0.5),
    "softplus": lambda x: np.logaddexp(0, x) + np.logaddexp(x, 1) + np.logaddexp.reduce(x) + logsumexp(A * x, axis=0),
    "conditions": lambda x: np.where((x > 0) & ~(x > 0.5) | (x < -0.7), x, 2) + np.select([x < 0, x < 0.3], [1, x], 5),
    "truth values": lambda x: (
        1.0 * ((x > 0) + (x > 0.3)) + 2 * ((x > 0) ^ (x[0] > 0)) + (x > 0).sum() + np.any(x > 0.8)
    ),
    "limits": lambda x: (
        np.clip(x, -0.2, [0.1] * 5 + [np.inf]) + x.clip(max=0) + np.maximum(x, x[0]) + np.minimum(x, np.inf)
    ),
    "infinities": lambda x: np.exp(np.where(x > 0, x, -np.inf)),
    "products": lambda x: A.T @ (A @ x) + x @ B * x.dot(x) + np.outer(x, x)[2] + np.linalg.solve(B, x) + np.inner(x, B),
    "stacked products": lambda x: CUBE @ x + np.einsum("ijk,k,l->lj", CUBE, x, x[:2]) + np.einsum("ii", np.outer(x, x)),
    "reductions": lambda x: (
        x.mean() + np.prod(x) * x.max() - np.min(x) + x.var(ddof=1) + np.std(x) + sum(x) + np.trace(B * x)
    ),
    "axes": lambda x: (
        (CUBE * x).sum((0, 2), keepdims=True) + (CUBE * x).max(-1, keepdims=True) + (CUBE * x).mean(axis=0)
    ),
    "norms": lambda x: (
        sum(np.linalg.norm(A * x, order, axis=1) for order in (None, 1, 3, np.inf)) + np.linalg.norm(A * x)
    ),
    "slices": lambda x: (
        x[::-1]
        + x[-1]
        + np.sum(x[1::2] * x[-2::-2])
        + (A * x)[1:, None, ::-1][2, 0]
        + (A * x)[..., 2].sum()
        + x[:0].sum()
    ),
    "shifts": lambda x: (
        np.roll(x, 2) + np.roll(A * x, (1, -1), axis=(0, 1)) + np.roll(A * x, 3) + np.diff(A * x, 2, axis=0)[0]
    ),
    "sums so far": lambda x: np.cumsum(x) + (A * x).cumsum(axis=0) + np.polyval([1, -2, 3], x),
    "reshapes": lambda x: (
        x.reshape(2, 3).T @ x[:4].reshape(2, 2) + np.swapaxes(CUBE * x, 0, 1)[..., 1] + (A * x).ravel()[7]
    ),
    "indices": lambda x: x[GROUPS] * x[[4, 1]].sum() + x[np.arange(6) % 2 == 0].prod() + (A * x)[[0, 3], [5, 1]].sum(),
    "joins": lambda x: (
        np.concatenate([x[3:], [1.5], x[:2] ** 2]) + np.stack([x, -x, A[0]], axis=-1)[:, 1] + np.append(x[1:], 0)
    ),
    "paddings": lambda x: (
        np.pad(x[:4], 1) + np.pad(x[:2], 2, "wrap") + np.diag(x) + np.tril(np.outer(x, x)) + np.tile(x[:2], 3)
    ),
    "splits": lambda x: (
        np.split(x, 2)[1] * np.repeat(x[:1], 3) + np.broadcast_to(x[0], (2, 3)).sum(axis=0) + np.ones_like(x).sum()
    ),
    "arrays of values": lambda x: (
        np.array([[x[0], 1], [x[1] * x[2], x[3]]]) @ x[:2] + np.exp(np.array([x[5], x[4] + 1]))
    ),
    "asarray": lambda x: np.sum(np.asarray(x) ** 2) * x + np.array(list(x)),
    "cross": lambda x: np.cross(x[:3], [1, 2, 3]) + np.cross(x[3:], x[:3]) + round(9 * x[0]),
    "polynomial": np.polynomial.Polynomial([1, 2, 3]),
    "series": lambda x: np.sum(pandas.Series(A[0]) * x),
    "assignments": assigned,
    "views": through_views,
    "long loops": in_a_long_loop,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_traced_function_has_the_values_that_numpy_gives_it(name):
    function = FUNCTIONS[name]
    weights = np.random.default_rng(1).normal(size=np.shape(function(POINTS[0])))
    model = Model(drift=lambda x: np.sum(weights * function(x)), diffusion=0, dimension=6)
    expected = [np.sum(weights * function(point)) for point in POINTS]
    assert moves(model)[:, 0] == pytest.approx(expected, rel=1e-9)


def test_a_large_model_is_as_short_as_a_small_one(device):
    side = 24
    groups, points = RANDOM.integers(0, side, 50), RANDOM.normal(size=(2, side * side))

    def drift(x):
        field = x.reshape(side, side)
        out = np.zeros_like(field)
        out[1:-1] = field[2:] - field[:-2]
        return (out.T + np.roll(field, 1, axis=1) * np.tanh(field[3][groups]).mean()).ravel()

    model = Model(drift=drift, diffusion=0, dimension=side * side)
    assert len(model.source) < 2000
    assert moves(model, points, device=device) == pytest.approx(np.array([drift(point) for point in points]))


def test_it_is_called_once_and_keeps_its_arrays_whole():
    calls = []

    def potential(x):
        calls.append(x)
        hidden = np.tanh(A @ x + 1) / 3
        return np.sum(hidden**2) + hidden[0] * np.sum(np.roll(x, 1)[1:] * np.ones(5))

    model = Model(potential=potential, diffusion=1.0, dimension=6)
    langevin.sample(model, particles=10, steps=10, average={"square": lambda x: x @ x})
    assert len(calls) == 1
    assert 'potential = "sum(u1^2) + u1[0] * sum(roll(x, 1)[1:6] * 1)"' in model.source
    assert 'u1 = "tanh(c1 @ x + 1) / 3"' in model.source


def test_a_traced_model_has_the_bits_of_its_text(device):
    settings = dict(particles=200, steps=20, spread=1, device=device)
    text = Model(potential="sum((x^2 - 1)^2)", diffusion="1 + tanh(x) / 2", dimension=3)
    traced = Model(potential=lambda x: np.sum((x**2 - 1) ** 2), diffusion=lambda x: 1 + np.tanh(x) / 2, dimension=3)
    runs = [langevin.sample(model, **settings) for model in (text, traced, pickle.loads(pickle.dumps(traced)))]
    assert runs[0].attrs["device"].startswith(device) and runs[0]["position"].std() > 0.5
    assert runs[0]["position"].equals(runs[1]["position"]) and runs[0]["position"].equals(runs[2]["position"])


def test_arguments_are_the_models_own_names():
    model = Model(
        drift=lambda x, W, k, size, t, scale=2: scale * k * size * x + W[1, 0] + x.b + x["W"].sum() + t,
        diffusion=0,
        variables={"W": (2, 2), "b": (), "rest": 1},
        parameters={"k": 0.5},
        define={"size": lambda W: np.sum(W**2)},
    )
    W = POINTS[:, :4]
    expected = 6 * (W**2).sum(1, keepdims=True) * POINTS + (W[:, 2] + POINTS[:, 4] + W.sum(1) + 9)[:, None]
    assert moves(model, set={"k": 3}, start_time=9) == pytest.approx(expected)


def test_noise_and_matrices_of_diffusion_are_those_of_the_text():
    forms = [
        dict(diffusion=[["1", "0"], ["x[0]", "2"]]),
        dict(diffusion=lambda x: np.array([[1, 0], [x[0], 2]])),
        dict(diffusion=[[1, 0], [lambda x: x[0], 2]]),
        dict(noise=lambda w, z: [z[0], w[0] * z[0] + 2 * z[1]]),
    ]
    found = [moves(Model(drift=np.negative, dimension=2, **form), POINTS[:, :2]) for form in forms]
    assert all(other == pytest.approx(found[0], abs=1e-14) for other in found[1:])


@pytest.mark.parametrize("form", ["frame", "columns", "csv", "later"])
def test_a_row_is_read_by_name_and_by_place(form):
    def loss(w, row):
        line = w[0] * row["dose"] + w[1] * (row.sex == "M") + w[2] * row.size + w[3] * row["a b"] + w[4] * row[0]
        return line + w[row["x"]] * 10 + w[4:] @ row[["size", "dose"]]

    FRAME.to_csv("table.csv", index=False)
    data = {"frame": FRAME, "columns": FRAME.to_dict("list"), "csv": "table.csv", "later": None}[form]
    model = Model(loss=loss, dimension=6, data=data)
    found = moves(model, batch="all", data=FRAME if data is None else None)
    assert -found[0] == pytest.approx([1.875 + 2.5, 0.5 + 2.5, 6.5 + 2.5, 1 + 2.5, 1.875 + 6.5, 1.875])


def test_a_softmax_regression_has_its_gradient():
    table = np.column_stack([A[:, :3], [1, 0, 1, 1]])

    def loss(W, row):
        z = W @ row[:-1]
        return logsumexp(z) - z[row[-1].astype(int)]

    found = moves(Model(loss=loss, variables={"W": (2, 3)}, data=table), batch="all")
    errors = special.softmax(table[:, :3] @ POINTS[0].reshape(2, 3).T, axis=1) - np.eye(2)[[1, 0, 1, 1]]
    assert -found[0] == pytest.approx((errors.T @ table[:, :3]).ravel() / 4)


def test_settings_take_functions_too():
    settings = dict(particles=50, steps=30, step_size=0.1)
    traced = dict(average={"m": lambda x, k: k * x**2}, escape=lambda x: x > 0.5, schedule=lambda step: 1 / (1 + step))
    text = dict(average="m=k*x^2", escape="x > 0.5", schedule="1/(1 + step)")
    for key in traced:
        runs = [langevin.sample("ornstein-uhlenbeck", **settings, **{key: form[key]}) for form in (traced, text)]
        assert (
            runs[0]
            .to_dataset()
            .drop_vars("formula", errors="ignore")
            .equals(runs[1].to_dataset().drop_vars("formula", errors="ignore"))
        )


def into_zeros(x):
    out = np.zeros(2)
    out[0] = x[1]
    return out.sum()


def onto_zeros(x):
    out = np.zeros(2)
    out += x
    return out.sum()


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: x[0] if x[0] > 0 else 0, "np.where"),
        (lambda x: max(x[0], 0), "np.maximum"),
        (lambda x: x[x > 0].sum(), r"np.where\(x > 0, x, 0\)"),
        (lambda x: math.exp(x[0]), "`np.exp` for `math.exp`"),
        (lambda x: np.array([x[0], x[1]], dtype=float).sum(), "np.stack"),
        (into_zeros, "np.zeros_like"),
        (onto_zeros, "out = out +"),
        (lambda x: A[0][x[0]], "parameters="),
        (lambda x: special.logsumexp(x), "langevin.logsumexp"),
        (lambda x: np.sort(x)[0], "`np.sort` cannot be traced"),
        (lambda x: np.sum(x ^ 2), r"x\*\*2"),
        (lambda x: np.sum(x, where=x > 0), "where"),
        (lambda x: x**2, "np.sum"),
        (lambda x: x[2], "out of bounds"),
        (lambda x: x @ np.ones(3), r"\(2,\) and \(3,\)"),
        (lambda x: np.sum(x * 1j), "real numbers"),
        (lambda x: x[0] * np.random.rand(), "random numbers"),
        (lambda x: x[0] * RANDOM.normal(), "random numbers"),
        (lambda x, k: x[0], "`k`"),
        (lambda t: t**2, "call the position `x`"),
        (lambda x: None, "None is not a number"),
    ],
)
def test_what_cannot_be_traced_says_what_to_write(function, advice):
    with pytest.raises(TraceError, match=f"(?s)`potential` cannot be traced: .*{advice}"):
        Model(potential=function, diffusion=1, dimension=2)
