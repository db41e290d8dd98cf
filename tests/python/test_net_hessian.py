"""The Hessian's eigenvalues and trace against SciPy and NumPy on PyTorch's f64 products."""

import json

import net_reference as reference
import numpy as np
import pytest
import scipy.sparse.linalg
import torch
import xarray

TRAIN = "train --device cpu --data data --batch 4 --step-size 0.05"
NOISE = "noise a.h5 --method-samples 0 -o b.h5"


def flat_loss(path, pixels, labels):
    """The weights as one vector, and each image's loss as a function of it."""
    layers, weights = reference.read_net(path)

    def losses(vector):
        parts = vector.split([weight.numel() for weight in weights.values()])
        named = {name: part.view(weight.shape) for (name, weight), part in zip(weights.items(), parts, strict=True)}
        return torch.nn.functional.cross_entropy(reference.logits(layers, named, pixels), labels, reduction="none")

    return torch.cat([weight.flatten() for weight in weights.values()]), losses


def scipy_eigenvalues(path, images, count):
    weights, losses = flat_loss(path, *images)
    (gradient,) = torch.autograd.grad(losses(weights.requires_grad_()).mean(), weights, create_graph=True)

    def product(vector):
        return torch.autograd.grad(gradient, weights, torch.from_numpy(vector.ravel()), retain_graph=True)[0].numpy()

    operator = scipy.sparse.linalg.LinearOperator((len(weights),) * 2, product, dtype=float)
    start = np.random.default_rng(0).normal(size=len(weights))
    return np.sort(scipy.sparse.linalg.eigsh(operator, count, which="LA", tol=1e-7, v0=start)[0])[::-1]


def open_result(path):
    return xarray.load_dataset(path, engine="h5netcdf")


# Between them: every lowering, repeated and leading pools, padded channels, and a net of one layer.
@pytest.mark.parametrize(("net", "steps"), [("P P 5 6 P P 17 fc12", 40), ("P P P 4 P 6 fc9 fc9", 0), ("P P P", 5)])
def test_eigenvalues_agree_with_scipy_within_their_errors(langevin, tmp_path, device, net, steps):
    train, _ = reference.write_images(tmp_path / "data", each=2)
    langevin(f"{TRAIN} --net '{net}' --steps {steps} -o a.h5")
    langevin(f"{NOISE} --device {device} --hessian 4 --samples 8")
    result, exact = open_result(tmp_path / "b.h5"), scipy_eigenvalues(tmp_path / "a.h5", train, 4)
    assert result.hessian_eigenvalues.dims == ("rank",)
    assert np.all(abs(result.hessian_eigenvalues - exact) <= result.hessian_eigenvalues_error)
    assert np.all(result.hessian_eigenvalues_error < 1e-3 * exact)


def test_the_trace_and_the_alignment_agree_with_the_whole_matrix(langevin, tmp_path):
    (pixels, labels), _ = reference.write_images(tmp_path / "data", each=30)
    langevin(f"{TRAIN} --net 'P P P 3 P 4 fc8' --steps 200 --augment none -o a.h5")
    langevin(f"{NOISE} --device cpu --hessian 3 --samples 4000 --probe-batch 16")
    weights, losses = flat_loss(tmp_path / "a.h5", pixels, labels)
    hessian = torch.autograd.functional.hessian(lambda vector: losses(vector).mean(), weights).numpy()
    values, vectors = (part[..., :-4:-1] for part in np.linalg.eigh(hessian))
    gradients = torch.autograd.functional.jacobian(losses, weights).numpy()
    shares = (gradients @ vectors).var(0) / gradients.var(0).sum()

    result = open_result(tmp_path / "b.h5")
    assert result.hessian_eigenvalues.values == pytest.approx(values, rel=1e-4)
    exact = {"hessian_trace": hessian.trace(), "noise_alignment": shares, "noise_alignment_total": shares.sum()}
    for name, value in exact.items():
        error = result[f"{name}_error"]
        assert np.all(abs(result[name] - value) <= 4 * error) and np.all(error < 0.03 * value), name
    assert json.loads(langevin("show b.h5 --json").stdout)["hessian_trace"] == result.hessian_trace


def test_fewer_images_are_evenly_spaced(langevin, tmp_path):
    (pixels, labels), _ = reference.write_images(tmp_path / "data")
    langevin(f"{TRAIN} --net 'P P 4 P' --steps 10 -o a.h5")
    langevin(f"{NOISE} --device cpu --hessian 1 --hessian-images 5 --samples 8")
    exact = scipy_eigenvalues(tmp_path / "a.h5", (pixels[::4], labels[::4]), 1)
    assert open_result(tmp_path / "b.h5").hessian_eigenvalues.values == pytest.approx(exact, rel=1e-3)
