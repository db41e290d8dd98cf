"""The commands' keywords, as the engine declares them, and their values as the words of a command line."""

import difflib
import inspect
import keyword
import os
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from _langevin import engine

Function = TypeVar("Function", bound=Callable[..., Any])

# A `Summary` is its own JSON and its own table.
PRINTING = ("json", "csv")
# What is otherwise in Python.
OWN_HELP = {
    "output": "A file or folder for the result. Without one, the result stays in memory",
    "progress": "Whether to show a bar [default: in a terminal or a notebook]",
}


class KeywordError(TypeError, ValueError):
    """A keyword that a command does not have."""


@dataclass(frozen=True)
class Argument:
    name: str
    flag: str | None
    help: str
    is_positional: bool
    is_required: bool
    is_switch: bool
    is_repeated: bool
    choices: list[str]

    def words(self, value: Any, brackets: str) -> Iterator[str]:
        if self.is_switch:
            if not isinstance(value, bool | np.bool_):
                raise ValueError(f"`{self.name}` is True or False, not {value!r}")
            yield from [f"--{self.flag}"] * bool(value)
            return
        prefix = "" if self.is_positional else f"--{self.flag}="
        value = plain(value)
        if self.is_repeated and isinstance(value, dict):
            yield from (f"{prefix}{name}={self.typed(one, '[{}]')}" for name, one in value.items())
        elif self.is_repeated and isinstance(value, list) and not any(isinstance(one, float | int) for one in value):
            yield from (prefix + self.typed(one) for one in value)
        else:
            yield prefix + self.typed(value, brackets)

    def typed(self, value: Any, brackets: str = "{}") -> str:
        """A list in `brackets` is TOML."""
        if isinstance(value, list):
            quoted = (repr(one) if isinstance(one, str) and brackets != "{}" else one for one in value)
            return brackets.format(",".join(self.typed(one, brackets) for one in quoted))
        if not isinstance(value, str | int | float):
            raise ValueError(f"`{self.name}` cannot be a {type(value).__name__}: {self.help}")
        return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Command:
    name: str
    purpose: str
    # By their keywords.
    arguments: dict[str, Argument]

    def check(self, settings: Mapping[str, Any]) -> None:
        for key in settings.keys() - self.arguments.keys():
            hints = difflib.get_close_matches(key, self.arguments, n=1)
            raise KeywordError(
                f"`{key}` is not a setting of `{self.name}`" + "".join(f"; did you mean `{hint}`?" for hint in hints)
            )

    def words(self, settings: Mapping[str, Any]) -> list[str]:
        flags, places = [self.name], ["--"]
        # To a sweep a list is an axis.
        brackets = "[{}]" if self.name == "sweep" else "{}"
        for key, value in settings.items():
            argument = self.arguments[key]
            (places if argument.is_positional else flags).extend(argument.words(value, brackets))
        return flags + places

    def document(self, function: Function) -> Function:
        """Gives a function that takes `**settings` this command's keywords, for `help` and for completion."""
        signature = inspect.signature(function)
        own = {name: one for name, one in signature.parameters.items() if one.kind != one.VAR_KEYWORD}
        keys = [key for key in self.arguments if key not in own]
        added = [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None) for key in keys]
        function.__signature__ = signature.replace(parameters=[*own.values(), *added])  # type: ignore[attr-defined]
        lines = [f"{key}\n{textwrap.indent(self.help(key), '    ')}" for key in [*own, *keys]]
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Parameters", "-" * 10, *lines])
        function.__module__ = "langevin"
        return function

    def help(self, key: str) -> str:
        if key in OWN_HELP:
            return OWN_HELP[key]
        argument = self.arguments[key]
        return in_keywords(argument.help) + (f" [one of: {', '.join(argument.choices)}]" if argument.choices else "")


def plain(value: Any) -> Any:
    """As lists, dicts and Python's own scalars, as far as it can be."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {key: plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(one) for one in value]
    return np.asarray(value).tolist() if hasattr(value, "__array__") and not callable(value) else value


def _keyword(name: str) -> str:
    return name + "_" * keyword.iskeyword(name)


COMMANDS = {
    name: Command(
        name, purpose, {_keyword(one["name"]): Argument(**one) for one in arguments if one["name"] not in PRINTING}
    )
    for name, purpose, arguments in engine.commands()
}
KEYWORDS = {one.flag: key for command in COMMANDS.values() for key, one in command.arguments.items()}


def in_keywords(message: str) -> str:
    """With `step_size` for `--step-size`."""

    def rewritten(found: re.Match[str]) -> str:
        return f"`{KEYWORDS[found[2]]}`" if found[2] in KEYWORDS else found[0]

    return re.sub(r"(?<![\w`=-])('?)--([a-z][\w-]*)(?: <[^>]*>(?='))?\1", rewritten, message)
