"""Evaluators and rules on a workspace's project "app"."""

from functools import cached_property

import sqlalchemy as sa

from support.runs import new_run
from support.servers import wait_until
from tiebreak.server.jobs.tables import jobs

LENGTH = "def perform_eval(run):\n    return {'length': len(run['outputs']['answer'])}"


class Online:
    def __init__(self, ws):
        self.ws, self.api = ws, ws.api

    @cached_property
    def project_id(self):
        return self.api.post("/sessions", {"name": "app"})["id"]

    def evaluator(self, name="evaluator", **fields):
        return self.api.post("/platform/evaluators", {"name": name} | fields)["evaluator"]["id"]

    def code(self, source=LENGTH, **fields):
        return self.evaluator(code_evaluator={"code": source} | fields)

    def judge(self, **fields):
        return self.evaluator(llm_evaluator={"template": "relevant", "model": "openai:fake"} | fields)

    def rule(self, evaluator_id=None, **fields):
        source = {} if "dataset_id" in fields else {"session_id": self.project_id}
        return self.api.post("/runs/rules", {"display_name": "rule", "evaluator_id": evaluator_id} | source | fields)[
            "id"
        ]

    def read(self, rule_id):
        return self.api.get(f"/runs/rules/{rule_id}")

    def change(self, rule_id, **fields):
        return self.api.request("PATCH", f"/runs/rules/{rule_id}", fields)

    def log(self, rule_id, state="done"):
        return self.ws.http.get(f"/runs/rules/{rule_id}/logs", params={"state": state, "limit": 1000}).json()

    def settle(self):
        """Wait until the rules have nothing left to do."""

        def is_idle():
            with self.ws.db.read() as conn:
                left = sa.select(jobs).where(jobs.c.workspace_id == self.ws.id, jobs.c.kind.startswith("rules."))
                found = conn.execute(left).all()
            assert not [job.last_error for job in found if job.last_error]
            return not found

        wait_until(is_idle)

    def feedback(self, key):
        self.settle()
        return self.ws.http.get("/feedback", params={"key": key, "limit": 1000}).json()

    def scores(self, key):
        """By run ID, each run having at most one."""
        found = self.feedback(key)
        assert len({each["run_id"] for each in found}) == len(found)
        return {each["run_id"]: each["score"] for each in found}


def answered(answer="yes", question="why?", **fields):
    return new_run(inputs={"question": question}, outputs={"answer": answer}, **fields)
