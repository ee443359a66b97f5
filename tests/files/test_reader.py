import io
import json
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.files import read_examples
from tiebreak.files.mapping import ColumnMapping
from tiebreak.files.reader import ReadOptions, read_table
from tiebreak.files.table import Record, UnreadableFile

QA = ColumnMapping(["question"], ["answer"])
CLEAN = [({"question": "Où, et quand;\nvraiment?"}, {"answer": 'Say "00731"'}), ({"question": "b"}, {"answer": "c"})]
FIRST, SECOND = '"Où, et quand;\nvraiment?"', '"Say ""00731"""'
OBJECTS = [inputs | outputs for inputs, outputs in CLEAN]


def pairs(content, filename="data.csv", mapping=QA, **options):
    data = content.encode() if isinstance(content, str) else content
    return [
        (row.inputs, row.outputs) for row in read_examples(data, filename, mapping, ReadOptions(**options)).examples
    ]


def workbook(*rows, prepare=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if prepare:
        prepare(book)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


SAVED_AS = {
    "clean.csv": f"question,answer\n{FIRST},{SECOND}\nb,c\n",
    "marked.csv": f"\ufeffquestion,answer\r\n{FIRST},{SECOND}\r\nb,c".replace(";\n", ";\r\n"),
    "semicolons.csv": f"question;answer\n{FIRST};{SECOND}\nb;c\n",
    "declared.csv": f"sep=:\nquestion:answer\n{FIRST}:{SECOND}\nb:c\n",
    "tabs.TSV": f"question\tanswer\n{FIRST}\t{SECOND}\nb\tc\n",
    "typed.csv": f" Question , ANSWER\n{FIRST}, {SECOND}\nb, c\n",
    "blank-rows.csv": f"\n,\nquestion,answer\n\n{FIRST},{SECOND}\n,\n  \nb,c\n,,\n",
    "titled.csv": f'"Support" questions, spring, 2026\nExported by hand\n\nquestion;answer\n{FIRST};{SECOND}\nb;c\n',
    "indexed.csv": f",answer,notes,question,,\n0,{SECOND},x,{FIRST},,\n1,c,,b,,\n2,,,,,\n",
    "joined.csv": f"question,answer\n{FIRST},{SECOND}\nquestion,answer\nb,c\n",
    "trailing.csv": f"question,answer\n{FIRST},{SECOND},\nb,c,\n",
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, OBJECTS)),
    "pretty.jsonl": "\n".join(json.dumps(each, indent=2) for each in OBJECTS),
    "list.json": json.dumps(OBJECTS).replace('"question"', '"Question"', 1),
    "wrapped.json": json.dumps({"version": 1, "examples": OBJECTS}),
    "pasted.json": f"```json\n{json.dumps(OBJECTS)}\n```\n",
    "nameless": json.dumps(OBJECTS),
    "titled.xlsx": workbook(["Title"], [], [None, "Question", "Answer"], *([None, *each.values()] for each in OBJECTS)),
}


@pytest.mark.parametrize("filename", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(filename):
    assert pairs(SAVED_AS[filename], filename) == CLEAN


REFUSED = [
    ("a.csv", 'question,answer\nhi,{"n":1}\nyo,{"n":1,"m":2}\n', "Line 3 has too many cells.*double quotes"),
    ("a.csv", 'question,answer\n"two\nlines",a\nhi, there,\n', "Line 4 has too many cells"),
    ("a.csv", 'question,answer\na,b\n"cut short,c\nd,e\n', "Line 3 has a quoted cell"),
    ("a.csv", "question,answer\na,first line\nsecond line\n", "Line 3 ends before the column 'answer'"),
    ("a.csv", "questoin,answer\na,b\n", "no column 'question'. Did you mean 'questoin'"),
    ("a.csv", "question,answer,answer\na,b,c\n", "'answer': the header names it twice"),
    ("a.csv", "question,Answer,ANSWER\na,b,c\n", "could be the column"),
    ("a.csv", b"\x89PNG\r\n\x1a\n" + bytes(40), "does not look like text"),
    ("a.csv", "question,answer\n", "header but no rows"),
    ("a.csv", "\n\n", "empty"),
    ("a.csv", "question,answer\n,a\n,b\n", "No row has anything in 'question'"),
    ("a.jsonl", '{"question": "a", "answer": 1}\n\n{"question": "b", "ans', "Line 3 does not start valid JSON"),
    ("a.jsonl", '{"question": "a", "answer": 1}\n{"answer": 2}', "Line 2 has no 'question'"),
    ("a.json", '[{"question": "a", "answer": 1}, 5]', "Item 2 must be a JSON object"),
    ("a.json", "[" * 100_000, "too deep"),
    ("a.xlsx", "question,answer\n", "not a readable .xlsx"),
    ("a.xlsx", workbook(["question", "answer"], ["a", "=1+1"]), "Row 2.*B2 has no saved result"),
    ("a.xlsx", workbook(["question", "answer"], ["a", "#N/A"]), "Row 2.*B2 holds the error #N/A"),
    ("a.xls", "anything", "Save it as"),
]


@pytest.mark.parametrize(("filename", "content", "message"), REFUSED, ids=[each[2] for each in REFUSED])
def test_a_doubtful_file_is_refused_with_the_cause_and_the_row(filename, content, message):
    with pytest.raises(UnreadableFile, match=message):
        pairs(content, filename)


def test_cells_stay_text_however_they_look_and_however_long():
    cells = ["00731", "true", "1e5", "NA", '{"n":1}', "'=quoted", " padded ", "x" * 500_000]
    text = "question,answer\n" + "".join(f"q,{cell}\n" for cell in cells)
    assert [outputs["answer"] for _, outputs in pairs(text)] == cells


def test_a_file_past_the_row_limit_is_refused(monkeypatch):
    monkeypatch.setattr("tiebreak.files.table.MAX_ROWS", 3)
    assert len(pairs("question,answer\n" + "a,b\n" * 3)) == 3
    with pytest.raises(UnreadableFile, match="more than 3 rows"):
        pairs("question,answer\n" + "a,b\n" * 4)


def test_a_workbook_gives_what_its_cells_show():
    def prepare(book):
        book.active["B2"].number_format = "00000"
        book.active.merge_cells("A2:A3")
        book.create_sheet("Read me", 0).append(["About this file"])

    rows = [["merged", 731], [None, True], ["c", date(2026, 2, 1)], ["d", datetime.fromisoformat("2026-02-01T09:30")]]
    data = workbook(["question", "answer"], *rows, ["e", 0.5], ["f_x000D_\ng", 7], ["h"], prepare=prepare)
    assert [(inputs["question"], outputs["answer"]) for inputs, outputs in pairs(data, "a.xlsx")] == [
        *[("merged", "00731"), ("merged", True), ("c", "2026-02-01"), ("d", "2026-02-01T09:30:00")],
        *[("e", 0.5), ("f\ng", 7), ("h", "")],
    ]


def test_two_sheets_that_fit_are_not_chosen_between():
    def prepare(book):
        book.copy_worksheet(book.active)["A2"] = "copied"

    data = workbook(["question", "answer"], ["a", "b"], prepare=prepare)
    with pytest.raises(UnreadableFile, match="--sheet"):
        pairs(data, "a.xlsx")
    assert pairs(data, "a.xlsx", sheet="Sheet Copy") == [({"question": "copied"}, {"answer": "b"})]


def test_columns_can_be_renamed_parsed_and_reached_inside_json():
    mapping = ColumnMapping(["q=Customer message"], ["want"], ["lang"], "set", "key", json=["want"])
    text = 'key,Customer message,want,lang,set\n7,hi,"{""n"": 1}",,"train, critical"\n'
    [row] = read_examples(text.encode(), "a.csv", mapping).examples
    assert (row.id, row.inputs, row.outputs, row.metadata) == ("7", {"q": "hi"}, {"want": {"n": 1}}, {"key": "7"})
    assert row.splits == ["train", "critical"]

    nested = '{"inputs": {"q": 70000000000000000001, "x": 1}, "outputs": {"a": null}}'
    assert pairs(nested, "a.jsonl", ColumnMapping(["inputs.q"], ["outputs"])) == [
        ({"q": 70000000000000000001}, {"a": None})
    ]


def test_a_split_typed_in_several_cases_is_one_split():
    rows = read_examples(b"q,set\na,Critical.\nb,EU\nc,eu\nd,EU\n", "a.csv", ColumnMapping(["q"], split="set")).examples
    assert [row.splits for row in rows] == [["critical"], ["EU"], ["EU"], ["EU"]]


def test_a_preview_finds_the_header_without_being_told_the_columns():
    table = read_table(b"My title\n\na;b;c\n1;2,5;3\n4;5;6\n", "a.csv")
    assert (table.columns, table.records[0]) == (["a", "b", "c"], Record("Line 4", {"a": "1", "b": "2,5", "c": "3"}))


HEADERS = {
    "two-cell title": ("Support cases;as of 1 Dec;\nFrage;Antwort\nWo ist es?;Hier.\nWann?;Bald.\n", "Frage"),
    "title over sparse columns": ("Support;Cases;\nFrage;Antwort;Thema\nWo?;Hier.;\nWann?;Bald.;\n", "Frage"),
    "settings above": ("Owner,Support\nStatus,Draft\nYear,2026\n\nQuestion,Answer\nyes,no\n", "Question"),
    "row numbers": (",Frage,Antwort\n0,Wo,Hier\n1,Wann,Bald\n", "Frage"),
    "questions as headings": (
        "How was it?,Why?\nIt was fine.,Sun.\nBad!,Rain.\nok,yes\nSo so.,Wind.\nNo.,Fog.\n",
        "How was it?",
    ),
    "years as headings": ("Land,2025,2026\nPeru,1,2\nChad,3,4\n", "Land"),
    "a usual heading as a value": ("Art,Inhalt\nquestion,Wo?\nanswer,Hier\nquestion,Wann?\nanswer,Bald\n", "Art"),
    "a note without a heading": ("Frage,Antwort,\nWo?,Hier.,check this\nWann?,Bald.,\nWie?,So.,\n", "Frage"),
    "title over an empty column": (
        "Support cases;as of 1 Dec;\nTicket;Team;Note\nLate;billing;\nLost;post;\n",
        "Ticket",
    ),
    "undated title over one": ("Support cases;Draft;\nTicket;Team;Note\nLate;billing;\nLost;post;\n", "Ticket"),
    "title as wide as the table": ("Support cases,as of 1 Dec\nTicket,Team\nLate,Billing\nLost,Post\n", "Ticket"),
    "title with a month": ("Support cases;December\nTicket;Team\nLate;billing\nLost;post\n", "Ticket"),
    "title over a usual heading": ("Support cases,Draft\nTicket,Label\nLate,billing\nLost,post\n", "Ticket"),
    "title short of one column": ("Support cases,Draft,\nLand,2025,2026\nPeru,1,2\nChad,3,4\n", "Land"),
    "a date as a heading": ("Full name,1 Dec\nAda,Present\nBo,Absent\nCy,Present\n", "Full name"),
    "row numbers beside one column": (",ticket\n0,Where is it\n1,Why\n2,How\n", "ticket"),
    "a full column without a heading": (
        "ticket,team,\nCharged twice,billing,urgent\nLost,post,late\nA,b,x\n",
        "ticket",
    ),
    "the same in one case": ("ticket,team,\nrefund,billing,urgent\nlost,post,late\nbroken,returns,x\n", "ticket"),
    "a usual heading as the first label": (
        "utterance,intent\nwhy so,question\nhello,greeting\nta,other\n",
        "utterance",
    ),
    "the same above prose": ("utterance,intent\nhi,question\nWhy?,greeting\nWho?,other\n", "utterance"),
    "one column with commas": ("question\nHello, where is it?\nHi, why?\nYes, when?\n", "question"),
    "one column below comments": ("# Exported: today\n# By: us\nquestion\nHi, there\nYo\n", "question"),
    "one column of words": ("Top 10\nPeru\nWhere is it?\nAnd when?\n", "Top 10"),
}


@pytest.mark.parametrize("case", HEADERS)
def test_the_header_is_told_from_titles_and_from_data(case):
    text, first_column = HEADERS[case]
    assert read_table(text.encode(), "a.csv").columns[0] == first_column
    sheet = workbook(*(line.split(";" if ";" in text else ",") for line in text.splitlines()))
    assert read_table(sheet, "a.xlsx").columns[0] == first_column


def test_the_header_can_be_chosen():
    rows = [["question", "answer"], [], ["Frage", "Antwort"], ["a", "b"]]
    for filename, data in (("a.xlsx", workbook(*rows)), ("a.csv", "\n".join(map(";".join, rows)))):
        assert pairs(data, filename, ColumnMapping(["Frage"]), header_row=3) == [({"Frage": "a"}, None)]
        with pytest.raises(UnreadableFile, match="Row 2 cannot be the header"):
            pairs(data, filename, header_row=2)


PIECES = st.sampled_from([*',;\t"\n\r {}[]:\x00=', "question", "answer", '"question"', "inputs", "sep=", "1", "é"])


@pytest.mark.slow
@given(
    st.lists(PIECES, max_size=30), st.sampled_from(["a.csv", "a.jsonl", "a"]), st.sampled_from([QA, ColumnMapping()])
)
def test_any_text_is_read_or_refused_in_words(pieces, filename, mapping):
    try:
        assert pairs("".join(pieces), filename, mapping)
    except UnreadableFile as error:
        assert str(error).endswith((".", "?"))
