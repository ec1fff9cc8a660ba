"""Markdown as HTML, in which raw HTML stays text and nothing links or loads."""

from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

_PARSER = MarkdownIt("js-default").disable(["image", "link", "autolink"])


@lru_cache(maxsize=16)
def model_card(text: bytes) -> Markup:
    """Its headings are moved down, to sit under those of the page."""
    tokens = _PARSER.parse(text.decode(errors="replace"))
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
    return _html(tokens)


def card_detail(text: str) -> tuple[Markup, Markup]:
    """What shows at once, up to the end of the first list, and what is folded away."""
    tokens = _PARSER.parse(text)
    ends = (n + 1 for n, t in enumerate(tokens) if t.type == "bullet_list_close" and t.level == 0)
    fold = next(ends, len(tokens))
    return _html(tokens[:fold]), _html(tokens[fold:])


def _html(tokens: list[Token]) -> Markup:
    return Markup(_PARSER.renderer.render(tokens, _PARSER.options, {}))  # noqa: S704
