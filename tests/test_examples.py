"""Every script in examples/ runs, and ends in a picture."""

import ast
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
SCRIPTS = sorted(EXAMPLES.glob("*.py"))


def test_the_scripts_are_found():
    assert EXAMPLES / "quickstart.py" in SCRIPTS


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_script_opens_with_prose_and_writes_its_picture(script, tmp_path, monkeypatch):
    assert "\n\n" in ast.get_docstring(ast.parse(script.read_text("utf-8")))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(script)])
    plt.switch_backend("agg")
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    picture = Path("skpmg-output", f"{script.stem.removeprefix('plot_')}.png")
    assert [path for path in Path().rglob("*") if path.is_file()] == [picture]
    assert np.std(plt.imread(picture)[..., :3]) > 0.05
