"""How a file of text separates and quotes its cells."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ranvier.features.numbers import parse_number
from ranvier.messages import Argument, InvalidArgumentError, Message, quote

SPACES = " "
"""As a delimiter, any run of spaces and tabs."""

_DELIMITERS = "\t;|,"
"""Of two that fit equally well, the earlier is the less likely to stand within cells."""
_NAMED = {"tab": "\t", "\\t": "\t", "space": SPACES}
_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    width: int
    """The usual number of cells in a row."""
    quoting: Literal["doubled", "backslash", "none"] | None = None
    """How a quote is written within a quoted cell, or that no cell is quoted. None until a quote
    has been seen."""

    @classmethod
    def of(cls, text: str, most_lines: int, delimiter: str | None) -> Dialect:
        lines = [line for line in masked(text).split("\n") if line.strip()][:most_lines]
        lines = [line for line in lines if not line.startswith("# ")] or lines
        delimiter = _find_delimiter(lines) if delimiter is None else _delimiter_named(delimiter)
        rows = (line.split(None if delimiter == SPACES else delimiter) for line in lines)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return cls(delimiter, max(widths, key=widths.__getitem__, default=1))

    def quoted_as(self, text: str) -> Dialect:
        """The standard way, unless text follows closing quotes and another way explains that."""
        if '"' not in text or (self.quoting and '\\"' not in text):
            return self
        doubled, backslash = replace(self, quoting="doubled"), replace(self, quoting="backslash")
        faults = doubled._faults(text)
        if '\\"' in text and sum(backslash._faults(text)) < sum(faults):
            return backslash
        bare = replace(self, quoting="none")
        is_bare = (
            2 * sum(faults) >= len(faults)
            and any(cell["after"].strip() for cell in self.quoted_cells(text))
            and all(x.count(self.delimiter) < self.width for x in bare.standard(text).split("\n"))
        )
        return bare if is_bare else doubled

    def _faults(self, text: str) -> list[bool]:
        cells = self.quoted_cells(self.standard(text))
        return [not cell["close"] or bool(cell["after"].strip()) for cell in cells]

    def quoted_cells(self, text: str) -> Iterator[re.Match[str]]:
        """`close` is empty if the text ends first, and `after` is the rest of the cell."""
        other = rf"[^{re.escape(self.delimiter)}\n]"
        return re.finditer(rf'"(?<!{other}")(?:[^"]++|"")*+(?P<close>"?)(?P<after>{other}*)', text)

    def standard(self, text: str) -> str:
        """The same lines without what pyarrow does not know: runs of spaces, padding before an
        opening quote, and Spark's backslashes (its own option would also eat those of `\\N`)."""
        if self.delimiter == SPACES:
            text = "\n".join(map(self._single_spaced, text.split("\n")))
        elif self.quoting in ("doubled", "backslash") and ' "' in text:
            edge = rf"[{re.escape(self.delimiter)}\n]"
            text = re.sub(rf'({edge}) +"(?!"(?! *{edge}))', r'\1"', "\n" + text)[1:]
        if self.quoting == "backslash":
            text = re.sub(r'\\([\\"])', lambda pair: pair[1].replace('"', '""'), text)
        return text

    def _single_spaced(self, line: str) -> str:
        if (words := line.split())[:1] != ["#"]:
            return " ".join(words)
        # NumPy writes its header as a comment. Any other comment is one cell, as a title is.
        is_header = len(words) == self.width + 1
        return " ".join(words[1:]) if is_header else "\N{NO-BREAK SPACE}".join(words)


def masked(text: str) -> str:
    """With a letter in place of each quoted part."""
    return _QUOTED.sub("q", text)


def _delimiter_named(name: str) -> str:
    delimiter = _NAMED.get(name, name)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        wanted = f" must be one ASCII character, 'tab' or 'space', not {quote(name)}"
        raise InvalidArgumentError(Message(Argument("delimiter"), wanted))
    return delimiter


def _find_delimiter(lines: Sequence[str]) -> str:
    """The one that splits most lines, and most of them alike.

    The sniffers of DuckDB and CleverCSV split a TSV file at the commas in its text, and the
    standard library's gives up on short rows.
    """

    def fit(delimiter: str) -> int:
        widths = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return widths.total() + max(widths.values(), default=0)

    best, last = max(_DELIMITERS, key=fit), lines[-1].strip()
    numbers = sum(parse_number(word) is not None for word in last.split())
    is_even = len({len(line.split()) for line in lines}) == 1
    if fit(best) > len(lines):
        return SPACES if best == "\t" and is_even and numbers > last.count("\t") + 1 else best
    # One column of names or of dates has spaces too, but not in runs, nor so many in every line.
    has_runs = 4 * sum("  " in line.strip() for line in lines) >= 3 * len(lines)
    if has_runs or (is_even and (numbers > 1 or last.count(" ") > 3)):
        return SPACES
    return best if best in lines[0] or all(best in line for line in lines[-2:]) else ","
