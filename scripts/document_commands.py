"""A MkDocs hook that puts each command's ``--help`` into the reference page."""

from typing import Any

from boldfold.cli.arguments import build_parser


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Replace the marker with a section for each command."""
    sections = [
        f"### boldfold {name}\n\n```text\n{command.format_help()}```"
        for name, command in build_parser()[1].items()
    ]
    return markdown.replace("<!-- commands -->", "\n\n".join(sections))
