"""A system that is asked only for the replies that a journal lacks."""

from collections.abc import Callable, Mapping, Sequence

from jaxdial.replies.journal import Journal, keys_of
from jaxdial.replies.reply_sets import Item, SystemReply
from jaxdial.support.errors import JaxdialError, listed
from jaxdial.systems.asking import Asker
from jaxdial.systems.system import ReplyFailedError, ReplyOrFailure, System

OnFailure = Callable[[Item, ReplyFailedError], None]


class Workload:
    """The `items` that one system is to answer.

    Args:
        name: The system's name.
        system: What replies. It has a signature.
        items: What it answers.
        journal: Holds the replies of an unfinished run, and gets each new one.
        kept: Replies that were made before, by the items' ids.

    Attributes:
        replies: Those that there are so far, by the items' ids.
    """

    def __init__(
        self,
        name: str,
        system: System,
        items: Sequence[Item],
        journal: Journal,
        kept: Mapping[str, SystemReply],
    ) -> None:
        assert system.signature
        self._name, self._system, self._items, self._journal = name, system, items, journal
        self._signature = system.signature
        self.replies = {**kept, **journal.recall(name, self._signature, items)}
        self._served_by = {one.served_by for one in self.replies.values() if one.served_by}
        if len(self._served_by) > 1 and not system.limits.several_models:
            models = listed(sorted(self._served_by))
            raise JaxdialError(
                f"The replies of {name!r} are from the models {models}, which are not mixed. "
                "Pass another --output, or begin again with --overwrite."
            )

    @property
    def missing(self) -> list[Item]:
        """The items that have no reply yet."""
        return [item for item in self._items if item.id not in self.replies]

    async def complete(self, on_progress: Callable[[int], object], on_failure: OnFailure) -> None:
        """Ask for what is missing. `on_progress` gets the number of items in each batch."""
        keys = keys_of(self._name, self._signature, self._items)

        def receive(found: list[tuple[Item, ReplyOrFailure]]) -> None:
            made = {item.id: one for item, one in found if isinstance(one, SystemReply)}
            self._journal.save(self._signature, {keys[name]: one for name, one in made.items()})
            self.replies |= made
            on_progress(len(found))
            for item, one in found:
                if isinstance(one, ReplyFailedError):
                    on_failure(item, one)

        has_answered = any(not one.fault for one in self.replies.values())
        asker = Asker(self._system, min(self._served_by, default=None), has_answered)
        await asker.ask_all(self.missing, receive)
