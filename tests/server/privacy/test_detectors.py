import hashlib
import random
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiebreak.server.errors import Invalid
from tiebreak.server.privacy.masking.detectors import DETECTORS, KINDS, passes_verhoeff, possible_kinds
from tiebreak.server.privacy.masking.masker import Masker

KEY = "sk-" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6"


def mask(value, **patterns):
    return Masker(KINDS, patterns).value(value)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Write to jane.o'neil+x@mail.example.co.uk.", "Write to [EMAIL]."),
        ("'a@example.com','josé@example.org'", "'[EMAIL]','[EMAIL]'"),
        ("邮箱是li@example.com谢谢", "邮箱是[EMAIL]谢谢"),
        (r'{"to": "hi\njane@example.com\n+14155552671"}', r'{"to": "hi\n[EMAIL]\n[PHONE]"}'),
        ("/u?email=jane%40example.com&x=1", "/u?email=[EMAIL]&x=1"),
        ("4111 1111 1111 1111 12/27, 5555-5555-5555-4444, 378282246310005", "[CARD] 12/27, [CARD], [CARD]"),
        ("Aadhaar 2341 2341 2346 or 234123412346.", "Aadhaar [AADHAAR] or [AADHAAR]."),
        ("PAN ABCPE1234F, pan: abcpe1234f", "PAN [PAN], pan: [PAN]"),
        ("123-45-6789 and my SSN is 123456789", "[SSN] and my SSN is [SSN]"),
        ("+91 98765 43210, +1 (415) 555-2671, +442079460958", "[PHONE], [PHONE], [PHONE]"),
        ("(415) 555-2671; 415.555.2671; 1-800-555-0199", "[PHONE]; [PHONE]; [PHONE]"),
        ("98765 43210 or 020 7946 0958 or 06 12 34 56 78", "[PHONE] or [PHONE] or [PHONE]"),
        ("Call me on 9876543210 about order 9876543210", "Call me on [PHONE] about order 9876543210"),
        (f"use {KEY} now", "use [KEY] now"),
        ("Authorization: Bearer abcdef0123456789abcdef", "Authorization: Bearer [KEY]"),
        ("postgres://app:hunter2@localhost/x password=hunter22", "postgres://app:[KEY]@localhost/x password=[KEY]"),
        (f"a\n-----BEGIN RSA PRIVATE KEY-----\n{'Ab1' * 30}\nxyz==\n-----END RSA PRIVATE KEY-----\nb", "a\n[KEY]\nb"),
    ],
)
def test_personal_data_is_replaced_once(text, masked):
    assert mask(text) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Order #4111111111111111, invoice no. 234123412346, tracking number 415-555-2671, order 112-1234567-1234567",
        "4111 1111 1111 1112 and 2341 2341 2347 fail their checksums",
        "2026-03-14 2026-03-14T10:30:00+05:30 14.03.2026 1741948200 1741948200123 call on 2026-03-14",
        "3.4111111111111111 +37.7749295 192.168.100.200 v10.200.3000 $1,234,567.89 ISBN 978-3-16-148410-0",
        "logo@2x.png @handle react@18.2.0 sk-your-own-key-goes-here-please-xxxx password: required",
        "100 200 300 4000 5000 ORD-20260314-0042",
    ],
)
def test_lookalikes_are_left(text):
    assert mask(text) == text


def test_uuids_and_hashes_are_left():
    draw = random.Random(1)
    ids = [str(UUID(int=draw.getrandbits(128))) for _ in range(5000)]
    digits = [str(UUID("".join(draw.choices("0123456789", k=32)))) for _ in range(2000)]
    texts = [*ids, *digits, *(hashlib.sha1(each.encode()).hexdigest() for each in ids)]
    assert mask(texts) == texts


def test_verhoeff_accepts_its_published_examples_and_no_other_check_digit():
    for body, check in (("236", 3), ("12345", 1), ("142857", 0), ("123456789012", 0)):
        assert [digit for digit in range(10) if passes_verhoeff(f"{body}{digit}")] == [check]


def test_field_names_numbers_and_keys_count():
    value = {"phone": 9876543210, "order_id": 4111111111111111, "n": [4111111111111111], "password": "open sesame"}
    assert mask(value) == {"phone": "[PHONE]", "order_id": 4111111111111111, "n": ["[CARD]"], "password": "[KEY]"}
    by_address = mask({"a@example.com": 1, "b@example.com": 2})
    assert list(by_address.values()) == [1, 2]
    assert "example" not in str(by_address)


@given(st.text(st.sampled_from("ab@.+-( )0149\\n\ud800\0é[]"), max_size=60))
def test_any_text_is_taken(text):
    assert "b9" not in mask(text, own="b9")


PIECES = [
    KEY,
    "AKIA" + "A1" * 8,
    "eyJ" + "a" * 10 + ".",
    "Bearer ",
    "://u:p@",
    "-----BEGIN PRIVATE KEY-----",
    "api_key",
]
PIECES += [
    "PassWord",
    '"',
    "=",
    ": ",
    "\\",
    "a@b.co",
    "%40b.co",
    "ABCPE1234F",
    "+",
    "415",
    "555",
    "2671",
    "4111" * 4,
    "x",
]


@pytest.mark.slow
@given(st.lists(st.sampled_from([*PIECES, *" -.(\xa0é"]), max_size=12).map("".join), st.sampled_from(["", "password"]))
@settings(max_examples=400)
def test_the_quick_search_passes_over_nothing_that_a_detector_finds(text, field):
    assert {kind for kind, find in DETECTORS.items() if any(find(text, field))} <= possible_kinds(text, field)


def test_own_patterns_never_backtrack():
    assert mask("a" * 5000 + "! ü CUS-0042", slow="(a+)+$", customer=r"CUS-\d+") == "a" * 5000 + "! ü [CUSTOMER]"
    for pattern, why in ((r"(?<=a)b", "RE2"), ("a*", "empty")):
        with pytest.raises(Invalid, match=why):
            mask("", bad=pattern)
