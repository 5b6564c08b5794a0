"""An OpenAI-compatible chat endpoint as a study's system."""

import json
import os
from collections.abc import Sequence
from typing import Any

import openai

from jaxdial.conversation.dialogues import chat_messages
from jaxdial.support.errors import JaxdialError
from jaxdial.support.files import is_text
from jaxdial.systems.bots import BotReply, ReplyFailedError
from jaxdial.systems.config import EndpointSystem, PinnedEndpoint

_LONGEST_REPLY = 20_000


class EndpointBot:
    """A `Bot` that asks the endpoint that `system` describes."""

    def __init__(self, system: EndpointSystem) -> None:
        # Left to itself, the client would send OPENAI_API_KEY to whichever address this is.
        key = os.environ.get(system.api_key_env, "").strip() if system.api_key_env else "none"
        if not key:
            raise JaxdialError(
                f"The system {system.name!r} needs a key. Set the variable of its api_key_env."
            )
        self._system = system
        # It retries lost connections, 408, 409, 429 and 5xx with back-off, and heeds Retry-After.
        self._client = openai.AsyncOpenAI(
            base_url=system.base_url,
            api_key=key,
            timeout=system.timeout_seconds,
            max_retries=system.retries,
        )
        self.settings = system.model_dump(include=set(PinnedEndpoint.model_fields))

    def prepare(self, persona: Sequence[str], turns: int) -> None:
        """Nothing is sent before an annotator speaks, since requests may cost money."""

    async def reply(self, history: list[str], persona: list[str]) -> BotReply:
        messages: Any = chat_messages(history, [self._system.prompt, *persona])
        try:
            answer = await self._client.chat.completions.create(
                model=self._system.model, messages=messages, extra_body=self._system.options
            )
            candidates = [_candidate(choice) for choice in answer.choices]
            details: dict[str, Any] = candidates[0] | {
                "candidates": candidates,
                "served_by": answer.model,
            }
        except Exception as error:
            # An error's text can quote the key, so only its kind goes on.
            status = getattr(error, "status_code", "")
            raise ReplyFailedError(f"{type(error).__name__} {status}".strip()) from None
        return BotReply(details.pop("text"), details | {"signature": json.dumps(self.settings)})


def _candidate(choice: Any) -> dict[str, Any]:
    text = choice.message.content.strip()
    if choice.finish_reason == "content_filter" or len(text) > _LONGEST_REPLY or not is_text(text):
        raise ValueError("not a usable reply")
    tokens = choice.logprobs and choice.logprobs.content
    return {
        "text": text,
        "log_prob": sum(token.logprob for token in tokens) if tokens else None,
        "truncated": choice.finish_reason == "length",
    }
