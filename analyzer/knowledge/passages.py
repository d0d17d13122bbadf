"""Cuts the built-in notes, and a site's own documents, into passages that can be cited."""

from __future__ import annotations

import io
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from html.parser import HTMLParser
from importlib import resources
from pathlib import Path

from scalejudge.analyzer.data.citations import Passage
from scalejudge.analyzer.support import extras, files
from scalejudge.analyzer.support.errors import InputError

SUFFIXES = (".md", ".txt", ".rst", ".html", ".htm", ".pdf")
_WORDS = 120  # of a passage, at most
_HEADING = re.compile(r"^#{1,6} +(.+)$|^(\S.*)\n(?:={3,}|-{3,}|~{3,}) *$", re.M)


def slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower())[:6])[:48] or "note"


def built_in() -> list[Passage]:
    found = []
    for name in ("io.md", "scaling.md"):
        for section in resources.files(__package__).joinpath(name).read_text().split("\n## ")[1:]:
            title, _, rest = section.partition("\n")
            text, _, source = rest.partition("\nSource: ")
            origin = f"scalejudge's notes, after {source.strip()}" if source else "scalejudge's notes"
            found.append(Passage(slug(title), title, " ".join(text.split()), origin))
    return found


def documents(names: Sequence[str], warn: Callable[[str], None]) -> Iterator[list[Passage]]:
    """One list for each file. In a folder, a file that cannot be read is skipped with a warning."""
    taken = {passage.id for passage in built_in()}
    for named in map(Path, dict.fromkeys(names)):
        is_folder = named.is_dir()
        paths = (
            sorted(p for p in named.rglob("[!.]*") if p.suffix.lower() in SUFFIXES) if is_folder else [named]
        )
        if not paths:
            raise InputError(f"--notes {named}: holds no {', '.join(SUFFIXES)} file")
        for path in paths:
            try:
                yield list(_passages(path, taken))
            except InputError as error:
                if not is_folder:
                    raise
                warn(f"--notes: skipped {error}")


def _passages(path: Path, taken: set[str]) -> Iterator[Passage]:
    number, is_empty = 0, True
    for title, text in _sections(path):
        for piece in _pieces(text):
            while (id_ := f"{slug(path.stem)}-{(number := number + 1)}") in taken:
                pass
            taken.add(id_)
            is_empty = False
            yield Passage(id_, title or path.stem, piece, str(path))
    if is_empty:
        raise InputError(f"{path}: holds no text")


def _sections(path: Path) -> Iterator[tuple[str, str]]:
    data = files.read_bytes(path)
    if data.startswith(b"%PDF"):
        yield from _pages(data, path)
        return
    text = files.decode(data, path)
    if path.suffix.lower() in (".html", ".htm"):
        text = _Page.text_of(text)
    title, start = "", 0
    for heading in _HEADING.finditer(text):
        # A comment in a shell script looks like a heading, so the line stays in the text as well.
        yield title, text[start : heading.start()]
        title, start = (heading[1] or heading[2]).strip()[:100], heading.start()
    yield title, text[start:]


def _pages(data: bytes, path: Path) -> list[tuple[str, str]]:
    extras.require("ask", f"{path}: a PDF file")
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        pages = pypdf.PdfReader(io.BytesIO(data)).pages
        return [(f"{path.stem}, page {number}", page.extract_text()) for number, page in enumerate(pages, 1)]
    except Exception as error:  # pypdf raises many kinds on a damaged file
        raise InputError(f"{path}: is no readable PDF ({error})") from None


def _pieces(text: str) -> Iterator[str]:
    """Whole sentences, where they are short enough. A heading alone is no passage."""
    if _HEADING.fullmatch(text.strip()):
        return
    held: list[str] = []
    for sentence in re.split(r"(?<=[.!?])\s+|\n\s*\n", re.sub(r"(?m)^#+ |^[=~-]{3,} *$", "", text)):
        words = [word[:200] for word in sentence.split()]
        if held and len(held) + len(words) > _WORDS:
            yield " ".join(held)
            held = []
        held += words
        while len(held) > _WORDS:
            yield " ".join(held[:_WORDS])
            held = held[_WORDS:]
    if held:
        yield " ".join(held)


class _Page(HTMLParser):
    """HTML as text with Markdown's headings."""

    _HIDDEN = ("script", "style", "nav", "title")

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[str] = []
        self._hidden = 0

    @classmethod
    def text_of(cls, html: str) -> str:
        page = cls()
        page.feed(html)
        page.close()
        return "".join(page._parts)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._hidden += tag in self._HIDDEN
        if re.fullmatch("h[1-6]", tag):
            self._parts.append("\n# ")
        elif tag in ("br", "td", "th"):
            self._parts.append(" ")

    def handle_endtag(self, tag: str) -> None:
        self._hidden = max(self._hidden - (tag in self._HIDDEN), 0)
        if re.fullmatch("h[1-6]|p|li|tr|div|pre", tag):
            self._parts.append("\n\n")

    def handle_data(self, data: str) -> None:
        self._parts.append("" if self._hidden else re.sub(r"\s+", " ", data))
