import csv
import io
import random

import pytest

from tiebreak.files.reader import ReadOptions, read_table
from tiebreak.files.table import UnreadableFile

DIALECTS = {
    "excel.csv": {"dialect": "excel"},
    "excel.tsv": {"dialect": "excel-tab"},
    "unix.csv": {"dialect": "unix"},
    "semicolons.csv": {"delimiter": ";"},
    "pipes.csv": {"delimiter": "|"},
    "pandas.tsv": {"delimiter": "\t", "lineterminator": "\n"},
    "all quoted.tsv": {"delimiter": "\t", "lineterminator": "\n", "quoting": csv.QUOTE_ALL},
}
PIECES = [*'\t\t\n\n",;| ', "S", "10 cm", "Where?", "\nM\t12", "\r\n", "é"]


def rows_of(text, filename="a.tsv", wanted=(), **options):
    table = read_table(text.encode(), filename, wanted, ReadOptions(**options))
    return [list(record.values.values()) for record in table.records]


@pytest.mark.slow
@pytest.mark.parametrize("filename", DIALECTS)
def test_what_the_csv_module_writes_reads_back_the_same_or_is_refused(filename):
    chance, refused = random.Random(filename), 0
    for _ in range(600):
        header = chance.choice([["question", "answer", "note"], ["Ticket", "Team", "Note"]])[: chance.randint(2, 3)]
        rows = [
            ["".join(chance.choices(PIECES, k=chance.randint(0, 5))) for _ in header]
            for _ in range(chance.randint(1, 4))
        ]
        csv.writer(text := io.StringIO(), **DIALECTS[filename]).writerows([header, *rows])
        expected = [[cell.replace("\r\n", "\n") for cell in row] for row in rows if "".join(row).strip()]
        for wanted in ((), header) if expected else ():
            try:
                assert rows_of(text.getvalue(), filename, wanted) == expected, text.getvalue()
            except UnreadableFile as error:
                assert "--quotes" in str(error), text.getvalue()
                assert rows_of(text.getvalue(), filename, wanted, quotes="enclose") == expected
                refused += 1
    assert refused <= (120 if filename.endswith(".tsv") else 0)


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ('q\ta\r\nSizes?\t"Here:\nS\t10 cm\nM\t12 cm"\r\n', ["Sizes?", "Here:\nS\t10 cm\nM\t12 cm"]),
        ('q\ta\nWhere?\t"Hello,\nthe table:\na\tb"\n', ["Where?", "Hello,\nthe table:\na\tb"]),
        ('q\ta\nSizes?\t"Here:\nS\t10"" wide"\n', ["Sizes?", 'Here:\nS\t10" wide']),
        ('q\ta\nCode?\t"def f():\n\treturn 1"\n', ["Code?", "def f():\n\treturn 1"]),
        ('q\ta\tn\nWhere?\t"Hello,\nBye"\tx\n', ["Where?", "Hello,\nBye", "x"]),
    ],
)
def test_a_quoted_cell_of_a_tsv_may_hold_lines_and_tabs(text, cells):
    assert rows_of(text) == [cells]


def test_quotes_that_cannot_enclose_cells_are_text():
    assert rows_of('q\ta\n"Hello\ta\nPlain\t"Say ""hi"""\nA disk of 5"\t"c" then d\n') == [
        *[['"Hello', "a"], ["Plain", 'Say "hi"'], ['A disk of 5"', '"c" then d']]
    ]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("header", ["question\tanswer", "question\tanswer\tnote"])
def test_rows_between_two_stray_quotes_are_never_merged(header, end):
    lines = ['"Where is my order\tIt left', "How long?\tTwo days", 'Is the screen 5"\tYes', "Who?\tMe"]
    text = end.join([header, *lines, ""])
    with pytest.raises(UnreadableFile, match=r"Line 2 opens a quote that closes on line 4.*--quotes to text"):
        rows_of(text)
    assert rows_of(text, quotes="text") == [line.split("\t") for line in lines]
