"""The manual builds without a warning, and leaves nothing out."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

pytest.importorskip("sphinx")

ROOT = Path(__file__).parents[1]


def test_the_manual_has_every_page_public_name_and_example(tmp_path):
    command = [sys.executable, "-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path / "html"]
    build = subprocess.run(command, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr

    def page(name):
        return (tmp_path / "html" / f"{name}.html").read_text("utf-8")

    for source in (ROOT / "docs").glob("*.md"):
        assert source.stem == "index" or f'href="{source.stem}.html"' in page("index")
    for part in ("skpmg", "crf", "datasets", "features", "metrics", "plotting", "structured"):
        module = import_module("skpmg" if part == "skpmg" else f"skpmg.{part}")
        for name in module.__all__:
            if callable(getattr(module, name)):
                assert f'id="{module.__name__}.{name}"' in page(f"api/{part}")
    assert 'id="skpmg.LabelTransferClassifier.predict"' in page("api/skpmg")
    for script in (ROOT / "examples").glob("plot_*.py"):
        assert f"_images/{script.stem}.png" in page("gallery")
