"""What `show`, `doctor` and `tune` give."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import pandas

from ._grammar import in_keywords


class Summary(Mapping[str, Any]):
    """Facts, tables and `notes`, under the keys of the command's `--json`. It prints as the command does."""

    __module__ = "langevin"

    def __init__(self, data: str, text: str) -> None:
        self._data: dict[str, Any] = json.loads(data)
        self._text = in_keywords(text).rstrip()

    def __getitem__(self, key: str) -> Any:
        return self._data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        return self._text

    def to_dataframe(self, table: str | None = None) -> pandas.DataFrame:
        """One of its tables: by default the first, or the facts as one row if it has none."""
        tables = [key for key, rows in self.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict)]
        if table is not None and table not in tables:
            raise ValueError(f"there is no table `{table}`; the tables are: {', '.join(tables) or 'none'}")
        return pandas.DataFrame(self[table or tables[0]] if tables else [self._data])

    def _without_file(self) -> "Summary":
        """For a result whose file was only a temporary one."""
        if self._data.pop("file", None):
            self._text = self._text.partition("\n")[2]
        return self
