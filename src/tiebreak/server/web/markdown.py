"""Users' Markdown, with nothing in it that runs, loads or passes for a part of our page."""

from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

LONGEST = 20_000
"""Longer text is shown as it is, which bounds the parser's time."""

_LINK = '<a href="{}" target="_blank" rel="noopener noreferrer nofollow">'


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


def _link(_: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    return _LINK.format(escape(tokens[index].attrs["href"]))


def _image_as_link(_: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    source = tokens[index].attrs["src"]
    return f"{_LINK.format(escape(source))}Image: {escape(tokens[index].content or source)}</a>"


_parser = _Parser("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
_parser.add_render_rule("link_open", _link)
_parser.add_render_rule("image", _image_as_link)
# Headings stay out of the page's outline, and cells lose the style attribute that aligns them.
for _rule, _html in {
    "heading_open": '<p class="md-heading">',
    "heading_close": "</p>",
    "th_open": "<th>",
    "td_open": "<td>",
}.items():
    _parser.add_render_rule(_rule, lambda *_, html=_html: html)


def markdown(text: str) -> Markup:
    if len(text) > LONGEST:
        return Markup('<div class="text">{}</div>').format(text)
    return Markup(f'<div class="md">{_parser.render(text)}</div>')
