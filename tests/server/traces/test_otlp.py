"""The protocol: real exporters, both encodings, and batches with faults in them."""

import gzip
import json
import os
import random
import subprocess
import sys
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
from google.rpc.status_pb2 import Status
from hypothesis import given
from hypothesis import strategies as st
from langsmith import traceable, tracing_context
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from support.otlp import as_protobuf, export, send, span
from tiebreak.llm.prices import Prices
from tiebreak.server.traces import prices

PROTOBUF = {"content-type": "application/x-protobuf"}


def tracing(ws, path="/v1/traces", **options):
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    headers = {"x-api-key": ws.key, "Langsmith-Project": "app"}
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(ws.url + path, headers=headers, **options)))
    return provider


def by_name(ws, project="default"):
    return {run.name: run for run in ws.sdk.list_runs(project_name=project)}


@pytest.mark.parametrize(("path", "compression"), [("/v1/traces", Compression.Gzip), ("/otel/v1/traces", None)])
def test_the_real_exporter_gives_a_tree_of_runs(ws, path, compression):
    provider = tracing(ws, path, compression=compression)
    tracer = provider.get_tracer("test")
    call = {"gen_ai.request.model": "gpt-4o-mini", "gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 2}
    with tracer.start_as_current_span("answer", attributes={"input.value": "007", "session.id": "t1"}) as sent:
        tracer.start_span("chat", attributes=call).end()
        with pytest.raises(KeyError), tracer.start_as_current_span("lookup", attributes={"http.route": "/orders"}):
            raise KeyError("order")
    provider.shutdown()

    root, chat, lookup = map(by_name(ws, "app").get, ("answer", "chat", "lookup"))
    assert (root.trace_id.int, root.parent_run_id) == (sent.context.trace_id, None)
    assert root.id == UUID(int=(sent.context.trace_id % 2**64) << 64 | sent.context.span_id)
    assert (root.inputs, root.metadata) == ({"input": "007"}, {"service.name": "shop", "thread_id": "t1"})
    assert (chat.run_type, chat.parent_run_id, root.total_tokens) == ("llm", root.id, 12)
    assert root.total_cost == chat.total_cost > 0
    assert (root.status, lookup.status) == ("success", "error")
    assert lookup.error.startswith("KeyError: 'order'\n\nTraceback")
    assert [run.name for run in ws.sdk.read_run(root.id, load_child_runs=True).child_runs] == ["chat", "lookup"]


SDK_APPLICATION = """
from langsmith import Client, traceable
from opentelemetry import trace

client = Client()

@traceable(run_type="llm", client=client, metadata={"ls_model_name": "house"}, tags=["a", "b"])
def model(question):
    return {"usage_metadata": {"input_tokens": 2000, "output_tokens": 0, "input_token_details": {"cache_read": 1500}}}

@traceable(client=client, metadata={"thread_id": "t1", "user": {"plan": "pro"}})
def answer(question):
    return model(question)

answer("Why?")
client.flush()
trace.get_tracer_provider().shutdown()
"""


@pytest.mark.slow
def test_cached_tokens_cost_the_same_by_every_path(lite):
    with lite.db.write() as tx:
        prices.set_price(tx, lite.who, "house", Prices(input=4, output=8, cached=1))

    @traceable(run_type="llm", metadata={"ls_model_name": "house"})
    def native():
        return {"usage_metadata": {"input_tokens": 2000, "input_token_details": {"cache_read": 1500}}}

    with tracing_context(enabled=True, client=lite.sdk, project_name="app"):
        native()
    lite.sdk.flush()

    provider = tracing(lite)
    for name, model, used, cached in [
        ("genai", "gen_ai.request.model", "gen_ai.usage.input_tokens", "gen_ai.usage.cache_read.input_tokens"),
        ("openllmetry", "gen_ai.request.model", "gen_ai.usage.prompt_tokens", "gen_ai.usage.cache_read_input_tokens"),
        ("openinference", "llm.model_name", "llm.token_count.prompt", "llm.token_count.prompt_details.cache_read"),
    ]:
        provider.get_tracer("test").start_span(name, attributes={model: "house", used: 2000, cached: 1500}).end()
    provider.shutdown()

    settings = {"LANGSMITH_TRACING": "true", "LANGSMITH_TRACING_MODE": "otel", "LANGSMITH_PROJECT": "app"}
    env = os.environ | lite.env | settings | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"{lite.url}/otel"}
    subprocess.run([sys.executable, "-c", SDK_APPLICATION], env=env, check=True, timeout=120)

    runs = by_name(lite, "app")
    assert {name: (run.prompt_tokens, round(run.total_cost, 9)) for name, run in runs.items()} == dict.fromkeys(
        ("native", "genai", "openllmetry", "openinference", "model", "answer"), (2000, Decimal("0.0035"))
    )
    root, model = runs["answer"], runs["model"]
    assert root.extra["otel"]["scope"] == "langsmith"
    assert (root.parent_run_id, model.parent_run_id, model.trace_id) == (None, root.id, root.trace_id)
    assert (root.run_type, model.run_type, model.tags) == ("chain", "llm", ["a", "b"])
    assert (root.inputs, root.metadata["user"]) == ({"question": "Why?"}, {"plan": "pro"})


@pytest.mark.parametrize("seed", range(3))
def test_spans_in_any_order_and_repeated_make_one_trace(ws, seed):
    trace, tokens = uuid4().hex, {"gen_ai.usage.input_tokens": 5}
    spans = [span("root", trace=trace, number=1), span("plan", trace=trace, number=2, parent=1)]
    spans += [span(f"call{n}", tokens, trace=trace, number=n, parent=2) for n in (3, 4)]
    arrivals = random.Random(seed).sample(spans * 2, 8)
    for batch in (arrivals[:1], arrivals[1:2], arrivals[2:5], arrivals[5:]):
        assert send(ws, batch).json() == {}
    runs = list(ws.sdk.list_runs(project_name="default"))
    assert [(run.name, run.total_tokens) for run in sorted(runs, key=lambda run: run.dotted_order)] == [
        ("root", 10),
        ("plan", 10),
        ("call3", 5),
        ("call4", 5),
    ]


def test_traces_may_share_span_ids(lite):
    send(lite, [span("one"), span("two")])
    assert by_name(lite).keys() == {"one", "two"}


def test_both_encodings_keep_every_kind_of_value(lite):
    values = {"big": 2**62 + 1, "zero": 0, "off": False, "none": "", "half": 0.5, "nul": "a\0b"}
    values |= {"list": [1, "x"], "table": {"k": [True]}}
    send(lite, [span("json", values | {"cut": "\ud83d"})])
    body = as_protobuf(export([span("protobuf", values)]))
    reply = lite.http.post("/v1/traces", content=gzip.compress(body), headers=PROTOBUF | {"content-encoding": "gzip"})
    assert (reply.status_code, reply.content, reply.headers["content-type"]) == (200, b"", "application/x-protobuf")
    runs = by_name(lite)
    assert json.dumps(runs["protobuf"].metadata) == json.dumps(values)
    assert runs["json"].metadata == values | {"cut": "\ud83d"}


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ({"traceId": "W47/95gDgQPSabYzgT/GDA=="}, "traceId: must be hexadecimal"),
        ({"spanId": "00" * 8}, "span_id: must be 8 bytes"),
        ({"parentSpanId": "01"}, "parent_span_id"),
        ({"startTimeUnixNano": "soon"}, "startTimeUnixNano"),
        ({"endTimeUnixNano": 10**30}, "nanoseconds"),
        ({"attributes": {"a": 1}}, "attributes"),
        ({"attributes": span("", {"langsmith.trace.session_id": str(uuid4())})["attributes"]}, "project"),
    ],
)
def test_a_bad_span_is_set_aside_and_the_rest_are_stored(lite, fault, why):
    partial = send(lite, [span("before"), span("bad") | fault, span("after")]).json()["partialSuccess"]
    assert partial["rejectedSpans"] == "1"
    assert why in partial["errorMessage"]
    assert by_name(lite).keys() == {"before", "after"}
    [kept] = lite.http.get("/rejected-items").json()
    assert b"bad" in lite.http.get(f"/rejected-items/{kept['id']}").content


def test_a_span_that_is_not_utf8_does_not_cost_its_batch(lite):
    body = as_protobuf(export([span("good"), span("XXXX")], {"service.name": "shop"})).replace(b"XXXX", b"cut\xe2")
    reply = lite.http.post("/v1/traces", content=body, headers=PROTOBUF)
    assert service.ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans == 1
    assert [(run.name, run.metadata) for run in by_name(lite).values()] == [("good", {"service.name": "shop"})]


@pytest.mark.parametrize(
    ("body", "headers", "status", "why"),
    [
        (as_protobuf(export([span("cut")]))[:-3], PROTOBUF, 400, "not an OTLP trace export"),
        (b"", PROTOBUF | {"x-api-key": "wrong"}, 401, "key"),
        (b"plain", PROTOBUF | {"content-encoding": "gzip"}, 400, "gzip"),
        (b"", PROTOBUF | {"langsmith-project": "x" * 401}, 400, "Langsmith-Project"),
        (b'{"resourceSpans": 1}', {"content-type": "application/json"}, 400, "resourceSpans"),
        (b'{"resource_spans": []}', {"content-type": "application/json"}, 400, "lowerCamelCase"),
        (b"", {"content-type": "application/grpc"}, 415, "Content-Type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_is_a_status_in_the_requests_encoding(lite, body, headers, status, why):
    reply = lite.http.post("/v1/traces", content=body, headers=headers)
    binary = headers["content-type"] == PROTOBUF["content-type"]
    assert reply.status_code == status
    assert why in (Status.FromString(reply.content).message if binary else reply.json()["message"])


def test_a_viewer_cannot_send_spans(lite):
    assert send(lite.as_role("viewer"), [span("one")]).status_code == 403


def test_the_nearest_naming_of_a_project_wins(lite):
    trace, header = uuid4().hex, {"Langsmith-Project": "header"}
    named = span("root", {"langsmith.trace.session_name": "span"}, trace=trace)
    spans = [span("child", trace=trace, number=2, parent=1), named, span("other")]
    send(lite, spans, {"openinference.project.name": "resource"}, header)
    send(lite, [span("plain")], headers=header)
    assert [set(by_name(lite, name)) for name in ("span", "resource", "header")] == [
        {"root", "child"},
        {"other"},
        {"plain"},
    ]


def test_unknown_attributes_can_be_filtered_on(ws):
    send(ws, [span("eu", {"cloud.region": "eu"}), span("us", {"cloud.region": "us"})])
    where = 'and(eq(metadata_key, "cloud.region"), eq(metadata_value, "eu"))'
    assert [run.name for run in ws.sdk.list_runs(project_name="default", filter=where)] == ["eu"]


KEYS = """gen_ai.input.messages gen_ai.output.messages gen_ai.system_instructions gen_ai.prompt gen_ai.prompt.0
gen_ai.prompt.0.content gen_ai.prompt.0.1 gen_ai.completion.0.tool_calls llm.input_messages llm.input_messages.0.message
llm.input_messages.0.message.contents llm.tools.0 retrieval.documents.0.document gen_ai.retrieval.documents
metadata langsmith.metadata.usage_metadata langsmith.metadata.ls_run_status langsmith.usage_metadata tag.tags session.id
gen_ai.usage.input_tokens gen_ai.usage.input_token_details gen_ai.request.model gen_ai.system llm.invocation_parameters
langsmith.span.kind langsmith.span.id langsmith.trace.name openinference.span.kind gen_ai.event.content message
gen_ai.response.time_to_first_chunk exception.message input.value llm.prompts.0"""
WORDS = st.sampled_from(["parts", "type", "text", "content", "tool_call", "tool_calls", "function", "message", "[1]"])
VALUES = st.recursive(
    WORDS | st.integers(-1, 2**62) | st.booleans() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.slow
@given(st.lists(st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=8), min_size=4, max_size=4))
def test_no_value_of_a_known_attribute_loses_its_span(lite, batch):
    names = ("gen_ai.choice", "gen_ai.tool.message", "exception")
    assert send(lite, [span("odd", each, events=dict.fromkeys(names, each)) for each in batch]).json() == {}
