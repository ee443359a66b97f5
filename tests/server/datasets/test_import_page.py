import io

import openpyxl
from playwright.sync_api import expect

from support.browser import PHONE, check_accessibility


def choose(page, name, content):
    page.get_by_label("File", exact=True).set_input_files({"name": name, "mimeType": "text/csv", "buffer": content})


def questions(ws, name):
    return [(*each.inputs.values(), each.metadata.get("ID")) for each in ws.sdk.list_examples(dataset_name=name)]


def test_the_sheet_and_the_header_can_be_corrected(lite, visit):
    book = openpyxl.Workbook()
    for row in (["Question", "Answer"], ["Old?", "Yes"]):
        book.active.append(row)
    current = book.create_sheet("December")
    for row in (["Support", "Cases"], ["Frage", "Antwort"], ["Wo", "Hier"], ["wo", "Dort"]):
        current.append(row)
    book.save(saved := io.BytesIO())
    page = visit(lite, "/datasets/import")
    choose(page, "cases.xlsx", saved.getvalue())
    expect(page.locator("#preview")).to_contain_text("Old?")
    page.get_by_label("Sheet").select_option("December")
    expect(page.get_by_role("button", name="Import 3 examples")).to_be_enabled()
    page.get_by_label("Header row").select_option("2: Frage | Antwort")
    expect(page.locator("#outcome")).to_contain_text("2 added, 0 replaced, 0 left alone. 1 row is a copy")
    check_accessibility(page, "import-workbook")
    page.get_by_role("button", name="Import 2 examples").click()
    expect(page.get_by_role("status")).to_contain_text("1 row is a copy")
    assert questions(lite, "cases") == [("Wo", None), ("wo", None)]


def test_a_file_that_is_refused_still_offers_its_header_and_encoding(lite, visit):
    page = visit(lite, "/datasets/import", **PHONE)
    choose(page, "pl.csv", "Question,Answer\nPytanie,Odpowiedź,Dział\nGdzie?,Wysłane,Sklep\n".encode("cp1250"))
    expect(page.get_by_role("alert")).to_contain_text("Line 2 is not UTF-8 text")
    page.get_by_label("Encoding").fill("cp1250")
    expect(page.get_by_role("alert")).to_contain_text("too many cells")
    page.get_by_label("Header row").select_option("2: Pytanie | Odpowiedź | Dział")
    expect(page.locator("#preview")).to_contain_text("Wysłane")
    check_accessibility(page, "import-phone")


def test_a_second_file_with_the_same_ids_replaces_nothing_unasked(lite, visit):
    page = visit(lite, "/datasets/import")
    choose(page, "qa.csv", b"ID;Question\n001;Where?\n002;When?\n")
    page.get_by_role("button", name="Import 2 examples").click()
    expect(page.get_by_role("status")).to_contain_text("2 added")

    page.goto(f"{lite.url}/o/{lite.id}/datasets/import")
    choose(page, "more.csv", b"ID;Question\n001;Why?\n002;When?\n003;How?\n")
    expect(page.locator("#outcome")).to_have_text("In a new dataset: 3 added, 0 replaced, 0 left alone")
    page.locator("[name=name]").fill("qa")
    expect(page.locator("#outcome")).to_have_text("In the existing dataset: 1 added, 1 replaced, 1 left alone")
    expect(page.locator("#rewrites")).to_contain_text('Line 2 would replace {"Question": "Where?"}')
    check_accessibility(page, "import-replacing")
    page.get_by_role("button", name="Import 3 examples").click()  # refused until there is a decision
    page.get_by_role("button", name="Add them as new examples").click()
    expect(page.locator("#outcome")).to_contain_text("2 added, 0 replaced, 1 left alone")
    page.get_by_role("button", name="Import 3 examples").click()
    expect(page.get_by_role("status")).to_contain_text("2 added")
    assert questions(lite, "qa") == [("Where?", "001"), ("When?", "002"), ("Why?", "001"), ("How?", "003")]


def test_the_page_says_that_it_assumed_a_code_page_and_asks_about_doubtful_quotes(lite, visit):
    page = visit(lite, "/datasets/import")
    choose(page, "a.tsv", 'Question\tAnswer\n"Café?\tYes\nIs it 5"\tNo\n'.encode("cp1252"))
    expect(page.locator("#assumed")).to_contain_text("Read the text as cp1252")
    expect(page.get_by_role("alert")).to_contain_text("set “Quotes” to text")
    page.get_by_label("Quotes").select_option("text")
    page.get_by_role("button", name="Import 2 examples").click()
    expect(page.get_by_role("status")).to_contain_text("2 added")
    assert sorted(questions(lite, "a")) == [('"Café?', None), ('Is it 5"', None)]
