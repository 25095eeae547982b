"""One table, written as Markdown, LaTeX or aligned text."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Cell(NamedTuple):
    text: str
    bold: bool = False


class Table(NamedTuple):
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": "$<$",
        ">": "$>$",
        "|": "$|$",
        "[": "{[}",
        "]": "{]}",
        "±": r"$\pm$",
        "•": r"$\bullet$",
        "◦": r"$\circ$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "γ": r"$\gamma$",
        "–": "--",
    }
)


def _lines(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    rows = [[Cell(name) for name in table.header], *table.rows]
    return [[(bold if cell.bold else "%s") % escape(cell.text) for cell in row] for row in rows]


def markdown(table: Table) -> str:
    header, *rows = _lines(table, lambda text: re.sub(r"([\\|*<`])", r"\\\1", text), "**%s**")
    body = ["| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]]
    return "\n".join([f"## {table.title}", "", table.caption, "", *body, ""])


def latex(table: Table) -> str:
    """A float for a document that loads booktabs and adjustbox."""
    lines = _lines(table, lambda text: text.translate(_LATEX), r"\textbf{%s}")
    header, *rows = [" & ".join(line) + r" \\" for line in lines]
    caption = f"{table.title}. {table.caption}".translate(_LATEX)
    return "\n".join(
        [
            r"\begin{table}[ht]",
            rf"\caption{{{caption}}}",
            r"\centering\begin{adjustbox}{max width=\textwidth}",
            rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
            *[r"\toprule", header, r"\midrule", *rows, r"\bottomrule"],
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table}",
            "",
        ]
    )


def plain(table: Table) -> str:
    lines = _lines(table, str, "%s")
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    body = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join(filter(None, [table.title, *body, table.caption])) + "\n"
