"""Systems' replies to items: reading them, and keeping them as they are made."""

from jaxdial.replies.reply_files import read_replies
from jaxdial.replies.reply_sets import Item, ReplySet, SystemReply
from jaxdial.replies.writing import write_replies

__all__ = ["Item", "ReplySet", "SystemReply", "read_replies", "write_replies"]
