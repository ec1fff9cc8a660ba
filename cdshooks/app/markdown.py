"""Markdown as HTML, in which raw HTML stays text and nothing links or loads."""

from functools import lru_cache

from markdown_it import MarkdownIt
from markupsafe import Markup

_PARSER = MarkdownIt("js-default").disable(["image", "link", "autolink"])


@lru_cache(maxsize=16)
def model_card(text: bytes) -> Markup:
    """Its headings are moved down, to sit under those of the page."""
    tokens = _PARSER.parse(text.decode(errors="replace"))
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
    return Markup(_PARSER.renderer.render(tokens, _PARSER.options, {}))  # noqa: S704


def card_detail(text: str) -> Markup:
    return Markup(_PARSER.render(text))  # noqa: S704
