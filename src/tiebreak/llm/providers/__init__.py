"""The model providers: one module for each protocol, and the table that names them."""

from tiebreak.llm.providers.anthropic import ANTHROPIC
from tiebreak.llm.providers.openai import AZURE, OPENAI

PROVIDERS = {"openai": OPENAI, "anthropic": ANTHROPIC, "azure": AZURE}
