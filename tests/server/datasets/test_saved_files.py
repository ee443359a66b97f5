"""Small samples, saved the ways that people save them, give the same examples in the preview, the CLI and the SDK."""

import csv
import io
import json

import openpyxl
import pytest
from typer.testing import CliRunner

from tiebreak.cli.main import app
from tiebreak.client.prompt_files import read_prompt_file
from tiebreak.runner.config import read_release

SAMPLES = {
    "letters": [
        ["Question", "Answer"],
        ["Where?", "Hello,\nit left, today.\nRegards, Support"],
        ["Is the café open?", 'Yes; it\u2019s £5, "cheap"'],
        ["When?", "Soon,\nwe hope"],
    ],
    "unusual headings": [
        ["Nr", "Anliegen", "Abteilung"],
        ["00731", "Größe passt nicht, leider", "Retouren"],
        ["00732", 'Das Kabel ist 5" lang', "Technik"],
        ["00733", "Wo ist mein Paket?", "Versand"],
    ],
}
COLUMNS = {
    "letters": {"input": ["Question"], "output": ["Answer"]},
    "unusual headings": {"input": ["Anliegen"], "metadata": ["Nr", "Abteilung"]},
}
TITLE = ["Support cases", "as of 1 Dec", ""]


def table(rows, delimiter=",", encoding="utf-8", **dialect):
    csv.writer(text := io.StringIO(), delimiter=delimiter, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def workbook(rows, notes_first=False):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if notes_first:
        book.create_sheet("Read me", 0).append(["Ask support before you change this file."])
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


WAYS = {
    "plain.csv": table,
    "excel utf-8.csv": lambda rows: table(rows, encoding="utf-8-sig"),
    "excel windows.csv": lambda rows: table(rows, encoding="cp1252"),
    "excel europe.csv": lambda rows: table(rows, ";", "cp1252"),
    "excel unicode text.txt": lambda rows: table(rows, "\t", "utf-16"),
    "powershell.csv": lambda rows: (
        b"\xff\xfe" + table([["#TYPE Case"], *rows], ",", "utf-16-le", quoting=csv.QUOTE_ALL)
    ),
    "pipes.csv": lambda rows: table(rows, "|"),
    "tabs.tsv": lambda rows: table(rows, "\t", lineterminator="\n"),
    "declared.csv": lambda rows: b"sep=;\r\n" + table(rows, ";"),
    "title.csv": lambda rows: table([TITLE[:1], [], *rows], ";"),
    "two-cell title.csv": lambda rows: table([TITLE, *rows], ";"),
    "two-cell title, commas.csv": lambda rows: table([TITLE, [], *rows]),
    "pandas index.csv": lambda rows: table([[at - 1 if at else "", *row] for at, row in enumerate(rows)]),
    "trailing delimiters.csv": lambda rows: table([[*row, "", ""] for row in rows], ";"),
    "blank rows.csv": lambda rows: table([each for row in rows for each in ([""] * len(row), row)]),
    "two files joined.csv": lambda rows: table(rows[:2]) + table([rows[0], *rows[2:]]),
    "plain.xlsx": workbook,
    "two-cell title.xlsx": lambda rows: workbook([TITLE, *rows]),
    "indented.xlsx": lambda rows: workbook([TITLE, [], *([None, *row] for row in rows)]),
    "notes first.xlsx": lambda rows: workbook(rows, notes_first=True),
    "lines.jsonl": lambda rows: "\r\n".join(map(json.dumps, records(rows))).encode("utf-8-sig"),
    "powershell.json": lambda rows: json.dumps(records(rows), indent=4, ensure_ascii=False).encode("utf-16"),
}


def expected(sample):
    def section(record, name):
        return {column: record[column] for column in COLUMNS[sample].get(name, ())}

    return [[section(each, name) for name in ("input", "output", "metadata")] for each in records(SAMPLES[sample])]


def stored(ws, name):
    lines = ws.http.get(f"/datasets/{ws.api.get('/datasets', name=name)[0]['id']}/jsonl").text.splitlines()
    return [[json.loads(line)[name] or {} for name in ("inputs", "outputs", "metadata")] for line in lines]


@pytest.mark.slow
@pytest.mark.parametrize("sample", SAMPLES)
def test_every_way_of_saving_gives_the_same_examples(lite, tmp_path, sample):
    options = [word for use, columns in COLUMNS[sample].items() for each in columns for word in (f"--{use}", each)]
    for way, save in WAYS.items():
        (file := tmp_path / way).write_bytes(save(SAMPLES[sample]))

        reply = lite.http.post("/datasets/import/preview", files={"file": (way, file.read_bytes())}).json()
        shown = [
            [json.loads(row[name] or "{}") for name in ("inputs", "outputs", "metadata")] for row in reply["examples"]
        ]
        assert (reply["problem"], shown) == (None, expected(sample)), way

        CliRunner().invoke(app, ["dataset", "import", way, str(file), *options], env=lite.env, catch_exceptions=False)
        assert stored(lite, way) == expected(sample), way

        lite.sdk.upload_csv(str(file), COLUMNS[sample]["input"], COLUMNS[sample].get("output", []), name=f"sdk {way}")
        assert [each[:2] for each in stored(lite, f"sdk {way}")] == [each[:2] for each in expected(sample)], way


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_prompts_and_policies_are_read_however_they_were_saved(tmp_path, encoding, caplog):
    (prompt := tmp_path / "a.txt").write_text("Café: {question}\nIt\u2019s £5.\n", "utf-8")
    manifest = read_prompt_file(prompt)
    prompt.write_text(prompt.read_text("utf-8"), encoding, newline="\r\n")
    assert read_prompt_file(prompt) == manifest
    policy = '[release.bot]\ndataset = "naïve £5"\ntarget = "app:answer"\njudge = "judges:prefer"\n'
    (tmp_path / "tiebreak.toml").write_text(policy, encoding, newline="\r\n")
    assert read_release("bot", tmp_path).policy.dataset == "naïve £5"
    assert caplog.text.count("Read the text as cp1252") == 2 * (encoding == "cp1252")
