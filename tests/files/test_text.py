import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tiebreak.errors import TiebreakError
from tiebreak.files.text import DecodedText, decode

WESTERN = ["café", "£5", "naïve", "5 €", "It\u2019s", "½ price", "à", "Æble ø", "™ and ®", "„Größe“", "« café »"]
UTF8 = "question,answer\nCafé?,Oui — à 9h\n".encode()


@pytest.mark.slow
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
@example("\x1b[31mERROR\x1b[0m,retry\n" * 20)
@example('<meta charset="windows-1252"> é')
@example("+/v8 +AGE- ~{ab~} \x1b$B")
@example("%PDF cafÃ©")
@example("one stray \0 in a cell")
@settings(max_examples=300)
def test_valid_utf8_is_utf8_and_a_byte_order_mark_is_honoured(text):
    assert decode(text.encode()) == DecodedText(text, "utf-8")
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le"):
        assert decode(f"\ufeff{text}".encode(encoding)).original == text


@pytest.mark.parametrize("word", WESTERN)
def test_excels_code_page_is_read_in_a_short_file_and_late_in_a_long_one(word):
    for text in (f"q,a\r\n{word},né\r\n", "a,b\n" * 60_000 + f"{word},né"):
        assert decode(text.encode("cp1252")) == DecodedText(text, "cp1252")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (UTF8 + "Prix?,5 €\n".encode("cp1252"), "Line 3 is not UTF-8 text, unlike the rest.*Correct that line"),
        (UTF8 + "Été,déjà réglé\n".encode("cp1252"), "Line 3 is not UTF-8"),
        (UTF8 + b"Where?,caf\xc3\n", "Line 3 is not UTF-8"),
        (b"\xef\xbb\xbfq,a\n\xa35,b\n", "Line 2 is not UTF-8"),
        ("q,a\n日本語です,あ\n".encode()[:-2], "Line 2 is not UTF-8"),
        (b"Answer {q}\r\n" + "Be brief.\r\n".encode("utf-16-le"), "Line 2 does not look like text"),
        ("q,a\nb,c".encode("utf-16")[:-1], "does not look like text"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(data, message):
    with pytest.raises(TiebreakError, match=message):
        decode(data)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("pytanie użytkownika", "cp1250"),
        ("„groß“, süß", "cp1252"),  # whose ß“ is valid UTF-8 too
        ("Привет, мир", "cp1251"),
        ("ありがとう", "cp932"),
        ("你好世界", "gb18030"),
        *((text, f"utf-16-{end}") for text in ("Hi {q}", "Привет мир", "日本語\n", "é") for end in ("le", "be")),
    ],
)
def test_another_encoding_is_refused_until_it_is_named(text, encoding):
    with pytest.raises(TiebreakError, match=r"Line 1 .*--encoding"):
        decode(text.encode(encoding))
    assert decode(text.encode(encoding), encoding).content == text


def test_a_wrongly_named_encoding_is_refused():
    with pytest.raises(TiebreakError, match="Line 2 is not UTF-8"):
        decode(b"a\r\xa3", "utf-8")
    with pytest.raises(TiebreakError, match="encoding 'klingon'"):
        decode(b"a", "klingon")
