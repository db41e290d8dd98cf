"""Each function of the package against its command."""

import json
import pickle
import re
from pathlib import Path

import arviz
import h5py
import numpy as np
import pandas
import pytest
import torch
import xarray
from net_reference import logits, read_net

import langevin
from langevin import Model, RunWarning

pytestmark = [pytest.mark.usefixtures("command"), pytest.mark.filterwarnings("ignore::langevin.RunWarning")]

NET = dict(net="4 P P P", data="synthetic", subset=32, test_subset=8, batch=8, steps=3)
NET_FLAGS = "--net '4 P P P' --data synthetic --subset 32 --test-subset 8 --batch 8 --steps 3"
RUNS = {
    "sample": (dict(particles=1e3, steps=20), "--particles 1000 --steps 20"),
    "sample with all its parts": (
        dict(
            model="mixture",
            particles=8,
            steps=40,
            x0=np.array([-1, 0.5]),
            scheme="baoab",
            burn_in=4,
            paths=2,
            path_every=1,
            average={"r": "x@x"},
            seed=2**64 - 1,
        ),
        "mixture --particles 8 --steps 40 --x0=-1,0.5 --scheme baoab --burn-in 4 --paths 2 --path-every 1 "
        f"--average r=x@x --seed {2**64 - 1}",
    ),
    "converge": (
        dict(
            model="double-well",
            set={"tilt": 0.25},
            particles=500,
            step_sizes=[0.1, 0.05],
            time=1,
            noise=["gaussian", "uniform"],
        ),
        "double-well --set tilt=0.25 --particles 500 --step-sizes 0.1,0.05 --time 1 --noise gaussian,uniform",
    ),
    "train": (NET | dict(record_batches=True), f"{NET_FLAGS} --record-batches"),
}


def as_xarray_reads(path):
    with xarray.open_datatree(path, engine="h5netcdf") as tree:
        return tree.load()


def assert_same(found, expected, but=()):
    """The same groups, axes, types and bits, and the same attributes."""
    assert set(found.groups) == set(expected.groups)
    for group in expected.groups:
        xarray.testing.assert_equal(found[group].to_dataset(), expected[group].to_dataset())
        numeric = {name: array.dtype for name, array in expected[group].variables.items() if array.dtype.kind in "iuf"}
        assert {name: found[group][name].dtype for name in numeric} == numeric
    attributes = [
        {key: str(value) for key, value in tree.attrs.items() if key not in ("checksums", *but)}
        for tree in (found, expected)
    ]
    assert attributes[0] == attributes[1]


@pytest.mark.parametrize("name", RUNS)
def test_a_result_is_the_commands_file_in_memory_and_on_disk(command, name):
    settings, flags = RUNS[name]
    function = getattr(langevin, name.split()[0])
    in_memory = function(**settings, device="cpu")
    assert not list(Path().iterdir())
    command(f"{name.split()[0]} {flags} --device cpu -o expected.h5")
    expected = as_xarray_reads("expected.h5")
    in_memory.save("saved.h5")
    stored = [function(**settings, device="cpu", output=Path("stored.h5")) for _ in range(2)]
    for result in (
        in_memory,
        *stored,
        langevin.open("expected.h5"),
        as_xarray_reads("saved.h5"),
        pickle.loads(pickle.dumps(in_memory)),
    ):
        assert isinstance(result, xarray.DataTree)
        assert_same(result, expected, but=["config"])
    assert dict(in_memory.summary(), file="expected.h5") == json.loads(command("show expected.h5 --json").stdout)
    command("plot expected.h5")
    assert in_memory.plot().svg() == Path("expected.svg").read_text()
    with h5py.File("saved.h5") as saved, h5py.File("expected.h5") as file:
        assert list(saved.get("weights", [])) == list(file.get("weights", []))


def test_every_command_is_a_function_with_every_flag(command):
    names = re.findall(r"^  (\w+)  ", command("--help").stdout, re.MULTILINE)
    assert len(names) > 10
    for name in set(names) - {"help"}:
        flags = set(re.findall(r"^ {2,6}(?:-\w, )?--([\w-]+)", command(f"{name} --help").stdout, re.MULTILINE))
        function = getattr(langevin, name)
        keywords = {key.rstrip("_").replace("_", "-") for key in function.__signature__.parameters}
        assert keywords >= flags - {"help", "json", "csv"}
    assert "step_size\n    The step δ" in langevin.sample.__doc__


def test_the_smaller_commands(command):
    command("bounds ornstein-uhlenbeck --accuracy 0.2 -o bounds.h5")
    assert_same(langevin.bounds("ornstein-uhlenbeck", accuracy=0.2), as_xarray_reads("bounds.h5"))
    assert langevin.bounds("ornstein-uhlenbeck", output="other.h5").attrs["kind"] == "bounds"
    assert langevin.doctor(device="cpu").to_dataframe()["passed"].all()
    assert langevin.completions("bash") == command("completions bash").stdout
    assert str(langevin.show("bounds.h5")).splitlines()[:3] == command("show bounds.h5").stdout.splitlines()[:3]
    langevin.plot("bounds.h5", output="bounds.png")
    assert Path("bounds.png").read_bytes().startswith(b"\x89PNG") and not Path("bounds.svg").exists()
    with pytest.raises(ValueError, match="only a GPU"):
        langevin.tune(device="cpu")


def test_results_in_memory_stand_for_files(command):
    settings = dict(particles=100, steps=5, device="cpu")
    first = langevin.sample("double-well", **settings)
    merged = langevin.merge([langevin.sample("double-well", shard=f"{part}/2", **settings) for part in (1, 0)])
    assert merged["position"].equals(first["position"])
    command("sample double-well --particles 100 --steps 5 --device cpu -o first.h5")
    command("sample --init first.h5 --steps 5 --device cpu -o second.h5")
    assert langevin.sample(init=first, **settings)["position"].equals(langevin.open("second.h5")["position"])

    assert langevin.sample(x0=np.arange(3.0), steps=0)["position"].values.tolist() == [[0], [1], [2]]
    opened = langevin.open("first.h5")
    assert str(Path("first.h5").resolve()) in langevin.sample(init=opened, output="a.h5", **settings).attrs["config"]
    opened["position"].values[:] = 7
    assert (langevin.sample(init=opened, steps=0, output="b.h5")["position"] == 7).all()

    command(f"train {NET_FLAGS} --device cpu -o net.h5")
    command("noise net.h5 --samples 8 --method-samples 0 --device cpu -o noise.h5")
    noise = langevin.noise(langevin.train(**NET, device="cpu"), samples=8, method_samples=0, device="cpu")
    assert_same(noise, as_xarray_reads("noise.h5"), but=["config"])


def regression():
    random = np.random.default_rng(0)
    frame = pandas.DataFrame({"dose": random.normal(size=40)})
    frame["response"] = 2 * frame["dose"] - 1 + random.normal(size=40)
    model = Model(
        log_prior=lambda x: -np.sum(x**2) / 2,
        log_likelihood=lambda slope, level, row: -((slope * row["dose"] + level - row["response"]) ** 2) / 2,
        variables={"slope": (), "level": ()},
        data=frame,
    )
    design = np.column_stack([frame["dose"], np.ones(40)])
    covariance = np.linalg.inv(design.T @ design + np.eye(2))
    return model, covariance @ design.T @ frame["response"], np.diag(covariance)


def test_a_traced_posterior_is_the_exact_one(device):
    model, mean, variance = regression()
    run = langevin.sample(
        model, scheme="mala", step_size=0.02, particles=32, steps=260, burn_in=60, paths=32, path_every=1, device=device
    )
    assert run.attrs["device"].startswith(device)
    assert run["pooled/mean"].values == pytest.approx(mean, abs=0.012)
    assert run["pooled/variance"].values == pytest.approx(variance, rel=0.1)
    draws = run.to_arviz()
    assert draws.posterior["slope"].shape == (32, 200)
    assert float(draws.posterior["level"].mean()) == pytest.approx(float(run["pooled/mean"][1]), abs=1e-5)
    assert float(arviz.rhat(draws, method="split")["slope"]) == pytest.approx(float(run["pooled/r_hat"][0]), abs=1e-4)


def test_the_command_line_repeats_and_python_continues_a_traced_run_on_arrays(command):
    model, *_ = regression()
    settings = dict(x0=np.random.default_rng(0).normal(size=(30, 2)), step_size=0.01, batch=4, device="cpu")
    langevin.sample(model, steps=7, output="run.h5", **settings)
    run = langevin.sample(model, steps=20, output="run.h5", **settings)
    assert run["position"].equals(langevin.sample(model, steps=20, **settings)["position"])
    command("sweep run.h5 --device cpu -o again")
    (again,) = langevin.open("again").values()
    assert again["position"].equals(run["position"])

    with pytest.raises(ValueError, match="init"):
        langevin.sample(model, steps=20, output="run.h5", **settings | {"x0": np.zeros((30, 2))})
    assert len(list(Path("run.h5.inputs").iterdir())) == 2

    first = langevin.sample(model, particles=20, steps=5, step_size=0.01, device="cpu")
    second = langevin.sample(init=first, steps=5, step_size=0.01, device="cpu")
    first.save("first.h5")
    command("sample --init first.h5 --steps 5 --step-size 0.01 --device cpu -o second.h5")
    command("plot second.h5")
    assert second.plot().svg() == Path("second.svg").read_text()


def test_every_form_of_a_table_gives_the_run_of_its_csv():
    frame = pandas.DataFrame({"Dose": [0.1, 2, 3], "shape": ["é", "b", "é"], "ok": [True, False, True], "n": [1, 2, 7]})
    frame.to_csv("table.csv", index=False)

    def run(loss, data):
        return langevin.sample(Model(loss=loss, data=data), particles=9, steps=9, test_data=data, device="cpu")

    by_name = "(x * dose + (shape == 'é') - ok * n)^2"
    forms = [frame, frame.convert_dtypes(), frame.astype({"shape": "category"}), frame.to_records(index=False)]
    for data in [*forms, frame.assign(δ=None), frame.to_dict("list")]:
        assert run(by_name, data).attrs["identity"] == run(by_name, "table.csv").attrs["identity"]
    matrix = frame[["Dose", "n"]].to_numpy()
    np.save("table.npy", np.asfortranarray(matrix.astype(">f8")))
    for data in (np.ascontiguousarray(matrix), matrix.tolist(), torch.tensor(matrix), "table.npy"):
        assert run("(x * row[0] - row[1])^2", data)["test_loss"].equals(
            run("(x * dose - n)^2", "table.csv")["test_loss"]
        )


def test_a_trained_net_becomes_a_module(device):
    run = langevin.train(**NET | {"net": "8 P 8 P P fc16"}, device=device, output="net.h5")
    assert run.attrs["device"].startswith(device)
    pixels = torch.randint(0, 256, (3, 3, 32, 32), dtype=torch.uint8)
    state = torch.get_rng_state()
    module = run.to_torch()
    assert torch.equal(state, torch.get_rng_state()) and set(module.state_dict()) == set(run["weights"].data_vars)
    assert torch.allclose(module(pixels).double(), logits(*read_net("net.h5"), pixels), atol=1e-6)


def test_a_sweep_becomes_a_data_frame():
    model = Model(potential=lambda x, k: k * x**2 / 2, diffusion=1, parameters={"k": 1})
    study = dict(model=model, set={"k": [1, 2]}, step_size=np.array([0.5, 0.25]), steps=40, particles=20_000)
    assert len(langevin.sweep(study, dry_run=True, seed=[0, 1]).to_dataframe()) == 8
    sweep = langevin.sweep(study, device="cpu")
    frame = sweep.to_dataframe()
    k, step = frame["set.k"], frame["step_size"]
    assert np.ravel(frame["variance"].tolist()) == pytest.approx(1 / (k * (2 - k * step)), rel=0.04)
    assert (frame["particles"] == 20_000).all() and set(sweep) == set(frame["file"]) and len(sweep) == 4
    assert "<img" in sweep._repr_html_() and "step" in sweep.plot(x="step_size", y="variance").svg()
    folder = sweep.folder
    del sweep
    assert not folder.exists() and not list(Path().iterdir())


def test_a_studys_blocks_have_their_own_models_and_paths_start_from_here():
    Path("well.toml").write_text("potential = 'x^4'\ndiffusion = 1")
    runs = [{"model": ["well.toml", "double-well"]}, {"model": regression()[0], "average": {"s": lambda slope: slope}}]
    sweep = langevin.sweep({"particles": 10, "steps": 2, "runs": runs}, device="cpu", output="runs")
    assert sorted(run.attrs["model"] for run in sweep.values()) == ["double-well", "model", "well.toml"]
    assert sum("average" in run for run in sweep.values()) == 1


def test_a_result_draws_itself_and_a_part_of_one_is_a_plain_tree():
    run = langevin.sample(particles=100, steps=10)
    assert "data:image/svg+xml" in run._repr_html_() and "complete" in run._repr_html_()
    assert "data:image" not in run.isel(time=-1)._repr_html_()
    assert run.to_arviz().posterior["x"].shape == (1, 100)


def test_what_a_reader_must_know_is_a_warning():
    with pytest.warns(RunWarning, match="diverged") as caught:
        assert langevin.sample("double-well", step_size=5, particles=10, x0=3).attrs["status"] == "diverged"
    assert caught[-1].filename == __file__
    with pytest.warns(RunWarning, match="have not mixed"):
        langevin.sample("double-well", spread=1, noise_scale=0.1, particles=8, steps=100, burn_in=10)


LINE = "(x * a - 1)^2"


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: langevin.sample(stepsize=1), "did you mean `step_size`"),
        (lambda: langevin.sample(step_size=-1), "'-1' for `step_size`"),
        (lambda: langevin.sample(step_size=np.nan), "`step_size`"),
        (lambda: langevin.sample(particles=True), "`particles`"),
        (lambda: langevin.sample(scheme="malla"), "did you mean `mala`"),
        (lambda: langevin.sample(force="no"), "True or False"),
        (lambda: langevin.sample("--help"), "neither a file nor a built-in model"),
        (lambda: langevin.sample(lambda x: x), "Model"),
        (lambda: langevin.sample(output="no/such/folder.h5"), "cannot write"),
        (lambda: langevin.sample(x0=np.zeros((4, 2))), r"`init`: its shape is \(4, 2\)"),
        (lambda: langevin.sample(x0=np.full((4, 1), np.nan), output="a.h5"), "particle 0 is NaN"),
        (lambda: langevin.sample(x0=np.ones((4, 1), complex)), "complex"),
        (lambda: langevin.sample(Model(loss=LINE, data={"a": [1, np.nan]})), "`data`: row 1, column `a`"),
        (lambda: langevin.sample(Model(loss=LINE, data={"a": np.ma.array([1, 2], mask=[0, 1])})), "row 1"),
        (lambda: langevin.sample(Model(loss=LINE, data={"a": ["u", "v"]})), "is text"),
        (lambda: langevin.sample(Model(loss="x * (a == 'w')", data={"a": ["u", "v"]})), "no row has the label"),
        (lambda: langevin.sample(Model(loss="x * (a == 'u')", data={"a": ["u", None]})), "missing or mistyped"),
        (lambda: langevin.sample(Model(loss=LINE, data={"a": []})), "no row"),
        (lambda: langevin.sample(Model(loss=lambda x, row: x * row[0])), "no `data`"),
        (lambda: Model(loss=LINE, data={"a": [1], "b": [1, 2]}), "one length"),
        (lambda: Model(loss=LINE, data=(np.ones(3), np.ones(3))), "column_stack"),
        (lambda: Model(potental="x^2", diffusion=1), "did you mean `potential`"),
        (lambda: Model(potential="tahn(x)", diffusion=1), "did you mean `tanh`"),
        (lambda: Model(potential=np.sum, diffusion=1, dimension=0), "`dimension`"),
        (lambda: langevin.open("missing.h5"), "missing.h5"),
        (lambda: langevin.open(__file__), "not a langevin result"),
        (lambda: langevin.sample(particles=1, steps=1).to_torch(), "`train`"),
        (lambda: langevin.sample(particles=1, steps=1).save(__file__), "force=True"),
        (lambda: langevin.sweep({"model": "ring", "stepsize": [1]}, output="runs"), "step_size"),
    ],
)
def test_bad_input_is_a_value_error_and_leaves_nothing(call, reason):
    with pytest.raises(ValueError, match=reason):
        call()
    assert not list(Path().iterdir())


def test_images_may_be_arrays(command):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), dtype=np.uint8)
    images = dict(x_train=pixels[:8], y_train=np.arange(8) % 3, x_test=pixels[8:], y_test=np.arange(4) % 3)
    np.savez("images.npz", **images)
    command("train --data images.npz --net '4 P P P' --batch 4 --steps 2 --momentum 0.5 --device cpu -o net.h5")
    run = langevin.train(data=images, net="4 P P P", batch=4, steps=2, momentum=0.5, device="cpu")
    assert_same(run, as_xarray_reads("net.h5"), but=["config", "data"])
    assert run.to_torch()(torch.tensor(pixels).permute(0, 3, 1, 2)).shape == (12, 3)
    assert langevin.noise(run, samples=8, method_samples=0, hessian=1, device="cpu")["hessian_eigenvalues"].size == 1
