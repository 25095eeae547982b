"""Labels as people write them in a table: classes with blanks, lists of tags, 0/1 columns."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from pgvi.data import cells
from pgvi.data.reading import MAX_TAGS, check_size
from pgvi.data.tables import Table
from pgvi.errors import InputError

_BLANK_WORDS = ("NA", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null")
_MINUS_ONE = ("-1", "-1.0", "-1,0")
_WHOLE = r"(0|-?[1-9]\d{0,14})([.,]0)?"
_BRACKETS = r"(?s)^(?:c?\(|\[|\{)(.*)[\])}]$|^(?:character\(0|set\()\)$"  # from Python and R
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")


def read_classes(table: Table, name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's class as an index, or -1 where it is unknown, and the names of the classes."""
    codes, distinct = pd.factorize(_blanked(table.text(name)))
    counts = dict(zip(distinct, np.bincount(codes).tolist(), strict=True))
    unknown = ("", "?") if "+" in counts else ("", "?", "-")
    known = {text: count for text, count in counts.items() if text not in unknown}
    if len(known) == len(counts) and len(known) > 2:
        known = {text: count for text, count in known.items() if text not in _MINUS_ONE}
    index, classes = merge_spellings(known)
    return np.array([index.get(text, -1) for text in distinct])[codes], classes


def class_values(names: list[str]) -> list[Any]:
    """The classes as an estimator should have them: whole numbers as numbers, unless one is -1."""
    if all(re.fullmatch(_WHOLE, name) and name not in _MINUS_ONE for name in names):
        return [_whole_number(name) for name in names]
    return names


def read_tags(table: Table, names: Sequence[str]) -> tuple[scipy.sparse.csr_array, list[str]]:
    """A (rows, tags) 0/1 matrix and the tags' names, from 0/1 columns or from columns of names."""
    texts = {name: table.text(name) for name in names}
    marks = (*cells.YES_WORDS, *cells.NO_WORDS, *_MINUS_ONE, *cells.MISSING_WORDS)
    is_mark = {name: cells.is_one_of(text, marks) for name, text in texts.items()}
    filled = sum(int((text != "").sum()) for text in texts.values())
    others = sum(int((~marked).sum()) for marked in is_mark.values())
    numbers = len(names) > 1 and all(
        (marked | cells.matches(texts[name], cells.NUMBER)).all()
        for name, marked in is_mark.items()
    )
    if others > 0.1 * filled and not numbers:
        return listed_tags(list(texts.values()), f"{table.source}, column {names[0]!r}")
    check_size(table.source, len(names), MAX_TAGS, "tags")
    for name, marked in is_mark.items():
        if not marked.all():
            row = int(marked.argmin())
            raise InputError(
                f"{table.place(name, row)}: a label column holds 0/1 or yes/no, not "
                f"{texts[name].iloc[row][:40]!r}; label indices or names go together in one column"
            )
    on = np.array([cells.is_one_of(text, cells.YES_WORDS) for text in texts.values()], np.int8)
    return scipy.sparse.csr_array(on.T), list(names)


def _blanked(text: pd.Series) -> pd.Series:
    """Empty the cells that say NA, unless blanks are already in use and so NA is a name."""
    words = text.isin(_BLANK_WORDS).to_numpy(bool)
    blank = (text == "").to_numpy(bool)
    if blank.any() and not (words | blank | cells.matches(text, cells.NUMBER)).all():
        return text
    return text.mask(words, "")


def listed_tags(columns: list[pd.Series], place: str) -> tuple[scipy.sparse.csr_array, list[str]]:
    """As `read_tags`, from columns of text that name the tags."""
    codes, distinct = pd.factorize(pd.concat(map(_blanked, columns)))
    lists = _split(list(distinct))
    counts: Counter[str] = Counter()
    for tags, count in zip(lists, np.bincount(codes).tolist(), strict=True):
        counts.update(dict.fromkeys(tags, count))
    index, names = merge_spellings(counts)
    check_size(place, len(names), MAX_TAGS, "distinct tags")
    positions = np.array([index[tag] for tags in lists for tag in tags], int)
    parts = (np.ones(len(positions), bool), positions, np.cumsum([0, *map(len, lists)]))
    by_cell = scipy.sparse.csr_array(parts, shape=(len(lists), len(names)))
    by_cell.sum_duplicates()
    by_column = [by_cell[part] for part in np.split(codes, len(columns))]
    return sum(by_column[1:], by_column[0]).astype(np.int8), names


def _split(texts: list[str]) -> list[list[str]]:
    """The tags in each cell, by the one separator that the column uses."""
    if any(re.match(r"""(\[|\{|c\()['"]|\[[\d, ]*\]$""", text) for text in texts):
        inner = [re.sub(_BRACKETS, r"\1", text) for text in texts]
        quoted = [[a or b for a, b in _QUOTED.findall(text)] for text in inner]
        texts = [
            "\t".join(tags or re.split(", *", text))
            for tags, text in zip(quoted, inner, strict=True)
        ]
        separator = "\t"
    else:
        # Spaces separate tags only where that shortens the vocabulary: "sea lion" is one tag.
        words = {word for text in texts for word in text.split()}
        default = " " if len(words) < len(set(texts) - {""}) else ";"
        separator = next((mark for mark in ";|,\n" if any(mark in text for text in texts)), default)
    return [[tag.strip() for tag in text.split(separator) if tag.strip()] for text in texts]


def _whole_number(text: str) -> int:
    return int(re.split("[.,]", text)[0])


def merge_spellings(counts: Mapping[str, int]) -> tuple[dict[str, int], list[str]]:
    """The index of each spelling among the sorted names; a name is its commonest spelling.

    "Walk" and "walk" are one name, as are 2 and 2.0 among whole numbers; "a" and "A" are two.
    """
    key: dict[str, Any]
    if all(re.fullmatch(_WHOLE, spelling) for spelling in counts):
        key = {spelling: _whole_number(spelling) for spelling in counts}
    else:
        key = {text: cells.fold(text).rstrip(".") if len(text) > 2 else text for text in counts}
    names: dict[Any, str] = {}
    for spelling in sorted(counts, key=lambda spelling: -counts[spelling]):
        names.setdefault(key[spelling], spelling)
    position = {name: at for at, name in enumerate(sorted(names))}
    return {text: position[key[text]] for text in counts}, [names[name] for name in position]
