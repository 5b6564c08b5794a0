"""Made-up replies for the tests of `rate` and `compare`."""

from jaxdial.conversation.dialogues import Context
from jaxdial.corpus import Item, ReplySet, SystemReply


def reply_set(systems, items, prefix=""):
    """Every system's reply to every item. System 2 says "Answer 2 to 7." to "Prompt 7?"."""
    ids = {f"{prefix}{number}": number for number in range(items)}
    return ReplySet(
        {name: Item(name, Context((f"Prompt {number}?",), ())) for name, number in ids.items()},
        {
            f"system-{own}": {name: SystemReply(f"Answer {own} to {n}.") for name, n in ids.items()}
            for own in range(systems)
        },
    )
