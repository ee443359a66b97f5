import os
import re
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiebreak.server.regexes import is_found
from tiebreak.time_limits import TimedProcesses

SYNTAX = r"\w \W \d \s \b \B \A \Z \1 (?i) (?: (?= (?<! {,2} {01} {1,2} [^ [:alpha:]"
PIECES = [*"aB0 _-.^$|*+?()[]{},:", *SYNTAX.split()]


@settings(max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.text("aAbB0 _-{},:]\né", max_size=4))
def test_a_pattern_means_what_it_does_to_python_whichever_engine_runs_it(pattern, text):
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = re.compile(pattern)
    except re.error:
        return
    assert is_found(pattern, text, 1) == bool(compiled.search(text))


@pytest.mark.parametrize(
    ("pattern", "found"),
    [(r"^\w+$", True), (r"^[\w -]+$", True), (r"\W", False), (r"[^\w]", False), (r"ह\b", False), (r"(?a)[\w]", False)],
)
def test_vowel_signs_are_part_of_a_word(pattern, found):
    assert is_found(pattern, "हिन्दी", 1) is found


def test_a_process_that_ran_out_of_time_or_crashed_is_replaced():
    processes = TimedProcesses(most=1)
    with pytest.raises(TimeoutError):
        processes.call(0.05, re.findall, "(a|aa)+$", "a" * 80 + "!")
    with pytest.raises(ChildProcessError):
        processes.call(1, os._exit, 3)
    with pytest.raises(ValueError, match="invalid literal"):
        processes.call(1, int, "x")
    assert processes.call(1, os.getpid) == processes.call(1, os.getpid) != os.getpid()
