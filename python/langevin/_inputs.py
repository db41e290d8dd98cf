"""Inputs in memory, as the files that the engine reads.

Those of a run with an output are kept beside it, so that the command line can continue and repeat the run.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any, TypeGuard

import numpy as np
import xarray

from _langevin import engine

from ._tables import numbers_of, table_of
from ._trees import parts_of, tree_of

# The settings that take a table. A result in memory keeps these, since its figure and its successors need them.
TABLES = ("data", "test_data")


def is_path(value: Any) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)


class Scratch:
    """A temporary folder that lasts as long as this object does, and that no forked process removes."""

    def __init__(self) -> None:
        self.folder = folder = tempfile.mkdtemp(prefix="langevin-")
        owner = os.getpid()
        weakref.finalize(self, lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)


class Inputs:
    """A folder of input files, which is made when the first is added."""

    def __init__(self, output: Any = None) -> None:
        self.is_lasting = output is not None
        if self.is_lasting and not is_path(output):
            raise ValueError(f"`output` must be a path, not {output!r}")
        self._folder = Path(f"{os.path.abspath(output)}.inputs") if self.is_lasting else None
        self._new_files: list[Path] = []
        # What each file stands for in a message.
        self.aliases: dict[str, str] = {}
        self.tables: dict[str, Any] = {}

    def __enter__(self) -> "Inputs":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: TracebackType | None) -> None:
        if self._folder and not self.is_lasting:
            shutil.rmtree(self._folder, ignore_errors=True)
        elif self._folder and isinstance(error, ValueError):
            # A run that is refused leaves nothing behind.
            for file in self._new_files:
                file.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                self._folder.rmdir()

    def setting(self, key: str, value: Any) -> Any:
        """The value of a setting, with a path for whatever must be a file."""
        if isinstance(value, xarray.DataTree):
            return self._result(key, value)
        if isinstance(value, list | tuple) and any(isinstance(one, xarray.DataTree) for one in value):
            return [self.setting(key, one) for one in value]
        if is_path(value) or key not in (*TABLES, "init"):
            return value
        if key == "init":
            return self._array(key, numbers_of(value, key))
        self.tables[key] = table_of(value, key)
        return self._array(key, self.tables[key])

    def text(self, name: str, contents: str) -> str:
        """A file of exactly this name."""
        path = self._make_folder() / name
        self._put(path, lambda scratch: scratch.write_text(contents, encoding="utf-8"))
        return str(path)

    def write_result(self, result: xarray.DataTree, path: Path) -> None:
        """Its `config` names files of this folder for the tables that it has in memory."""
        if not {"kind", "status", "config"} <= result.attrs.keys():
            raise ValueError("this tree is not a whole result of langevin")
        config = engine.from_toml(result.attrs["config"])
        gone = [key for key in result.encoding.get("tables", {}) if key in config and not os.path.exists(config[key])]
        moved = {key: self._array(key, result.encoding["tables"][key]) for key in gone}
        engine.write(path, parts_of(result, **({"config": engine.to_toml(config | moved)} if moved else {})))

    def _result(self, key: str, result: xarray.DataTree) -> str:
        self.tables = result.encoding.get("tables", {}) | self.tables
        with contextlib.suppress(KeyError, ValueError):
            if self.is_lasting and tree_of(engine.read(source := result.encoding["source"]), type(result)).identical(
                result
            ):
                return str(source)
        attributes, _, arrays = parts_of(result)
        contents = [values for *_, values in (*attributes, *arrays)]
        return self._add(key, ".h5", contents, lambda path: self.write_result(result, path))

    def _array(self, key: str, array: Any) -> str:
        def save(path: Path) -> None:
            # NumPy warns that names beyond Latin-1 need a newer format.
            with path.open("wb") as file, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                np.save(file, array, allow_pickle=False)

        return self._add(key, ".npy", [array], save)

    def _add(self, key: str, ending: str, contents: list[Any], write: Callable[[Path], object]) -> str:
        """A lasting file is named after its contents, so it never replaces that of another run."""
        path = self._make_folder() / f"{key}-{_digest(contents) if self.is_lasting else len(self.aliases)}{ending}"
        self.aliases[str(path)] = f"`{key}`"
        if not self.is_lasting:
            write(path)
        elif not path.exists():
            self._put(path, write)
        return str(path)

    def _put(self, path: Path, write: Callable[[Path], object]) -> None:
        if not path.exists():
            self._new_files.append(path)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch, path.name))
            os.replace(Path(scratch, path.name), path)

    def _make_folder(self) -> Path:
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="langevin-"))
        try:
            self._folder.mkdir(exist_ok=True)
        except OSError as error:
            raise ValueError(f"cannot write {self._folder}: {error.strerror}") from error
        return self._folder


def _digest(contents: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in contents:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype} {part.shape}".encode())
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()[:16]
