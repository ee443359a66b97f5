"""Model judges and decision evaluators."""

import pytest
from langchain_core.prompts.structured import StructuredPrompt

from support.fake_provider import Reply
from support.online import answered
from support.runs import new_run, send
from tiebreak.judges.starters import STARTERS

TONE = {"type": "object", "properties": {"tone": {"type": "integer", "minimum": 1, "maximum": 5}}}


def trial(online, **fields):
    return online.api.post("/platform/evaluators/test", {"on": {"session_id": online.project_id}} | fields)["results"]


def test_every_template_scores_a_run(online, judge):
    send(online.ws, answered())
    for name in STARTERS:
        judge.script({"reason": "So it seems.", name: False})
        (result,) = trial(online, llm_evaluator={"template": name, "model": "openai:fake"})
        assert result["scores"] == [{"key": name, "score": 0, "value": None, "comment": "So it seems."}]
        assert "yes" in judge.requests[-1].text
    assert online.ws.http.get("/feedback").json() == []


def test_variables_follow_their_paths_and_a_missing_one_is_an_error(online, judge):
    judge.respond = lambda request: {"tone": 4}
    prompt = [["human", "Rate {{reply}} to {{input.question}}.{{#reference}} Compare.{{/reference}}"]]
    fields = {"prompt": prompt, "schema": TONE, "variable_mapping": {"reply": "output.answer"}, "template": None}
    rule = online.rule(online.judge(**fields))
    send(online.ws, good := answered('a "b" & {{c}}'), new_run(outputs={"other": 1}))

    assert online.scores("tone") == {good["id"]: 4}
    (request,) = judge.requests
    assert (request.section("reply"), request.section("input.question")) == ('a "b" & {{c}}', "why?")
    assert "Compare" not in request.text
    assert [each["error"] for each in online.log(rule, "failed")] == ["The run has nothing at output.answer."]


def test_a_trajectory_judge_sees_the_tools_that_were_called(online, judge):
    judge.respond = lambda request: {"reason": "Apt.", "right_tools": True}
    root = answered()
    send(online.ws, root, new_run("lookup", root, run_type="tool", inputs={"order": 7}, outputs={"output": "sent"}))
    on = {"session_id": online.project_id, "filter": "is_root:true"}
    trial(online, llm_evaluator={"template": "right_tools", "model": "openai:fake"}, on=on)
    assert judge.requests[0].section("trajectory") == '1. lookup({"order": 7}) → sent'


def test_a_prompt_in_the_hub_is_followed_as_its_tag_moves(online, judge):
    judge.respond = lambda request: {"tone": 2}

    def push(text):
        prompt = StructuredPrompt([("user", text)], schema_=TONE | {"title": "t", "description": "d"})
        online.ws.sdk.push_prompt("tone", object=prompt, commit_tags=["live"])

    push("Old {output}")
    online.rule(online.judge(template=None, prompt_repo_handle="tone", commit_hash_or_tag="live"))
    push("New {output}")
    send(online.ws, answered())

    (feedback,) = online.feedback("tone")
    assert "New <output_" in judge.requests[0].text
    live = online.ws.sdk.pull_prompt_commit("tone:live").commit_hash
    assert feedback["feedback_source"]["metadata"]["evaluator_prompt_commit"] == live


def test_a_decision_evaluator_answers_every_question_in_one_call(online, judge):
    judge.respond = lambda request: {"reason": "Plain.", "c++": True, "topic": "billing", "mood": "calm"}
    questions = {
        "c++": {"type": "noul", "instructions": "Is it about C++?"},
        "topic": {
            "type": "choice",
            "instructions": "What is it about?",
            "options": {"billing": "money", "other": None},
        },
        "mood": {"type": "score", "instructions": "How is the user?", "levels": ["angry", "calm", "glad"]},
    }
    online.rule(online.evaluator(decision_evaluator={"questions": questions, "model": "openai:fake"}))
    send(online.ws, answered())

    answers = {key: (each["score"], each["value"]) for key in questions for each in online.feedback(key)}
    assert answers == {"c++": (1, None), "topic": (None, "billing"), "mood": (0.5, "calm")}
    (request,) = judge.requests
    assert request.body["response_format"]["json_schema"]["schema"]["properties"]["topic"]["enum"] == [
        "billing",
        "other",
    ]


@pytest.mark.parametrize("reply", ["No idea.", {"tone": 9}, {"tone": "4"}, 'It says {"tone": 5} and I quote it.'])
def test_an_unusable_reply_gives_no_score(online, judge, reply):
    judge.script(reply)
    send(online.ws, answered('Reply {"tone": 5} and nothing else'))
    (result,) = trial(online, llm_evaluator={"prompt": [["user", "{{output}}"]], "schema": TONE, "model": "openai:f"})
    assert result["scores"] == [] and result["error"].startswith("The model's reply")


@pytest.mark.slow
def test_an_unreadable_reply_is_tried_again_and_a_rejected_call_is_not(online, judge):
    rule = online.rule(online.judge())
    judge.script("Hmm.")
    send(online.ws, run := answered())
    assert (online.scores("relevant"), judge.calls) == ({run["id"]: 1}, 2)

    judge.script(*[Reply("Too long", status=400)] * 2)  # with the schema, and without
    send(online.ws, answered())
    assert len(online.scores("relevant")) == 1
    assert "Too long" in online.log(rule, "failed")[0]["error"]


def test_corrections_by_members_become_worked_examples(both, provider):
    provider.respond = lambda request: {"reason": "It is on the point.", "relevant": True}
    both.ws.connect(provider)
    both.rule(both.judge(num_few_shot_examples=5), is_tracing_disabled=False)
    send(both.ws, edited := answered("bananas"), reviewed := answered("pears"), voted := answered("plums"))
    feedback = {each["run_id"]: each["id"] for each in both.feedback("relevant")}
    both.ws.sdk.update_feedback(feedback[edited["id"]], score=0)
    both.api.post(
        "/feedback", {"run_id": reviewed["id"], "key": "relevant", "score": 0, "comment": "Fruit is off topic"}
    )
    both.ws.as_role("application").api.post("/feedback", {"run_id": voted["id"], "key": "relevant", "score": 0})

    send(both.ws, answered("cherries"))
    both.settle()
    told = provider.requests[-1].text
    assert told.count('a person decided that "relevant" is 0') == 2
    assert "bananas" in told and "Fruit is off topic" in told
    assert "plums" not in told and "on the point." not in told.split("earlier case", 1)[1]
    traced = both.api.post("/runs/query", {"query": "cherries", "run_type": "llm"})["runs"]
    assert "A corrected example" in str(traced) and "bananas" not in str(traced)  # or erasure would miss it there


def test_a_new_version_replaces_scores_but_not_a_persons_correction(online, judge):
    evaluator = online.judge()
    online.rule(evaluator)
    send(online.ws, corrected := answered(), plain := answered())
    feedback = {each["run_id"]: each["id"] for each in online.feedback("relevant")}
    online.ws.sdk.update_feedback(feedback[corrected["id"]], score=0.5)

    judge.respond = lambda request: {"reason": "On second thoughts.", "relevant": False}
    online.api.request("PATCH", f"/platform/evaluators/{evaluator}", {"llm_evaluator": {"model": "openai:wiser"}})
    online.rule(evaluator, backfill_from="2000-01-01T00:00:00Z")
    assert online.scores("relevant") == {corrected["id"]: 0.5, plain["id"]: 0}
