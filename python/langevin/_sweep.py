"""The runs of a study."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas

from _langevin import engine

from ._result import Result, html_of, read_result
from ._running import run
from ._summary import Summary


class Sweep(Mapping[str, Result]):
    """A sweep's folder, as its results by their file names. Each is read when it is asked for."""

    __module__ = "langevin"

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        # Of a sweep without an output, the temporary folder that lasts as long as this does.
        self._scratch: object = None

    def __fspath__(self) -> str:
        return str(self.folder)

    def __getitem__(self, file: str) -> Result:
        if not (self.folder / file).is_file():
            raise KeyError(file)
        return read_result(self.folder / file)

    def __iter__(self) -> Iterator[str]:
        return (row["file"] for row in self.summary()["runs"] if (self.folder / row["file"]).is_file())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(self.summary())

    def summary(self) -> Summary:
        """Its summary, as `langevin show` gives it."""
        return Summary(*run("show", {"path": self.folder}).reply)

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each run: its settings, its status, its final figures and its `file`."""
        summary = self.summary()
        return pandas.DataFrame(
            [
                row | {key: value for key, value in summary["common"].items() if key not in row}
                for row in summary["runs"]
            ]
        )

    def plot(self, **settings: Any) -> engine.Figure:
        """Its figure. The keywords are those of `langevin.plot`, such as `x="step_size", y="variance"`."""
        figure: engine.Figure = run("plot", {"path": self.folder, **settings}).reply
        return figure

    def _repr_html_(self) -> str:
        try:
            return html_of(self.plot(), self.summary())
        except ValueError:
            # No run has finished.
            return html_of(None, self.summary())
