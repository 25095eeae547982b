import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.sparse

from pgvi.data import tables
from pgvi.data.labels import read_classes, read_tags
from pgvi.data.tagged import Tagged, read_tagged, read_verdicts
from pgvi.errors import InputError

CLEAN = "x,weight,site,tags\n1.5,1200,Zürich,cat|dog\n-2.25,3.5,Bern,\n,7,Bern,cat\n"
EXPECTED = pd.DataFrame(
    {"x": [1.5, -2.25, np.nan], "weight": [1200, 3.5, 7], "site": ["Zürich", "Bern", "Bern"]}
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": CLEAN.encode(),
    "excel": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old excel": CLEAN.encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "decimal commas": GERMAN.encode(),
    "thousands points": GERMAN.replace("1200", "1.200").encode(),
    "thousands commas": CLEAN.replace("1200", '"1,200"').encode(),
    "title": f"Survey of pets;;;\n;;;\n{GERMAN};;;\n".encode(),
    "details": f"Exported,2024-01-31\nBy,someone\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n").encode(),
    "footnote": f"{CLEAN}\nSource: our survey\n".encode(),
    "minus sign": CLEAN.replace("-", "−").encode(),
    "units": CLEAN.replace("1200", "1200 g").replace("3.5", "3.5 g").replace("7", "7 g").encode(),
    "prices": CLEAN.replace("1200", '"$1,200"').replace("3.5", "$3.5").replace("7", "$7").encode(),
    "brackets": CLEAN.replace("-2.25", "(2.25)").encode(),
    "trailing minus": CLEAN.replace("-2.25", "2.25-").encode(),
    "full-width digits": CLEAN.replace("1.5", "１．５").encode(),
    "row of units": CLEAN.replace("tags\n", "tags\nm/s²,[g],,\n").encode(),
    "ruled off": CLEAN.replace("tags\n", "tags\n-----\n").encode() + b"=====\n",
    "spaces": CLEAN.replace(",", ", ").encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
    "R write.csv": '"","x","weight","site","tags"\n"1",1.5,1200,"Zürich","cat|dog"\n'
    '"2",-2.25,3.5,"Bern",NA\n"3",NA,7,"Bern","cat"\n'.encode(),
    "R write.table": '"x" "weight" "site" "tags"\n"1" 1.5 1200 "Zürich" "cat|dog"\n'
    '"2" -2.25 3.5 "Bern" ""\n"3" NA 7 "Bern" "cat"\n'.encode(),
}


@pytest.fixture
def table_of(tmp_path):
    def read(text):
        (tmp_path / "in.csv").write_text(text, encoding="utf-8", newline="")
        return tables.read_table(tmp_path / "in.csv")

    return read


def assert_is_the_clean_table(path):
    data = read_tagged(path, "Tags")
    pd.testing.assert_frame_equal(data.features[list(EXPECTED)], EXPECTED, check_dtype=False)
    assert data.label_names == ["cat", "dog"]
    assert data.candidates.toarray().tolist() == [[1, 1], [0, 0], [1, 0]]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_any_spelling_reads_and_converts_as_the_clean_file(tmp_path, spelling, suffix):
    (tmp_path / "in.csv").write_bytes(SPELLINGS[spelling])
    assert_is_the_clean_table(tmp_path / "in.csv")
    tables.write_amended(tmp_path / f"out{suffix}", tables.read_table(tmp_path / "in.csv"), {})
    assert_is_the_clean_table(tmp_path / f"out{suffix}")


@pytest.mark.parametrize("tags", [["cat; dog", None, "cat"], [["cat", "dog"], [], ["cat"]]])
@pytest.mark.parametrize("writer", ["csv", "xlsx", "parquet"])
def test_tables_saved_by_pandas(tmp_path, tags, writer):
    path = tmp_path / f"in.{writer}"
    getattr(EXPECTED.assign(tags=tags), f"to_{writer.replace('xlsx', 'excel')}")(path)
    assert_is_the_clean_table(path)
    tables.write_amended(path, tables.read_table(path), {"more": pd.Series([0.5, 1, 2])})
    assert_is_the_clean_table(path)
    assert tables.read_table(path).values("more").tolist() == [0.5, 1, 2]


@pytest.mark.parametrize("name", ["a−b", "µV ±5", "Größe", "歩く", "№ 7 ✅"])
def test_utf_8_is_never_taken_for_a_code_page(table_of, name):
    assert table_of(f"x,y\n1,{name}\n").text("y").tolist() == [name]


def test_an_amended_table_keeps_its_title_dialect_and_cells(table_of, tmp_path):
    table = table_of("Trial 3;;\r\nid;x;state\r\n007;1,50;NA\r\n;;\r\n008;-2,00;\r\n")
    changes = {"state": pd.Series(["NA", "NA"]), "confidence": pd.Series([1, 0.75])}
    tables.write_amended(tmp_path / "out.csv", table, changes)
    assert (tmp_path / "out.csv").read_bytes() == (
        b"Trial 3;;;\r\nid;x;state;confidence\r\n007;1,50;NA;1,0\r\n;;;\r\n008;-2,00;NA;0,75\r\n"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,x\n1,2\n", "more than one column is named 'x'"),
        ("x,y\n" + "1,2\n" * 5 + "\nabout 3,2\n", "line 8, column 'x': 'about 3'"),
        ("x,y\n" + "1,2\n" * 5 + "inf,2\n", "line 7, column 'x': 'inf' is not a finite"),
        ("x,y\n" + "".join(f"{n}.5,1\n<0.1,2\n" for n in range(12)), "line 3, column 'x': '<0.1'"),
        ("x,y\nerror,a\n" + "1,b\n" * 5, "line 2, column 'x': 'error'"),
        ("x,y\n" + "1,2\n" * 99 + "1,2,3\n", "line 101.*no column name"),
        ('x,y\n1,2\n3,"4\n5,6\n', "line 3: a stray quote"),
        ('x,y\n"1,234",2\n"5,678",3\n', "line 2.*decimals or thousands"),
        ("x,y\na,1\nb,2\nTotal,3\n", "line 4.*totals"),
    ],
)
def test_a_faulty_table_is_refused_with_its_place(table_of, text, message):
    with pytest.raises(InputError, match=f"in.csv.*{message}"):
        table = table_of(text)
        table.frame(table.names)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".mat", ".npz", ".arff", ".xls"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    (tmp_path / f"in{suffix}").write_bytes(b"PK" + bytes(range(256)))
    with pytest.raises(InputError, match=f"in{suffix}"):
        read_tagged(tmp_path / f"in{suffix}")


def test_text_never_becomes_a_formula(tmp_path):
    frame = pd.DataFrame({"=a": ["=1+1", "@home", "-2", "-", "--x", "+1+1"], "b": -1.5})
    tables.write_table(tmp_path / "out.csv", frame)
    tables.write_table(tmp_path / "out.xlsx", frame)
    written = [row[0] for row in csv.reader((tmp_path / "out.csv").read_text().splitlines())]
    assert written == ["'=a", "'=1+1", "'@home", "-2", "-", "'--x", "'+1+1"]
    assert {
        cell.data_type for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    } == {"s"}
    for name in ("out.csv", "out.xlsx"):
        assert tables.read_table(tmp_path / name).text("=a").tolist() == frame["=a"].tolist()


def test_columns_are_chosen_by_name_pattern_or_range():
    names = ["x", "tag_a", "tag_b", "a,b", "y"]
    assert tables.select_columns("TAG_*, y", names) == ["tag_a", "tag_b", "y"]
    assert tables.select_columns("x:tag_b", names) == ["x", "tag_a", "tag_b"]
    assert tables.select_columns("a,b", names) == ["a,b"]
    with pytest.raises(InputError, match="no column named 'z'; found 'x'"):
        tables.select_columns("x,z", names)


@pytest.mark.parametrize(
    "text",
    [
        "x,tags\n1,cat; dog\n2,Cat\n3,\n4,dog;cat;cat\n5,dog\n",
        'x,tags\n1,"cat,dog"\n2,cat\n3,NA\n4,"dog, cat"\n5,dog\n',
        "x,tags\n1,cat dog\n2,cat\n3,\n4,dog cat\n5,dog\n",
        'x,tags\n1,"c(""cat"", ""dog"")"\n2,cat\n3,character(0)\n4,"c(""dog"", ""cat"")"\n5,dog\n',
        "x,tags\n1,\"{'cat', 'dog'}\"\n2,{'cat'}\n3,set()\n4,\"{'dog', 'cat'}\"\n5,{'dog'}\n",
        "x,first,second\n1,cat,dog\n2,cat,\n3,,\n4,dog,cat\n5,dog,\n",
        "x,cat,dog\n1,1,1\n2,1,0\n3,0,0\n4,1,1\n5,0,1\n",
        "x,cat,dog\n1,TRUE,x\n2,yes,\n3,FALSE,-1\n4,1.0,x\n5,no,x\n",
    ],
)
def test_tags_as_names_or_as_columns_are_the_same(table_of, text):
    table = table_of(text)
    matrix, names = read_tags(table, table.names[1:])
    assert names == ["cat", "dog"]
    assert matrix.toarray().tolist() == [[1, 1], [1, 0], [0, 0], [1, 1], [0, 1]]


def test_a_tag_may_have_a_space_or_be_called_na(table_of):
    table = table_of("x,tags\n1,sea lion\n2,NA\n3,\n4,polar bear\n")
    assert read_tags(table, ["tags"])[1] == ["NA", "polar bear", "sea lion"]


def test_indices_in_label_columns_and_too_many_tags_are_refused(table_of):
    with pytest.raises(InputError, match=r"line 2, column 'a'.*indices"):
        read_tags(table_of("x,a,b\n1,3,7\n2,0,4\n"), ["a", "b"])
    with pytest.raises(InputError, match="30,000 distinct tags"):
        read_tags(table_of("x,tags\n" + "".join(f"1,t{n}\n" for n in range(30_000))), ["tags"])


@pytest.mark.parametrize(
    ("cells", "names", "codes"),
    [
        (["walk", "", "Walk", "run", "walk"], ["run", "walk"], [1, -1, 1, 0, 1]),
        (["NA", "", "None", "?"], ["NA", "None"], [0, -1, 1, -1]),
        (["a", "NA", "A"], ["A", "a"], [1, -1, 0]),
        (["10.0", "", "2.0", "2", "NaN"], ["2.0", "10.0"], [1, -1, 0, 0, -1]),
        (["a", "-", "b"], ["a", "b"], [0, -1, 1]),
        (["+", "-", ""], ["+", "-"], [0, 1, -1]),
        (["7", "-1", "2"], ["2", "7"], [1, -1, 0]),
        (["1", "-1", ""], ["-1", "1"], [1, 0, -1]),
    ],
)
def test_classes_and_unknown_labels(table_of, cells, names, codes):
    found = read_classes(table_of("x,y\n" + "".join(f"5,{cell}\n" for cell in cells)), "y")
    assert (found[0].tolist(), found[1]) == (codes, names)


def test_without_a_header_columns_go_by_number(table_of, tmp_path):
    table = table_of("0.5,3,\n-1.5,2,rest\n")
    assert table.frame(table.names).to_dict("list") == {
        "1": [0.5, -1.5],
        "2": [3, 2],
        "3": ["", "rest"],
    }
    tables.write_amended(tmp_path / "out.tsv", table, {"more": pd.Series([7, 8])})
    assert (tmp_path / "out.tsv").read_text() == "0.5\t3\t\t7\n-1.5\t2\trest\t8\n"
    spectrum = ["400", "400.5", "401", "401.5", "402", "tags"]
    assert table_of(",".join(spectrum) + "\n1,2,3,4,5,a\n").names == spectrum


def test_a_backslash_escapes_only_where_r_wrote_it(table_of):
    assert table_of('"x" "y"\n"1" 5 "a \\"b\\""\n"2" 6 "c"\n').text("y")[0] == 'a "b"'
    assert table_of('x,y\n5,"C:\\new\\"\n6,"D:\\a,b"\n').text("y")[0] == "C:\\new\\"


def test_a_cover_sheet_is_passed_over(tmp_path):
    with pd.ExcelWriter(tmp_path / "in.xlsx") as book:
        pd.DataFrame({"by": ["me"], "on": ["Monday"]}).to_excel(book, sheet_name="About")
        EXPECTED.assign(tags=["cat; dog", "", "cat"]).to_excel(book, sheet_name="Pets", startcol=1)
    assert_is_the_clean_table(tmp_path / "in.xlsx")


def test_long_codes_are_not_rounded(table_of):
    codes = [str(10**18 + n) for n in range(3)]
    assert table_of("x,y\n" + ",1\n".join([*codes, ""])).values("x").tolist() == codes


def untagged(rows, names):
    return Tagged(np.ones((rows, 1)), scipy.sparse.csr_array((rows, len(names))), names)


def test_verdicts(tmp_path):
    path = tmp_path / "checked.csv"
    path.write_text("Row;Label;probability;Verdict\n0;'=1+1;0,1;No\n2;Dog;0,2;TRUE\n1;dog;0,3;\n")
    assert read_verdicts(path, untagged(3, ["=1+1", "dog"])) == {(0, 0): 0, (2, 1): 1}
    path.write_text('row,label,probability,verdict\n"1,200",dog,0.5,yes\n')
    assert read_verdicts(path, untagged(2000, ["dog"])) == {(1200, 0): 1}
    faults = {
        "0,dog,maybe": "no verdict",
        "3,dog,no": "0 to 2",
        "0,cow,no": "'cow'",
        "0,dog,no": "opposite",
    }
    for line, message in faults.items():
        path.write_text(f"row,label,verdict\n0,dog,yes\n{line}\n")
        with pytest.raises(InputError, match=f"checked.csv, line 3.*{message}"):
            read_verdicts(path, untagged(3, ["dog"]))
