"""The result of a run."""

from __future__ import annotations

import base64
import html
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray

from _langevin import engine

from ._draws import posterior_of
from ._inputs import Inputs
from ._running import run
from ._summary import Summary
from ._trees import tree_of

if TYPE_CHECKING:
    import torch


class Result(xarray.DataTree):
    """A tree with the datasets and attributes of a result's file: `run["pooled/mean"]`, `run.attrs["status"]`.

    It can stand wherever a result's path can, as in `init=run` or `noise(run)`.
    """

    __module__ = "langevin"

    def plot(self) -> engine.Figure:
        """Its figure, as `langevin plot` draws it."""
        figure: engine.Figure = self._replies("plot")[0]
        return figure

    def summary(self) -> Summary:
        """Its summary, as `langevin show` gives it."""
        return Summary(*self._replies("show")[0])._without_file()

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes the file that `output=` would have. Only `force` replaces one that is there."""
        if os.path.lexists(path) and not force:
            raise ValueError(f"{os.fspath(path)} exists; `force=True` replaces it")
        with Inputs(path) as inputs:
            inputs.write_result(self, Path(path))

    def to_arviz(self) -> Any:
        """The draws of a `sample`, under the names of the model's variables, for ArviZ's plots and diagnostics.

        The chains are the stored `paths`, after any `burn_in`. Without paths, the particles' last positions are the
        draws of one chain.
        """
        import arviz

        tree = xarray.DataTree.from_dict({"posterior": posterior_of(self._of_kind("sample").to_dataset())})
        # From its release 1 on, ArviZ takes such a tree as it is.
        return getattr(arviz, "from_datatree", lambda tree: tree)(tree)

    def to_torch(self) -> torch.nn.Sequential:
        """The net of a `train`. It takes (image, channel, row, column) pixels from 0 to 255, and gives logits."""
        from ._torch import module_of

        return module_of(self._of_kind("train"))

    def _of_kind(self, kind: str) -> Result:
        if self.attrs.get("kind") != kind:
            raise ValueError(f"this needs a result of `{kind}`, not of `{self.attrs.get('kind')}`")
        return self

    def _replies(self, *commands: str) -> list[Any]:
        with Inputs() as inputs:
            path = inputs.setting("result", self)
            return [run(command, {"path": path}, aliases=inputs.aliases).reply for command in commands]

    def _repr_html_(self) -> str:
        tree: str = super()._repr_html_()  # type: ignore[no-untyped-call]
        try:
            figure, summary = self._replies("plot", "show")
        except ValueError:
            # A selection from a result is a tree like any other.
            return tree
        return (
            f"{html_of(figure, Summary(*summary)._without_file())}<details><summary>Datasets</summary>{tree}</details>"
        )


def read_result(path: str | os.PathLike[str]) -> Result:
    result = tree_of(engine.read(path), Result)
    result.encoding["source"] = os.path.abspath(path)
    return result


def html_of(figure: engine.Figure | None, summary: Summary) -> str:
    """The figure is an image, since a notebook that is not trusted drops inline SVG."""
    encoded = figure and base64.b64encode(figure.svg().encode()).decode()
    image = f'<img alt="figure" style="max-width: 100%" src="data:image/svg+xml;base64,{encoded}">' if encoded else ""
    return f"{image}<pre>{html.escape(str(summary))}</pre>"
