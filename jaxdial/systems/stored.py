"""Replies that were made before, as a system."""

from collections.abc import Sequence

from jaxdial.replies.reply_sets import Item, ReplySet, SystemReply
from jaxdial.systems.system import AskingLimits, ReplyFailedError, ReplyOrFailure, System


class StoredSystem(System):
    """Looks up the replies of the system `name` in `stored`."""

    limits = AskingLimits(batch_size=2**31, misses_to_give_up=None, several_models=True)

    def __init__(self, stored: ReplySet, name: str) -> None:
        self.signature, self.settings = None, {"kind": "file"}
        self._stored, self._name = stored, name

    def replies_to(self, items: Sequence[Item]) -> dict[str, SystemReply]:
        """Those that it has, by the ids of `items`."""
        own = self._stored.replies[self._name]
        matches = self._stored.matching(items).items()
        return {name: own[stored] for name, stored in matches if stored in own}

    async def answer(self, items: Sequence[Item]) -> list[ReplyOrFailure]:
        replies, missing = self.replies_to(items), ReplyFailedError("the file has no such reply")
        return [replies.get(item.id, missing) for item in items]
