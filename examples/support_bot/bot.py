"""The bot as it runs in production: python bot.py CUSTOMER QUESTION ARTICLE"""

import sys

from langsmith import traceable
from langsmith.wrappers import wrap_openai
from openai import OpenAI

import tiebreak

prompts = tiebreak.Prompts()
openai = wrap_openai(OpenAI())


@traceable
def answer(customer: str, question: str, article: str) -> str:
    prompt = prompts.get("support-bot:prod", user=customer)  # `user` decides who gets a canary
    reply = openai.chat.completions.create(**prompt.to_openai(question=question, article=article))
    return f"[{prompt.tag} {prompt.commit[:8]}] {reply.choices[0].message.content}"


if __name__ == "__main__":
    print(answer(*sys.argv[1:]))
