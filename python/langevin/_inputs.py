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
from collections.abc import Callable, Mapping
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
    """The input files of one call: in a folder beside its output, or else temporary ones."""

    def __init__(self, output: Any = None) -> None:
        if output is not None and not is_path(output):
            raise ValueError(f"`output` must be a path, not {output!r}")
        self.is_lasting = output is not None
        self._folder = Path(f"{os.path.abspath(output)}.inputs") if output is not None else Path()
        self._new_files: list[Path] = []
        # What each file stands for in a message.
        self.aliases: dict[str, str] = {}
        self.tables: dict[str, Any] = {}

    def __enter__(self) -> "Inputs":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: TracebackType | None) -> None:
        # A run that is refused leaves nothing behind either.
        if self._new_files and (not self.is_lasting or isinstance(error, ValueError)):
            for file in self._new_files:
                file.unlink(missing_ok=True)
            if self.is_lasting:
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
        is_images = isinstance(value, Mapping) and "x_train" in value
        self.tables[key] = {name: np.array(value[name]) for name in value} if is_images else table_of(value, key)
        return self._array(key, self.tables[key])

    def text(self, name: str, contents: str) -> str:
        """A lasting file of exactly this name."""
        path = self._folder / name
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
        if isinstance(array, dict):
            return self._add(key, ".npz", [*array, *array.values()], lambda path: np.savez(path, **array))

        def save(path: Path) -> None:
            # The file is empty, and truncating it would have ext4 flush it.
            # NumPy warns that names beyond Latin-1 need a newer format.
            with path.open("ab") as file, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                np.save(file, array, allow_pickle=False)

        return self._add(key, ".npy", [array], save)

    def _add(self, key: str, ending: str, contents: list[Any], write: Callable[[Path], object]) -> str:
        if self.is_lasting:
            # Named after its contents, it never replaces that of another run.
            path = self._folder / f"{key}-{_digest(contents)}{ending}"
            if not path.exists():
                self._put(path, write)
        else:
            descriptor, name = tempfile.mkstemp(ending, f"langevin-{key}-")
            os.close(descriptor)
            self._new_files.append(path := Path(name))
            write(path)
        self.aliases[str(path)] = f"`{key}`"
        return str(path)

    def _put(self, path: Path, write: Callable[[Path], object]) -> None:
        """Whole or not at all."""
        try:
            self._folder.mkdir(exist_ok=True)
        except OSError as error:
            raise ValueError(f"cannot write {self._folder}: {error.strerror}") from error
        if not path.exists():
            self._new_files.append(path)
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            write(Path(scratch, path.name))
            os.replace(Path(scratch, path.name), path)


def _digest(contents: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in contents:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype} {part.shape}".encode())
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()[:16]
