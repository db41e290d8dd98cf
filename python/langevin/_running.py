"""Giving the engine a command, and following it."""

import logging
import os
import shutil
import sys
import sysconfig
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from _langevin import engine

from ._grammar import COMMANDS, in_keywords

LOG = logging.getLogger("langevin")


class RunWarning(UserWarning):
    """What the reader of a result must know, such as that its chains have not mixed."""

    __module__ = "langevin"


@dataclass(frozen=True)
class Answer:
    # The command's exit code.
    code: int
    # `text`, `summary`, `file`, `contents` or `figure`.
    kind: str
    reply: Any
    # What stopped the command before its end.
    interruption: BaseException | None


class Observer:
    """Has notes logged, and progress drawn. A run that takes under half a second reports none."""

    def __init__(self, is_shown: bool | None) -> None:
        self.is_shown = is_shown
        self.bars: dict[str, Any] = {}

    def note(self, line: str) -> None:
        LOG.info("%s", in_keywords(line))

    def progress(self, label: str, fraction: float, text: str) -> None:
        if self.is_shown is None:
            self.is_shown = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        if not self.is_shown:
            return
        if label not in self.bars:
            # Without ipywidgets tqdm warns, and then does well with text.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                from tqdm.auto import tqdm
            # tqdm would draw nothing on a terminal that does not know its size.
            columns, rows = shutil.get_terminal_size()
            size = {} if "ipykernel" in sys.modules else {"ncols": columns - 1, "nrows": rows}
            self.bars[label] = tqdm(total=1.0, desc=label, leave=False, bar_format="{desc} {bar}{postfix}", **size)
        bar = self.bars[label]
        bar.n = min(fraction, 1.0)
        bar.set_postfix_str(text)

    def ended(self, label: str) -> None:
        if label in self.bars:
            self.bars.pop(label).close()


def run(
    name: str, settings: Mapping[str, Any], progress: bool | None = None, aliases: Mapping[str, str] = {}
) -> Answer:
    """`aliases` are what messages are to say in place of the paths of temporary files."""
    engine.search_python_path([folder for folder in sys.path if isinstance(folder, str)])
    words = COMMANDS[name].words(settings)
    observer = Observer(progress)
    try:
        return Answer(*engine.run(words, observer, "output" in settings, _program() if "slurm" in settings else None))
    except (ValueError, RuntimeError) as error:
        if type(error) not in (ValueError, RuntimeError):
            raise
        message = in_keywords(str(error))
        for path, alias in aliases.items():
            message = message.replace(path, alias)
        raise type(error)(message) from None
    finally:
        for label in list(observer.bars):
            observer.ended(label)


def _program() -> str:
    """The command that was installed with this package."""
    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user"), *os.get_exec_path()]
    if (program := shutil.which("langevin", path=os.pathsep.join(folders))) is None:
        raise RuntimeError("Slurm's jobs run the `langevin` command, which is not on the PATH")
    return os.path.abspath(program)
