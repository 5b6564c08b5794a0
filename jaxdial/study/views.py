"""Everything that an annotator's browser is told. None of it may depend on who the partner is."""

import sqlite3
from typing import Any

from jaxdial.study.config import StudyConfig
from jaxdial.study.conversations import Conversation
from jaxdial.study.lobby import Lobby

_NOTICES = {
    "rated": "Thank you. Your rating is saved.",
    "abandoned": "You left that conversation, or it sat idle for too long. It does not count.",
    "cut short": "Your partner has left, so that conversation ended early. Sorry about that.",
}


def study_view(config: StudyConfig) -> dict[str, Any]:
    """The texts and rules that are the same for every annotator."""
    return {
        **config.model_dump(include={"title", "instructions", "consent"}),
        **config.protocol.model_dump(include={"question", "scale", "scale_labels"}),
        "id_parameters": config.crowd.id_parameters,
        "message_characters": config.limits.message_characters,
        "min_conversations": config.protocol.min_per_annotator,
    }


def conversation_view(conversation: Conversation, side: int, failed: bool) -> dict[str, Any]:
    """A conversation as `side` sees it. `failed` says that the awaited reply has failed."""
    messages = []
    for position, row in enumerate(conversation.messages):
        mine = position % 2 == side
        messages.append({"mine": mine, "text": row["text"] if mine else row["shown"]})
    return {
        "phase": "rate" if conversation.closed else "chat",
        "conversation": {
            "id": conversation.id,
            "persona": conversation.personas[side],
            "messages": messages,
            "min_exchanges": conversation.min_exchanges,
            "your_turn": conversation.side_to_write == side,
            "can_rate": conversation.long_enough,
            "failed": failed,
        },
    }


def lobby_view(
    lobby: Lobby, config: StudyConfig, visit: sqlite3.Row, last_seat: sqlite3.Row | None
) -> dict[str, Any]:
    """What a browser shows between conversations: done, waiting, or ready for the next."""
    if visit["finished_at"]:
        return {
            "phase": "done",
            **config.crowd.model_dump(include={"completion_code", "redirect_url"}),
        }
    if visit["waiting_until"]:
        return {"phase": "waiting"}
    notice = _NOTICES[last_seat["status"]] if last_seat else ""
    if visit["found_nobody"]:
        notice = "No partner is free just now. Try again soon."
    return {
        "phase": "ready",
        "notice": notice,
        "can_start": bool(lobby.options(visit)),
        "can_finish": lobby.may_finish(visit),
    }
