"""The models, prompts and tools that an experiment's metadata names, in the SDK's spelling or our runner's."""

from typing import Any

from tiebreak.server.traces import Project

_MOST = 20


def setup_of(experiment: Project) -> dict[str, list[str]]:
    """A prompt is given as a reference, "name" or "name:ref"."""
    metadata = experiment.metadata
    prompts = [str(each).rpartition("/")[2] for each in _listed(metadata.get("prompts"))]
    if name := metadata.get("prompt_name"):
        prompts.append(f"{name}:{str(metadata.get('prompt_commit') or 'latest')[:8]}")
    if isinstance(several := metadata.get("prompt_commits"), dict):
        prompts += [f"{name}:{str(commit)[:8]}" for name, commit in several.items()]
    return {
        "Models": [_model_name(each) for each in _listed(metadata.get("models") or metadata.get("model"))],
        "Prompts": prompts[:_MOST],
        "Tools": [_tool_name(each) for each in _listed(metadata.get("tools"))],
    }


def _listed(value: Any) -> list[Any]:
    return value[:_MOST] if isinstance(value, list) else [value] if value else []


def _model_name(model: Any) -> str:
    """The SDK takes a name, or a model as LangChain serializes it."""
    if isinstance(model, dict) and isinstance(settings := model.get("kwargs", model), dict):
        model = settings.get("model") or settings.get("model_name") or settings.get("name") or model
    return str(model)[:200]


def _tool_name(tool: Any) -> str:
    if isinstance(tool, dict) and isinstance(function := tool.get("function", tool), dict):
        tool = function.get("name") or tool
    return str(tool)[:200]
