"""How Sphinx makes a site of the manual. The pages are written to be read in the repository too."""

import re
import shutil
from pathlib import Path

project = html_title = "jaxdial"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "jaxdial/bundled/README.md"]
myst_heading_anchors = 3
default_role = "literal"
highlight_language = "text"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
html_theme = "furo"
html_copy_source = html_show_copyright = False

# The README's table of pages is the site's navigation.
_ROW = re.compile(r"^\| (\w+) \| (\[.*)", re.MULTILINE)
_PAGE = re.compile(r"\]\(([\w/-]+)\.md\)")
_PUBLIC_NAME = re.compile(r"`(jaxdial(?:\.search)?\.(?!search`)(\w+))`")


def _navigation(readme):
    for caption, links in _ROW.findall(readme):
        pages = "\n".join(dict.fromkeys(_PAGE.findall(links)))
        yield f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{pages}\n```\n"


def _docstrings(reference):
    yield "\n## Every name\n"
    for name, last in dict.fromkeys(_PUBLIC_NAME.findall(reference)):
        shown = (
            f"autoclass:: {name}\n   :members:" if last[0].isupper() else f"autofunction:: {name}"
        )
        yield f"\n```{{eval-rst}}\n.. {shown}\n```\n"


def _complete(app, page, source):
    if addition := {"README": _navigation, "docs/reference": _docstrings}.get(page):
        source[0] += "".join(addition(source[0]))


def _write_index(app, error):
    if not error:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", _complete)
    app.connect("build-finished", _write_index)
