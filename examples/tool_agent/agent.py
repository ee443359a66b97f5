"""An agent traced with OpenTelemetry alone. Its model and tools come from the prompt."""

import json

from openai import OpenAI
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import tiebreak

MOST_TURNS = 5
TOOLS = {
    "find_order": lambda number: {"number": number, "status": "packed", "total": "$42"},
    "cancel_order": lambda number: {"number": number, "status": "cancelled"},
    "refund_order": lambda number: {"number": number, "status": "refunded"},
}

trace.set_tracer_provider(TracerProvider())  # production adds an exporter; a comparison needs none
tracer = trace.get_tracer("order-agent")
prompts = tiebreak.Prompts()
openai = OpenAI()


@tracer.start_as_current_span("invoke_agent order-agent")
def run(inputs: dict) -> dict:
    request = prompts.get("order-agent:prod").to_openai(request=inputs["request"])
    for _ in range(MOST_TURNS):
        message = chat(request)
        if not message.tool_calls:
            return {"answer": message.content}
        request["messages"].append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = use_tool(call.function.name, call.function.arguments)
            request["messages"].append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise RuntimeError(f"No answer after {MOST_TURNS} turns.")


def chat(request: dict):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": request["model"]}
    with tracer.start_as_current_span(f"chat {request['model']}", attributes=attributes) as span:
        reply = openai.chat.completions.create(**request)
        span.set_attribute("gen_ai.usage.input_tokens", reply.usage.prompt_tokens)
        span.set_attribute("gen_ai.usage.output_tokens", reply.usage.completion_tokens)
        span.set_attribute("gen_ai.response.finish_reasons", [reply.choices[0].finish_reason])
        # A check on tools must see what the model asked for, whether or not the tool then ran.
        span.set_attribute("gen_ai.output.messages", json.dumps([in_parts(reply.choices[0].message)]))
        return reply.choices[0].message


def in_parts(message) -> dict:
    parts = [{"type": "text", "content": message.content}] if message.content else []
    for call in message.tool_calls or ():
        parts.append(
            {"type": "tool_call", "id": call.id, "name": call.function.name, "arguments": call.function.arguments}
        )
    return {"role": "assistant", "parts": parts}


def use_tool(name: str, arguments: str) -> str:
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    with tracer.start_as_current_span(f"execute_tool {name}", attributes=attributes) as span:
        span.set_attribute("gen_ai.tool.call.arguments", arguments)
        result = json.dumps(TOOLS[name](**json.loads(arguments)))
        span.set_attribute("gen_ai.tool.call.result", result)
        return result
