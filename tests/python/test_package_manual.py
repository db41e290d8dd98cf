"""What the manual, the README and the notebook show, and how the wheel is built."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = [
    pytest.mark.usefixtures("command"),
    pytest.mark.skipif(not (ROOT / "pyproject.toml").exists(), reason="it needs a checkout"),
]


@pytest.mark.filterwarnings("error::langevin.RunWarning")
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_code_on_a_page_runs_without_a_warning(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert names["run"].attrs["status"] == "complete"


def test_the_notebook_runs_and_its_results_draw_themselves(monkeypatch, tmp_path):
    import nbclient
    import nbformat

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbclient.execute(nbformat.read(ROOT / "examples/tour.ipynb", 4))
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("data:image/svg+xml" in one.get("text/html", "") for one in shown) == 3
    assert sum("image/svg+xml" in one for one in shown) == 2


def test_the_stubs_are_those_of_the_engine():
    subprocess.run([sys.executable, ROOT / "scripts/write_keywords.py", "--check"], check=True)
    import _langevin

    declared = re.findall(
        r"^(?:def |class )?([A-Za-z]\w*)[:(]",
        Path(_langevin.__file__).with_name("engine.pyi").read_text(),
        re.MULTILINE,
    )
    assert set(declared) == set(_langevin.engine.__all__)


def test_the_wheel_shares_the_engine_that_the_tests_build():
    def features(*choice):
        command = ["cargo", "tree", "--locked", "--prefix=none", "--no-dedupe", "--format={p} {f}", *choice]
        return set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())

    assert features("--package=langevin-python", "--edges=no-dev") <= features("--workspace")
