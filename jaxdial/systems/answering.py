"""Systems as `compare` asks them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxdial.replies.reply_sets import Item, ReplySet, SystemReply
from jaxdial.systems.asking import Asker, Deliver
from jaxdial.systems.listing import Compared
from jaxdial.systems.loading import load_systems
from jaxdial.systems.stored import StoredSystem
from jaxdial.systems.system import ReplyFailedError, ReplyOrFailure, System

Outcome = ReplyOrFailure


class Answerer:
    def __init__(self, system: System) -> None:
        self.system, self.signature = system, system.signature

    async def answer(self, items: Sequence[Item], deliver: Deliver) -> None:
        def plain(reply: ReplyOrFailure) -> ReplyOrFailure:
            if isinstance(reply, ReplyFailedError):
                return reply
            kept = [{k: v for k, v in one.items() if v is not None} for one in reply.candidates]
            return SystemReply(reply.text, tuple(kept) if kept[1:] else (), *reply[2:4])

        await Asker(self.system).ask_all(
            items, lambda found: deliver([(item, plain(reply)) for item, reply in found])
        )


class StoredAnswerer(Answerer):
    def __init__(self, stored: ReplySet | StoredSystem, system: str = "") -> None:
        own = stored if isinstance(stored, StoredSystem) else StoredSystem(stored, system)
        super().__init__(own)
        self.replies_to = own.replies_to

    async def answer(self, items: Sequence[Item], deliver: Deliver) -> None:
        replies = self.replies_to(items)
        deliver([(item, replies[item.id]) for item in items if item.id in replies])


def load_answerers(
    systems: Iterable[Compared], folder: Path, encoding: str | None = None
) -> dict[str, Answerer]:
    return {
        name: StoredAnswerer(one) if isinstance(one, StoredSystem) else Answerer(one)
        for name, one in load_systems(systems, folder, encoding).items()
    }
