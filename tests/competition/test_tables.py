import csv
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldwise.competition.spreadsheets import unescaped, write_spreadsheet
from foldwise.competition.tables import read_table
from foldwise.errors import UserError

cells = st.sampled_from(["007", "NA", "None", "1e5", "0,5", "Sugar beet", 'a "b"', "a;b", "猫", "#3", "x|y", "image"])


def table_of(folder, text):
    (folder / "table.csv").write_bytes(text.encode())
    return read_table(folder / "table.csv", "table.csv")


@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(cells, cells), min_size=2, max_size=6),
    header=st.sampled_from([["id", "label", "note"], ["Image", "Id"], ["specimen", "kind", "sex"]]),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    mark=st.sampled_from(["", "\ufeff"]),
    title=st.sampled_from([[], [["Training labels"]], [["Training labels", "", ""], []]]),
    gap=st.sampled_from([[], [[]], [["", "", ""]]]),
    padding=st.sampled_from([[], ["", ""]]),
)
def test_any_saving_gives_the_same_table(
    tmp_path_factory, rows, header, separator, ending, quoting, mark, title, gap, padding
):
    rows = [[f"{at:03}", *row][: len(header)] for at, row in enumerate(rows)]
    text = io.StringIO()
    lines = [*title, header, rows[0], *gap, *rows[1:], *gap]
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(
        row + padding for row in lines
    )
    table = table_of(tmp_path_factory.getbasetemp(), mark + text.getvalue())
    assert table.columns == {name: [row[at] for row in rows] for at, name in enumerate(header)}


@settings(max_examples=150)
@given(st.text('ab1,;\t"\n\r #=', max_size=30))
def test_any_text_is_a_table_or_a_message(tmp_path_factory, text):
    try:
        table = table_of(tmp_path_factory.getbasetemp(), text)
    except UserError as error:
        assert "table.csv" in str(error)
    else:
        assert len({len(column) for column in table.columns.values()}) == 1


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nid;label\n1;a\n2;b\n",
        "Labels, as exported\nid,label\n1,a\n2,b\n",
        "# by hand, twice\nid , label\n 1 , a\n2, b",
        "id,label\n1,a\nid,label\n2,b\n",
        "id,label\n1,a\n2,b\nTotal,2\n",
    ],
)
def test_surroundings_are_not_data(text, tmp_path):
    assert table_of(tmp_path, text).columns == {"id": ["1", "2"], "label": ["a", "b"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n,,\n", "is empty"),
        ("id,label\n1,a\n2,b,c\n3,a\n", "line 3, has more cells"),
        ('id,label\n1,"a\n2,b\n3,a\n', "line 2, opens a quote"),
        ("i\0d\0", "not UTF-8"),
    ],
)
def test_broken_table_is_explained(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        table_of(tmp_path, text)


def test_spreadsheet_runs_no_formula(tmp_path):
    names = ["=1+1", "@a", "+b", "-c", "'=d", "'e", "-1"]
    write_spreadsheet(tmp_path / "out.csv", pd.DataFrame({"=name": names, "margin": -0.5}))
    columns = read_table(tmp_path / "out.csv", "out.csv").columns
    assert columns == {"'=name": ["'=1+1", "'@a", "'+b", "'-c", "''=d", "'e", "-1"], "margin": ["-0.5"] * 7}
    assert list(map(unescaped, columns["'=name"])) == names
