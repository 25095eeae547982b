"""Labels as people write them in a table: classes with blanks, lists of tags, 0/1 columns."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import scipy.sparse

from pgvi.data import cells
from pgvi.data.reading import MAX_TAGS, check_size
from pgvi.data.tables import Table
from pgvi.errors import InputError

_BLANK_WORDS = ("NA", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null")
_BRACKETS = r"(?s)^(?:c?\(|\[|\{)(.*)[\])}]$|^character\(0\)$"  # lists as Python and R print them
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")


def read_classes(table: Table, name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's class as an index, or -1 where it is unknown, and the names of the classes."""
    codes, distinct = pd.factorize(_blanked(table.text(name)))
    counts = dict(zip(distinct, np.bincount(codes).tolist(), strict=True))
    known = {text: count for text, count in counts.items() if text not in ("", "?")}
    if len(known) == len(counts) and len(known) > 2:
        known = {text: count for text, count in known.items() if _key(text) != "-1"}
    index, classes = _merge_spellings(known)
    return np.array([index.get(text, -1) for text in distinct])[codes], classes


def read_tags(table: Table, names: Sequence[str]) -> tuple[scipy.sparse.csr_array, list[str]]:
    """A (rows, tags) 0/1 matrix and the tags' names, from 0/1 columns or from columns of names."""
    texts = {name: table.text(name) for name in names}
    marks = (*cells.YES_WORDS, *cells.NO_WORDS, "-1", "-1.0", *cells.MISSING_WORDS)
    is_mark = {name: cells.is_one_of(text, marks) for name, text in texts.items()}
    filled = sum(int((text != "").sum()) for text in texts.values())
    others = sum(int((~marked).sum()) for marked in is_mark.values())
    numbers = len(names) > 1 and all(
        (marked | cells.matches(texts[name], cells.NUMBER)).all()
        for name, marked in is_mark.items()
    )
    if others > 0.1 * filled and not numbers:
        return _listed_tags(list(texts.values()), f"{table.source}, column {names[0]!r}")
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


def _listed_tags(columns: list[pd.Series], place: str) -> tuple[scipy.sparse.csr_array, list[str]]:
    codes, distinct = pd.factorize(pd.concat(map(_blanked, columns)))
    lists = _split(list(distinct))
    counts: Counter[str] = Counter()
    for tags, count in zip(lists, np.bincount(codes).tolist(), strict=True):
        counts.update(dict.fromkeys(tags, count))
    index, names = _merge_spellings(counts)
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


def _key(name: str) -> str:
    """Equal for "Walk" and "walk", and for 2 and 2.0; but "a" and "A" are two names."""
    if whole := re.fullmatch(r"(-?\d+)[.,]0*", name):
        return whole[1]
    return cells.fold(name) if len(name) > 2 else name


def _merge_spellings(counts: Mapping[str, int]) -> tuple[dict[str, int], list[str]]:
    """The index of each spelling among the sorted names; a name is its commonest spelling."""
    names: dict[str, str] = {}
    for spelling in sorted(counts, key=lambda spelling: -counts[spelling]):
        names.setdefault(_key(spelling), spelling)
    keys = sorted(names, key=lambda key: key.zfill(20) if key.isdecimal() else key)
    position = {key: at for at, key in enumerate(keys)}
    return {spelling: position[_key(spelling)] for spelling in counts}, [names[key] for key in keys]
