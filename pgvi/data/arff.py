"""Multi-label ARFF, as Weka, Mulan and MEKA write it."""

import array
import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import scipy.sparse

from pgvi.data.cells import NO_WORDS, YES_WORDS, listing, match_names
from pgvi.data.reading import MAX_CELLS, about, check_size, decoding, read_text
from pgvi.errors import InputError

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_TOKEN = re.compile(rf"{_QUOTED}|[{{}}]|%.*|[^\s,{{}}%]+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_KINDS = {"numeric": "number", "real": "number", "integer": "number"}
_KINDS |= {"string": "text", "date": "text"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class Attribute(NamedTuple):
    name: str
    kind: str  # "number", "nominal" or "text"
    codes: dict[str, int]  # of a nominal's declared values, or of the texts met so far


class Arff(NamedTuple):
    path: Path
    relation: str
    attributes: dict[str, Attribute]
    # Numbers, or the codes of values; NaN for "?". So an omitted nominal is its first value.
    values: scipy.sparse.csc_array

    @property
    def names(self) -> list[str]:
        return list(self.attributes)

    def _columns(self, names: Sequence[str]) -> Iterator[tuple[Attribute, np.ndarray]]:
        for name, position in zip(names, match_names(names, self.names, "attribute"), strict=True):
            start, stop = self.values.indptr[position : position + 2]
            column = np.zeros(self.values.shape[0])
            column[self.values.indices[start:stop]] = self.values.data[start:stop]
            yield self.attributes[name], column

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """These attributes as numbers, categories and text."""
        check_size(self.path, self.values.shape[0] * len(names), MAX_CELLS, "cells")
        columns = {}
        for attribute, column in self._columns(names):
            if attribute.kind != "number" and list(attribute.codes) != ["0", "1"]:
                codes = np.nan_to_num(column, nan=-1).astype(int)
                values = pd.Categorical.from_codes(codes, list(attribute.codes))
                column = values.astype(object) if attribute.kind == "text" else values
            columns[attribute.name] = column
        return pd.DataFrame(columns, index=range(self.values.shape[0]))

    def matrix(self, names: Sequence[str]) -> tuple[scipy.sparse.csr_array, list[str]]:
        """These attributes as sparse features, with the features' names. Text is left out.

        A nominal gives a 0/1 feature for each value but one, which is "0" or else its first.
        """
        plain = {
            name: position
            for position, (name, kind, codes) in enumerate(self.attributes.values())
            if kind == "number" or (kind == "nominal" and list(codes) == ["0", "1"])
        }
        titles = [name for name in names if name in plain]
        blocks = [self.values[:, [plain[name] for name in titles]]]
        nominal = [n for n in names if n not in plain and self.attributes[n].kind == "nominal"]
        for (name, _, codes), column in self._columns(nominal):
            for value in [value for value in codes if value != "0"][0 if "0" in codes else 1 :]:
                titles.append(name if codes.keys() == {"0", "1"} else f"{name}={value}")
                blocks.append(scipy.sparse.csc_array((column == codes[value])[:, None]))
        return scipy.sparse.hstack(blocks, format="csr", dtype=np.float32), titles

    def labels(self, names: Sequence[str]) -> scipy.sparse.csr_array:
        """These attributes as 0/1 labels, by the meaning of their values. "?" is no tag."""
        rows = []
        for (name, kind, codes), column in self._columns(names):
            if kind == "number":
                values = [f"{value:g}" for value in np.unique(column[~np.isnan(column)])]
                rows.append(np.flatnonzero(column == 1))
            else:
                values = [value.lower() for value in codes]
                on = [code for code, value in enumerate(values) if value in YES_WORDS]
                rows.append(np.flatnonzero(np.isin(column, on)))
            if odd := [value for value in values if value not in (*YES_WORDS, *NO_WORDS, "-1")]:
                raise InputError(f"{self.path}: label {name!r} must be 0/1, not {listing(odd)}")
        starts = np.cumsum([0, *map(len, rows)])
        parts = (np.ones(starts[-1], np.int8), np.concatenate(rows), starts)
        return scipy.sparse.csc_array(parts, shape=(self.values.shape[0], len(names))).tocsr()

    def label_names(self) -> list[str]:
        """The labels that Mulan's XML beside the file names, else those of MEKA's `-C`."""
        stem = self.path.stem.lower()
        beside = [
            other
            for other in self.path.parent.iterdir()
            if other.suffix.lower() == ".xml"
            and re.fullmatch(re.escape(other.stem.lower()) + r"([-_. ].*)?", stem)
        ]
        if beside:
            return self.names_in_xml(max(beside, key=lambda other: len(other.stem)))
        option = re.search(r"(?:^|[\s:])-C\s+(-?\d+)", self.relation)
        if option is None:
            raise InputError(
                f"{self.path}: nothing says which attributes are labels: there is no "
                f"{self.path.stem}.xml beside it and no -C in its @relation; pass --labels"
            )
        count = int(option[1])
        if not 0 < abs(count) < len(self.names):
            raise InputError(f"{self.path}: -C {count} does not fit {len(self.names)} attributes")
        return self.names[:count] if count > 0 else self.names[count:]

    def names_in_xml(self, path: Path) -> list[str]:
        with decoding(path, "Mulan's XML"):
            labels = ElementTree.parse(path).iterfind(".//{*}label")
            wanted = [label.attrib["name"] for label in labels]
        if not wanted:
            raise InputError(f"{path}: it names no label")
        with about(f"{self.path} with {path.name}"):
            positions = match_names(wanted, names := self.names, "attribute")
        return [names[position] for position in sorted(set(positions))]


def read_arff(path: Path) -> Arff:
    relation, in_data = "", False
    attributes: dict[str, Attribute] = {}
    order: list[Attribute] = []
    numbers, positions, starts = array.array("d"), array.array("i"), array.array("q", [0])
    for number, line in enumerate(re.split("\r\n|\r|\n", read_text(path)[0]), 1):
        line = line.strip()
        if not line or line[0] == "%":
            continue
        try:
            if in_data:
                places, row = _parse_row(line, order)
                positions.extend(itertools.compress(places, row))
                numbers.extend(filter(None, row))
                starts.append(len(numbers))
            elif line.lower().startswith("@relation"):
                relation = _unquote(line[len("@relation") :].strip())
            elif line.lower().startswith("@data"):
                in_data = True
            else:
                order.append(_parse_attribute(line))
                if attributes.setdefault(order[-1].name, order[-1]) is not order[-1]:
                    raise InputError(f"a second attribute is named {order[-1].name!r}")
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if len(starts) == 1 or not order:
        raise InputError(f"{path}: there is no row under @data, or no @attribute above it")
    values = scipy.sparse.csr_array((numbers, positions, starts), (len(starts) - 1, len(order)))
    return Arff(path, relation, attributes, values.tocsc())


def _tokens(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1][0] == "%" else tokens


def _unquote(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _parse_attribute(line: str) -> Attribute:
    declared = _ATTRIBUTE.fullmatch(line)
    if declared is None:
        raise InputError(f"expected '@attribute NAME TYPE' or '@data', found {line[:40]!r}")
    name, kind = _unquote(declared[1]), _tokens(declared[2]) or [""]
    if kind[0] == "{" and kind[-1] == "}" and kind[1:-1]:
        values = dict.fromkeys(map(_unquote, kind[1:-1]))
        return Attribute(name, "nominal", {value: code for code, value in enumerate(values)})
    if kind[0].lower() not in _KINDS:
        raise InputError(f"attribute {name!r} has the unsupported type {declared[2][:40]!r}")
    holds = _KINDS[kind[0].lower()]
    return Attribute(name, holds, {"": 0} if holds == "text" else {})


def _parse_row(line: str, attributes: list[Attribute]) -> tuple[Sequence[int], list[Any]]:
    """The positions and values of the entries of a dense or sparse row."""
    plain = not any(mark in line for mark in "'\"%?")
    spaced = line.replace("{", " { ").replace("}", " } ").replace(",", " ")
    tokens = spaced.split() if plain else _tokens(line)
    if len(tokens) > 3 and tokens[-3] == "{":
        tokens = tokens[:-3]  # the row's weight
    positions: Sequence[int] = range(len(attributes))
    if tokens[:1] == ["{"]:
        indices = tokens[1:-1:2]
        if tokens[-1] != "}" or len(tokens) % 2 or not all(map(str.isdecimal, indices)):
            raise InputError("a sparse row must read {index value, index value, ...}")
        positions, tokens = [int(index[:30]) for index in indices], tokens[2:-1:2]
        if max(positions, default=0) >= len(attributes):
            raise InputError(f"index {max(positions)} is past the {len(attributes)} attributes")
        if len(set(positions)) < len(positions):
            raise InputError("an index appears twice")
    elif len(tokens) != len(attributes):
        raise InputError(f"{len(tokens)} values for {len(attributes)} attributes")
    entries = list(zip(tokens, map(attributes.__getitem__, positions), strict=True))
    if plain:
        with contextlib.suppress(KeyError, ValueError):  # a new text or a fault, handled below
            row = [codes[token] if codes else float(token) for token, (_, _, codes) in entries]
            if math.isfinite(sum(row)):
                return positions, row
    return positions, list(itertools.starmap(_parse_value, entries))


def _parse_value(token: str, attribute: Attribute) -> float:
    name, kind, codes = attribute
    if token == "?":
        return math.nan
    token = _unquote(token)
    if kind == "text":
        return float(codes.setdefault(token, len(codes)))
    try:
        value = float(codes[token] if kind == "nominal" else token)
    except (KeyError, ValueError):
        value = math.inf
    if math.isinf(value):
        expected = f"one of {listing(list(codes))}" if kind == "nominal" else "a finite number"
        raise InputError(f"attribute {name!r} must be {expected}, not {token[:40]!r}")
    return value
