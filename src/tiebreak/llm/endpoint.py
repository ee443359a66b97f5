"""Where a spec's requests go, and which secrets may go with them."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlencode, urlsplit

from tiebreak.errors import TiebreakError
from tiebreak.llm.providers import PROVIDERS
from tiebreak.llm.spec import ModelSpec, check_url

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: list[str] = field(repr=False)
    key_hint: str
    """What to do when the endpoint refuses our credentials."""

    @property
    def shown_url(self) -> str:
        return self.url.partition("?")[0]

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[hidden]")
        return text


def own_url(provider: str) -> str:
    """Where the provider itself serves its API; "" for Azure, where each resource has its own."""
    return PROVIDERS[provider].own_url


def resolve(spec: ModelSpec, api_key: str | None = None) -> Endpoint:
    """With an explicit key, even an empty one, the environment is never read."""
    environ: Mapping[str, str] = os.environ if api_key is None else {}
    provider = PROVIDERS[spec.provider]
    usual_key, url_variable, own = provider.key_variable, provider.url_variable, provider.own_url
    usual_url = environ.get(url_variable, "").strip() or own
    base_url = spec.base_url or usual_url
    if not base_url:
        raise TiebreakError(f"{spec} needs the URL of your Azure resource. Set {url_variable}, or base_url.")
    check_url(base_url, url_variable)

    # Anyone who can commit a prompt can choose its base_url, so the usual key goes only to the usual place.
    at_usual_place = base_url.rstrip("/") in (usual_url.rstrip("/"), own)
    key_variable = spec.api_key_env or (usual_key if at_usual_place else None)
    headers = {name.lower(): _expand(spec, name, value, environ) for name, value in spec.headers.items()}
    key_header = provider.key_header
    key = (environ.get(key_variable or "", "") if api_key is None else api_key).strip()
    if not spec.api_key_env and headers.keys() & {key_header, "authorization"} and api_key is None:
        key, hint = "", "Check the model's headers."
    elif api_key is not None:
        hint = "Check the model's key."
    elif key_variable is None:
        hint = "No key is sent to a base_url unless api_key_env names its variable."
        if spec.provider == "azure" and not headers:
            raise TiebreakError(f'{spec} needs a key. {hint} Set api_key_env = "{usual_key}".')
    elif not key:
        raise TiebreakError(f"{spec} needs a key, but {key_variable} is not set.")
    else:
        hint = f"Check {key_variable}."
    if not (key.isascii() and key.isprintable()):
        raise TiebreakError(f"The key for {spec} holds characters that no key has. {hint}")

    ours = {"content-type": "application/json", "user-agent": "tiebreak"}
    if key:
        ours[key_header] = f"Bearer {key}" if key_header == "authorization" else key
    ours |= provider.headers
    named = [environ[name].strip() for value in spec.headers.values() for name in _VARIABLE.findall(value)]
    secrets = sorted({secret for secret in (key, *named, *headers.values()) if len(secret) > 5}, key=len, reverse=True)
    api_version = spec.api_version or environ.get("OPENAI_API_VERSION")
    return Endpoint(_chat_url(spec, base_url, api_version), ours | headers, secrets, hint)


def _expand(spec: ModelSpec, name: str, value: str, environ: Mapping[str, str]) -> str:
    for variable in _VARIABLE.findall(value):
        if not environ.get(variable):
            raise TiebreakError(f"The header {name!r} of {spec} needs {variable}, which is not set.")
    value = _VARIABLE.sub(lambda match: environ[match[1]].strip(), value).strip()
    if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
        raise TiebreakError(f"The header {name!r} of {spec} holds characters that HTTP does not allow.")
    return value


def _chat_url(spec: ModelSpec, base_url: str, api_version: str | None) -> str:
    parts = urlsplit(base_url)
    provider, query = PROVIDERS[spec.provider], parts.query
    path = provider.chat_path(parts.path.rstrip("/"), spec.name, api_version)
    if api_version and provider.version_parameter:
        query = "&".join(filter(None, [query, urlencode({provider.version_parameter: api_version})]))
    return parts._replace(path=path, query=query, fragment="").geturl()
