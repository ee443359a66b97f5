"""Schemathesis, on the server's own OpenAPI document. TIEBREAK_TEST_REQUESTS raises the number for each operation."""

import os
from contextlib import suppress
from itertools import cycle

import pytest
import requests
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.checks import content_type_conformance, response_schema_conformance, status_code_conformance
from schemathesis.core.failures import FailureGroup

from support.furnished import furnish, known_id
from support.servers import Workspace, empty_database, server_in_thread
from tiebreak.server.outbound.guard import Outbound

REQUESTS = int(os.environ.get("TIEBREAK_TEST_REQUESTS", "3"))
CONFORMANCE = [status_code_conformance, content_type_conformance, response_schema_conformance]
LONG_POLL = "/prompt-runtimes/poll"


def resolve_nothing(host, port):
    raise OSError("Generated URLs lead nowhere.")


@pytest.fixture(params=["sqlite", "postgres"])
def cut_off(request, tmp_path):
    """A workspace on a server that can call no one."""
    with empty_database(request.param, tmp_path) as url, server_in_thread(url) as server:
        server.service(Outbound).resolve = resolve_nothing
        yield Workspace(server)


def aimed(value, ids, name=""):
    """Put real IDs in place of generated ones, so that a request gets past its look-ups."""
    if isinstance(value, dict):
        return {key: aimed(each, ids, key) for key, each in value.items()}
    if isinstance(value, list):
        return [aimed(each, ids, name) for each in value]
    return known_id(ids, name) or value if isinstance(value, str) and isinstance(name, str) else value


@pytest.mark.slow
def test_no_generated_request_gets_a_server_error_or_an_undeclared_reply(cut_off, tmp_path):
    ids, document = furnish(cut_off, tmp_path), cut_off.api.get("/openapi.json")
    operations = [each.ok() for each in schemathesis.openapi.from_dict(document).get_all_operations()]
    operations.sort(key=lambda each: each.method.upper() == "DELETE" or each.path.endswith(("delete", "retire")))
    mode = GenerationMode.NEGATIVE if cut_off.db.is_shared and REQUESTS < 10 else GenerationMode.POSITIVE
    modes = [mode] if REQUESTS < 10 else list(GenerationMode)
    session, aims, faults, accepted = requests.Session(), cycle([True, True, True, False]), {}, set()
    session.trust_env = False

    def send(case):
        if next(aims):
            case.path_parameters = {name: ids.get(name, each) for name, each in (case.path_parameters or {}).items()}
            case.query, case.body = aimed(case.query, ids), aimed(case.body, ids)
        try:
            options = {"timeout": 1 if case.path == LONG_POLL else 60, "allow_redirects": False}
            reply = case.call(cut_off.url, session, {"x-api-key": cut_off.key}, **options)
        except (requests.Timeout, schemathesis.core.failures.Failure):
            assert case.path == LONG_POLL
            return
        if reply.status_code < 300:
            accepted.add(case.operation.label)
        if reply.status_code >= 500:
            faults.setdefault(case.operation.label, ascii((case.path_parameters, case.query, case.body))[:600])
        try:
            case.validate_response(reply, checks=CONFORMANCE)
        except FailureGroup as failures:
            faults.setdefault(case.operation.label, str(failures.exceptions[0])[:600])

    for operation in operations:
        for each in modes:
            cases = given(operation.as_strategy(generation_mode=each))(send)
            with suppress(Unsatisfiable, schemathesis.core.control.SkipTest):  # some have nothing to get wrong
                settings(max_examples=REQUESTS, phases=[Phase.generate])(cases)()
    assert not faults, "\n".join(f"{label}: {request}" for label, request in faults.items())
    assert cut_off.http.get("/whoami").is_success  # or the later requests were all turned away
    assert GenerationMode.POSITIVE not in modes or len(accepted) > len(operations) / 3
