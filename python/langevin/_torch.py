"""A trained net as a PyTorch module."""

from collections import OrderedDict

import torch
import xarray
from torch import nn

from _langevin import engine


class Standardise(nn.Module):
    """From pixels of 0 to 255 to what the first layer takes."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, values in zip(("mean", "deviation"), engine.pixel_statistics(), strict=True):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1), persistent=False)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels - self.mean) / self.deviation


def module_of(result: xarray.DataTree) -> nn.Sequential:
    """Its state dict is the result's `weights`."""
    weights = {str(name): torch.tensor(array.values) for name, array in result["weights"].data_vars.items()}
    layers: dict[str, nn.Module] = {"standardise": Standardise()}

    def next_name(kind: str) -> str:
        return f"{kind}{1 + sum(name.startswith(kind) for name in layers)}"

    # On the meta device no weights are drawn, so the caller's random numbers stay as they are.
    for word in result.attrs["layers"].split():
        if word == "P":
            layers[next_name("pool")] = nn.MaxPool2d(2)
            continue
        name = next_name("fc" if word.startswith("fc") else "conv")
        outputs, inputs, *_ = weights[f"{name}.weight"].shape
        if word.startswith("fc"):
            layers.setdefault("flatten", nn.Flatten())
            layers[name] = nn.Linear(inputs, outputs, device="meta")
        else:
            layers[name] = nn.Conv2d(inputs, outputs, 3, padding=1, device="meta")
        layers[next_name("relu")] = nn.ReLU()
    module = nn.Sequential(OrderedDict(list(layers.items())[:-1]))
    module.load_state_dict(weights, assign=True)
    return module
