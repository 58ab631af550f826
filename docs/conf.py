"""Build the manual with ``python -m sphinx -W docs docs/_build``. It needs no network."""

import ast
import tempfile
from pathlib import Path

import skpmg

project, release = "skpmg", skpmg.__version__
extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
]
exclude_patterns = ["_build"]
default_role = "code"
myst_heading_anchors = 3
html_theme, html_title = "furo", f"skpmg {release}"

autodoc_default_options = {
    "members": True,
    # Everything inherited, up to scikit-learn's and Python's own classes.
    "inherited-members": "BaseEstimator, CallbackSupportMixin, TransformerMixin, BaseException, "
    "_MetadataRequester, _SetOutputMixin, ReprHTMLMixin, tuple",
}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # the docstrings give types and shapes
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False

_scratch = tempfile.TemporaryDirectory()  # for the files that the examples write
plot_working_directory = _scratch.name
plot_formats = [("png", 110)]
plot_html_show_formats = plot_html_show_source_link = False
plot_rcparams, plot_apply_rcparams = {"savefig.bbox": "tight"}, True


def _fill_gallery(app, docname, source):
    """Append each example to the gallery page: its prose, its picture and its code."""
    if docname != "gallery":
        return
    for script in sorted(Path(app.srcdir, "../examples").glob("plot_*.py")):
        module, path = ast.parse(script.read_text("utf-8")), f"../examples/{script.name}"
        title, _, prose = ast.get_docstring(module).partition("\n")
        source[0] += (
            f"\n## {title.rstrip('.')}\n{prose}\n\n"
            f"```{{eval-rst}}\n.. plot:: {path}\n```\n\n"
            f"```{{literalinclude}} {path}\n:caption: examples/{script.name}\n"
            f":lines: {module.body[1].lineno}-\n```\n"
        )


def _skip_member(app, what, name, member, skip, options):
    """Leave out scikit-learn's routing methods, and tuple fields that a class already lists."""
    is_field = type(member).__name__ == "_tuplegetter"
    return True if is_field or (name.startswith("set_") and name.endswith("_request")) else None


def setup(app):
    app.connect("source-read", _fill_gallery)
    app.connect("autodoc-skip-member", _skip_member)
