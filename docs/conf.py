"""Sphinx's settings. `make docs` builds the site, and fails on any warning.

The source folder is the repository's root, so that each relative link works on the site as it does
in the repository, and those of README.md and CHANGELOG.md are checked too.
"""

import re
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

project = html_title = "Probewise"
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md"]
exclude_patterns = [".*", "build"]
extensions = ["myst_parser", "sphinxcontrib.mermaid"]

myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["mermaid"]
myst_heading_anchors = 4
smartquotes = False  # it would turn an option's two hyphens into a dash

html_theme = "furo"
html_math_renderer = "mathml"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_show_copyright = False
html_use_index = False

_FRONT_PAGE = '<!doctype html><meta http-equiv="refresh" content="0; url=docs/index.html">\n'


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (_inline_maths, None), (_displayed_maths, None))
    app.connect("source-read", _add_sidebar)
    app.connect("build-finished", _write_front_page)


def _add_sidebar(_: Sphinx, page: str, source: list[str]) -> None:
    """Makes the sidebar from the index's tables, so that the index stays plain Markdown.

    Sphinx warns of a page that is in no sidebar, so each page must have a row in the index.
    """
    if page != root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        rows = re.findall(r"^\| \[(.+?)\]\((.+?)\.md\)", section, re.MULTILINE)
        entries = "".join(f"{title.replace('`', '')} <{target}>\n" for title, target in rows)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def _inline_maths(translator: HTML5Translator, node: nodes.math) -> None:
    """Writes MathML, which a browser shows without fetching a script."""
    translator.body.append(convert(node.astext()))
    raise nodes.SkipNode


def _displayed_maths(translator: HTML5Translator, node: nodes.math_block) -> None:
    formula, _, tag = node.astext().partition(r"\tag{")
    number = f"({tag.partition('}')[0]})" if tag else ""
    mathml = convert(formula, display="block")
    translator.body.append(f'<div class="equation">{mathml}<span>{number}</span></div>')
    raise nodes.SkipNode


def _write_front_page(app: Sphinx, _: Exception | None) -> None:
    Path(app.outdir, "index.html").write_text(_FRONT_PAGE, encoding="utf-8")
