import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgvi.data.arff import read_arff
from pgvi.data.tagged import read_tagged
from pgvi.errors import InputError

SAMPLE = """% a comment
@RELATION 'pets: -R 5 -C -2 -split-number 3'
@Attribute 'body mass'\tREAL
@attribute colour{red, 'dark, brown'}
@attribute note string
@attribute cat {0,1}
@attribute "dog's" {1,0}

@DATA
1.5,\t'dark, brown', "50% off", 1, 0 % a comment
{0 ?, 3 1}
{}
2e1 ? 'it\\'s' 0 0 {0.5}
"""


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def to_file(text):
        path = tmp_path_factory.mktemp("arff") / "pets-train.arff"
        path.write_text(text, encoding="utf-8")
        return path

    return to_file


def test_every_kind_of_row_is_read(write):
    data = read_tagged(write(SAMPLE))
    assert data.label_names == ["cat", "dog's"]
    assert data.candidates.toarray().tolist() == [[1, 0], [1, 1], [0, 1], [0, 0]]
    np.testing.assert_array_equal(data.features["body mass"], [1.5, np.nan, 0, 20])
    assert data.features["colour"].tolist()[:3] == ["dark, brown", "red", "red"]
    assert pd.isna(data.features["colour"][3])
    assert data.features["note"].tolist() == ["50% off", "", "", "it's"]


def test_labels_come_from_the_flag_else_the_xml_else_the_relation(write):
    path = write(SAMPLE.replace("-C -2", "-C 2"))
    assert read_arff(path).label_names() == ["body mass", "colour"]
    (path.parent / "pets.xml").write_text('<labels xmlns="urn:x"><label name="cat"/></labels>')
    assert read_tagged(path).label_names == ["cat"]
    assert read_tagged(path, "dog*").label_names == ["dog's"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{}", "{1000000000000 1}", "line 12: index 1000000000000 is past the 5"),
        ("{}", "{1 blue}", "line 12: attribute 'colour' must be one of"),
        ("{}", "{0 1, 0 2}", "line 12: an index appears twice"),
        ("{}", "{0 1, 3", "line 12: a sparse row"),
        ("{}", "1,red", "line 12: 2 values for 5"),
        ("note string", "note relational", "line 5.*unsupported"),
        ("note string", "cat string", "line 6: a second attribute"),
        ("-C -2", "", "--labels"),
        ("-C -2", "-C 2", "label 'body mass' must be 0/1"),
    ],
)
def test_a_fault_is_refused_with_its_line(write, old, new, message):
    with pytest.raises(InputError, match=f"pets-train.arff.*{message}"):
        read_tagged(write(SAMPLE.replace(old, new)))


def quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


@given(st.data())
def test_what_is_written_is_read_back(write, data):
    words = st.lists(st.text("ab ,%{}?'\"\\\t", min_size=1), min_size=2, max_size=2, unique=True)
    names, levels = data.draw(words), data.draw(words)
    numbers = st.sampled_from([0.0, np.nan]) | st.floats(-1e9, 1e9)
    rows = data.draw(st.lists(st.tuples(numbers, st.integers(0, 1), st.booleans()), min_size=1))
    separator = data.draw(st.sampled_from([",", ", ", "\t", " ,\t"]))
    lines = [
        f"@attribute {quoted(names[0])} numeric",
        f"@attribute {quoted(names[1])} {{{separator.join(map(quoted, levels))}}}",
        "@data",
    ]
    for number, level, sparse in rows:
        tokens = ["?" if np.isnan(number) else repr(number), quoted(levels[level])]
        kept = [f"{at} {tokens[at]}" for at, value in enumerate([number, level]) if value != 0]
        lines.append(f"{{{separator.join(kept)}}}" if sparse else separator.join(tokens))
    frame = read_arff(write("\n".join(lines))).frame(names)
    np.testing.assert_array_equal(frame[names[0]], [row[0] for row in rows])
    assert frame[names[1]].tolist() == [levels[row[1]] for row in rows]


@given(st.integers(0, len(SAMPLE)), st.integers(0, 8), st.text("{}, '%?0\n@", max_size=3))
def test_any_damage_is_read_or_refused_plainly(write, start, length, junk):
    try:
        data = read_tagged(write(SAMPLE[:start] + junk + SAMPLE[start + length :]))
    except InputError as error:
        assert "pets-train.arff" in str(error)
    else:
        assert data.features.shape[0] == data.candidates.shape[0]


@pytest.mark.parametrize(
    ("name", "rows", "features", "labels", "tags_per_row"),
    [
        ("Corel5k-sparse", 5000, 499, 374, 3.522),
        ("emotions", 593, 72, 6, 1.869),
        ("medical", 978, 1449, 45, 1.245),
        ("delicious", 16105, 500, 983, 19.020),
        ("flags", 194, 19, 7, 3.392),
    ],
)
def test_mulans_sets_have_their_known_sizes(data_dir, name, rows, features, labels, tags_per_row):
    data = read_tagged(data_dir / "arff" / f"{name}.arff")
    assert (data.features.shape, data.candidates.shape) == ((rows, features), (rows, labels))
    assert data.candidates.nnz / rows == pytest.approx(tags_per_row, abs=0.001)
