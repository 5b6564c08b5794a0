"""An OpenAI-compatible chat endpoint as a study's system."""

from collections.abc import Sequence

from jaxdial.conversation.dialogues import chat_messages
from jaxdial.systems.bots import BotReply, ReplyFailedError
from jaxdial.systems.config import EndpointSystem
from jaxdial.systems.endpoint import EndpointClient

_LONGEST_REPLY = 20_000
# An annotator has one request at most, and should not queue behind the others unless asked to.
_CONCURRENCY = 1000


class EndpointBot:
    """A `Bot` that asks the endpoint that `system` describes, with its `prompt` and the persona."""

    def __init__(self, system: EndpointSystem) -> None:
        self._prompt, self._client = system.prompt, EndpointClient(system, _CONCURRENCY)
        self.settings = self._client.settings
        self.lower_cases = False

    def prepare(self, persona: Sequence[str], turns: int) -> None:
        """Nothing is sent before an annotator speaks, since requests may cost money."""

    async def reply(self, history: list[str], persona: list[str]) -> BotReply:
        reply = await self._client.ask(chat_messages(history, [self._prompt, *persona]))
        if len(reply.text) > _LONGEST_REPLY:
            raise ReplyFailedError(
                f"the reply has over {_LONGEST_REPLY:,} characters, so set max_tokens in options"
            )
        return reply
