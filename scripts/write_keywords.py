"""Writes the type stub of the commands' keywords, from the engine of the installed package."""

import sys
from pathlib import Path

from langevin._grammar import COMMANDS, Argument

STUB = Path(__file__).resolve().parents[1] / "python/langevin/_keywords.pyi"
HEAD = """# Written by `make stubs` from the engine's own declarations.
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict

from numpy.typing import ArrayLike

_Value: TypeAlias = ArrayLike | os.PathLike[str] | Mapping[str, Any] | Callable[..., Any]
"""


def annotation(argument: Argument) -> str:
    if argument.is_switch:
        return "bool"
    if not argument.choices:
        return "_Value | list[Any]" if argument.is_repeated else "_Value"
    choice = f"""Literal[{", ".join(f'"{name}"' for name in argument.choices)}]"""
    return f"str | list[{choice}]" if argument.is_repeated else choice


def stub() -> str:
    lines = [HEAD]
    for command in COMMANDS.values():
        lines.append(
            f"class {command.name.title()}(TypedDict, total=False):\n    {f'Keywords of `{command.name}`.'!r}\n"
        )
        for key, argument in command.arguments.items():
            if not argument.is_positional:
                lines += [f"    {key}: {annotation(argument)} | None", f"    {command.help(key)!r}"]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        STUB.write_text(stub(), encoding="utf-8")
    elif STUB.read_text(encoding="utf-8") != stub():
        sys.exit(f"{STUB.name} lacks a change to the settings; `make stubs` writes it again")
