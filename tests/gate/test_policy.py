import pytest

from tiebreak import TiebreakError
from tiebreak.gate.policy import read_policy
from tiebreak.gate.policy_text import describe_difference

BASE = {"dataset": "d", "judge": "judges:prefer"}


def test_a_release_is_named_after_its_prompt_and_reviewed_by_default():
    policy = read_policy(BASE, "triage")
    assert (policy.prompts, policy.tags, policy.review, policy.goal) == (("triage",), ("prod",), True, ("better",))
    assert read_policy(BASE | {"baseline": "git:main"}, "triage").prompts == ()


def test_checks_get_distinct_names():
    checks = ["a:valid", "b:valid", {"use": "contains", "text": "x"}]
    assert [check.name for check in read_policy(BASE | {"checks": checks}).checks] == ["valid", "valid_2", "contains"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"repetitons": 3}, "unknown key 'repetitons'. Did you mean 'repetitions'?"),
        ({"repetitions": "3"}, "`repetitions`: Expected `int`, got `str`"),
        ({"repetitions": 0}, "`repetitions`: Expected `int` >= 1"),
        ({"goal": "not_worse"}, 'use "better", "not-worse" or "fix"'),
        ({"judge": {"model": "openai:x", "critera": []}}, "Did you mean 'criteria'?"),
        ({"judge": {"criteria": ["x"]}}, "needs exactly one of: function, prompt, model"),
        ({"judge": None}, "nothing to compare by"),
        ({"tags": ["canary", "prod"]}, "'canary' is reserved"),
        ({"prompts": []}, "needs a `baseline`"),
        ({"endpoint": {"api_key_env": "KEY"}}, "needs a `base_url`"),
        ({"dataset": None}, "missing required field `dataset`"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(TiebreakError) as error:
        read_policy(BASE | change, "triage")
    assert message in str(error.value)


def test_a_difference_reads_like_the_file():
    stored, local = read_policy(BASE | {"checks": ["checks:valid"]}), read_policy(BASE | {"review": False})
    assert (
        describe_difference(stored, local)
        == '- checks = ["checks:valid"]\n+ checks = []\n- review = true\n+ review = false'
    )
