"""Replays published labels through the review routes.

LLMBar's were made by Zeng et al. (ICLR 2024), and PandaLM's by three annotators for Wang et al. (ICLR 2024).
"""

import json
from collections import Counter
from uuid import NAMESPACE_OID, UUID, uuid5

import pytest

import tiebreak
from support.needs import shared_data
from support.reviewers import Reviewer, queue_of
from tiebreak.server.comparisons import planning
from tiebreak.server.reviews.pairwise.labelling import left_side
from tiebreak.server.reviews.pairwise.pairings import get_pairing, pairs_of

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def same_sample_every_time(monkeypatch):
    """The sample follows from this seed and the examples' IDs, which `compare` fixes."""
    monkeypatch.setattr(planning, "new_seed", lambda: "0")


def read(name):
    return {row["id"]: row for row in map(json.loads, shared_data(name).read_text("utf-8").splitlines())}


def compare(ws, rows, judge, candidate=lambda row: "b", **options):
    """Each answer carries its letter in the data, by which the scripts look its labels up."""

    def side(is_candidate):
        def answer(inputs):
            row = rows[inputs["id"]]
            letter = "b" if (candidate(row) == "b") == is_candidate else "a"
            return {"letter": letter, "text": row[f"output_{letter}"]}

        return answer

    def recorded(inputs, outputs):
        verdicts = rows[inputs["id"]]["judge"][judge]
        order = "".join(each["letter"] for each in outputs) if options.get("order") == "both" else "ab"
        return [each["letter"] == verdicts[order] for each in outputs]

    examples = [
        {"id": uuid5(NAMESPACE_OID, f"{judge} {len(rows)} {key}"), "inputs": {"id": key}, "split": row["slice"]}
        for key, row in rows.items()
    ]
    options |= {"url": ws.url, "api_key": ws.key, "early_stop": False}
    return tiebreak.compare(side(False), side(True), examples, judge=recorded, **options)


def published(rows):
    def choose(pair):
        labels = rows[pair["inputs"]["id"]]["human"]
        winner = Counter(labels).most_common(1)[0][0]
        return "tie" if winner == "tie" else "left" if pair["left"]["outputs"]["letter"] == winner else "right"

    return choose


def label_everything(ws, report, rows, annotators):
    """Works out each item's left side itself, as reading thousands of pairs would double the time."""
    new = {"name": "everything", "comparison_id": report.id, "num_reviewers_per_item": annotators}
    queue = ws.api.post("/annotation-queues", new)["id"]
    with ws.db.read() as conn:
        pairing, items = get_pairing(conn, ws.id, UUID(queue)), pairs_of(conn, UUID(queue))
    labels = {str(each.id): rows[each.inputs["id"]]["human"] for each in ws.sdk.list_examples(report.dataset_id)}
    for number in range(annotators):
        guest = Reviewer.invited(ws, queue, f"published annotator {number + 1}")
        for item in items:
            winner = labels[item.example][number]
            left = "a" if left_side(pairing, item.item_id, UUID(guest.invitation["user_id"])) == "baseline" else "b"
            guest.answer(item.item_id, "tie" if winner == "tie" else "left" if winner == left else "right")
    return ws.api.get(f"/annotation-queues/{queue}/findings")


def test_llmbars_longer_answers_are_blocked_because_people_disagree_with_the_judge(lite):
    rows = read("llmbar.jsonl")
    for row in rows.values():
        row["slice"] = "all"
    longer = lambda row: "a" if len(row["output_a"]) > len(row["output_b"]) else "b"  # noqa: E731
    report = compare(lite, rows, "chatgpt-plain", longer, order="both")
    assert (report.verdict, report.wins, report.losses, report.ties) == ("awaiting_review", 192, 64, 163)
    Reviewer(lite.http, queue_of(report)).work(published(rows))
    ended = lite.api.get(f"/comparisons/{report.id}")
    assert ended["verdict"] == "block"
    assert ended["reasons"][0].startswith("Human review: people disagree with the judge")


def test_a_clear_pandalm_winner_passes_on_few_labels(lite):
    rows = {key: row for key, row in read("pandalm.jsonl").items() if row["slice"] == "llama-7b_opt-7b"}
    report = compare(lite, rows, "gpt35", candidate=lambda row: "a")
    labelled = Reviewer(lite.http, queue_of(report)).work(published(rows))
    assert lite.api.get(f"/comparisons/{report.id}")["verdict"] == "pass"
    assert len(labelled) <= 100


def test_llmbars_accuracies_are_reproduced(lite):
    rows = read("llmbar.jsonl")
    found = label_everything(lite, compare(lite, rows, "gpt4-metrics-ref", order="both", review=False), rows, 1)
    rates = {name: round(100 * each["rate"], 1) for name, each in found["agreements"]["slices"].items()}
    assert rates == {"natural": 96.0, "neighbor": 85.4, "gptinst": 89.7, "gptout": 72.3, "manual": 83.7}


def test_pandalms_kappas_and_accuracy_are_reproduced(lite):
    rows = read("pandalm.jsonl")
    found = label_everything(lite, compare(lite, rows, "gpt35", review=False), rows, 3)
    kappas = {
        "".join(sorted(found["reviewers"][each][-1] for each in pair["reviewers"])): pair["agreement"]["kappa"]
        for pair in found["agreements"]["between_reviewers"]
    }
    assert kappas == pytest.approx({"12": 0.85, "13": 0.88, "23": 0.86}, abs=0.005)
    assert found["agreements"]["overall"]["rate"] == pytest.approx(0.7107, abs=0.00005)
