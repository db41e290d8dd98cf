"""The layout that docs/architecture.md promises: imports run one way, and a type's name means one thing."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"
# A macro's `$crate` paths belong to the file that calls it.
NOT_CODE = re.compile(r'//[^\n]*|\$crate(?:::\w+)+|(?<!\')"(?:\\.|[^"\\])*"', re.DOTALL)
USE = re.compile(r"^\s*(pub(?:\([^)]*\))? )?use ([^;]+);", re.MULTILINE)
TYPE = re.compile(r"^\s*(?:pub(?:\([^)]*\))? )?(?:struct|enum|trait|union) (\w+)|^(?:pub\S* )?type (\w+)", re.MULTILINE)


def modules_under(folder):
    """Each file's code without its comments, strings and unit tests, by the path of its module."""
    modules = {}
    for file in folder.rglob("*.rs"):
        path = tuple(part for part in file.relative_to(folder).with_suffix("").parts if part not in ("mod", "lib"))
        if path[-1:] not in (("main",), ("tests",)):
            modules[path] = NOT_CODE.sub("", file.read_text().split("#[cfg(test)]\nmod tests {")[0])
    return modules


def expand(tree):
    """The paths in a `use` tree such as `a::{b, c::{d, e}}`."""
    head, brace, rest = tree.strip().partition("{")
    if not brace:
        return [tuple(part for part in head.split(" as ")[0].split("::") if part != "self")]
    branches, depth = [""], 0
    for letter in rest[:-1]:
        depth += (letter == "{") - (letter == "}")
        if letter == "," and depth == 0:
            branches.append("")
        else:
            branches[-1] += letter
    return [path for branch in branches if branch.strip() for path in expand(head + branch.strip())]


def imports(modules):
    """For each module, those that define the items which it names. To export an item again is not to import it."""
    uses = {
        module: {path[-1]: path for _, tree in USE.findall(code) for path in expand(tree) if path}
        for module, code in modules.items()
    }

    def definer(module, path):
        for name in path:
            if name in ("crate", "super"):
                module = () if name == "crate" else module[:-1]
            elif (*module, name) in modules:
                module = (*module, name)
            elif uses[module].get(name, (name,))[0] != name:
                module, is_item = definer(module, uses[module][name])
                if is_item:
                    return module, True
            else:
                return module, True
        return module, False

    graph = {}
    for module, code in modules.items():
        private = [path for public, tree in USE.findall(code) if not public for path in expand(tree)]
        written = [tuple(path.split("::")) for path in re.findall(r"\w+(?:::\w+)*", USE.sub("", code))]
        named = {path for path in private + written if len(path) > 1 or path[0] in uses[module]}
        graph[module] = {found for found, is_item in (definer(module, path) for path in named) if is_item} - {module}
    return graph


def circle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return ["/".join(module) for module in error.args[1]]
    return None


def test_no_files_import_each_other_in_a_circle():
    assert circle_in(imports(modules_under(SOURCE))) is None


def test_no_top_level_modules_do_either():
    graph = defaultdict(set)
    for module, imported in imports(modules_under(SOURCE)).items():
        graph[module[:1]] |= {other[:1] for other in imported if other} - {module[:1]}
    assert circle_in(graph) is None


@pytest.mark.parametrize("back", ["use crate::room::{One};", "fn f() { super::room::One::new() }"])
def test_a_circle_is_found_through_an_export(tmp_path, back):
    (tmp_path / "room").mkdir()
    files = {"lib": "", "room/mod": "pub use one::One;", "room/one": "use crate::two::Two;", "two": back}
    for name, code in files.items():
        (tmp_path / f"{name}.rs").write_text(code)
    assert set(circle_in(imports(modules_under(tmp_path)))) == {"room/one", "two"}


def test_no_two_types_have_one_name():
    homes = defaultdict(set)
    for module, code in modules_under(SOURCE).items():
        for names in TYPE.findall(code):
            homes["".join(names)].add("/".join(module))
    assert len(homes) > 100
    assert {name: places for name, places in homes.items() if len(places) > 1} == {}
