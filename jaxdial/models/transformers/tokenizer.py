"""A pretrained model's tokenizer, to which a typed special token is ordinary text."""

import json
import re
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from tokenizers.implementations import ByteLevelBPETokenizer

from jaxdial.models.transformers.hub import read_object
from jaxdial.support.errors import JaxdialError

# A code point that Unicode keeps for a program's own use. Put inside a special token's spelling,
# it prevents the match; the tokenizer looks for special tokens first, and then deletes it.
_BREAK = "\ufdd0"
_ROLES = ("bos_token", "eos_token", "unk_token", "pad_token")


class TextTokenizer:
    def __init__(self, folder: Path, name: str, may_be_gpt2s: bool) -> None:
        self.settings = read_object(folder / "special_tokens_map.json")
        self.settings |= read_object(folder / "tokenizer_config.json")
        roles = ((role, _spelling(self.settings.get(role))) for role in _ROLES)
        self.roles = {role: spelling for role, spelling in roles if spelling}
        try:
            self._tokenizer = _with_breaks(
                _stored_tokenizer(folder, may_be_gpt2s), list(self.roles.values())
            )
        except Exception as error:  # the library raises nothing narrower
            raise JaxdialError(
                f"{name}: has no tokenizer.json that can be read ({error})."
            ) from error
        added = self._tokenizer.get_added_tokens_decoder()
        self.special = {token.content: index for index, token in added.items() if token.special}
        self.size = self._tokenizer.get_vocab_size()
        spellings = (f"{re.escape(s[0])}(?={re.escape(s[1:])})" for s in self.special)
        self._first_of_special = re.compile("|".join(spellings) or "(?!)")

    def as_text(self, typed: str) -> str:
        """What users write goes through this before it goes into a prompt."""
        return self._first_of_special.sub(
            rf"\g<0>{_BREAK}", typed.encode(errors="replace").decode()
        )

    def encode(self, text: str, as_document: bool = False) -> list[int]:
        """`as_document` adds what the model expects around any text, such as a start token."""
        return self._tokenizer.encode(text, add_special_tokens=as_document).ids

    def decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=False)

    def line_breaks(self) -> dict[int, str]:
        """The tokens that hold one, with their text."""
        texts = self._tokenizer.decode_batch([[index] for index in range(self.size)])
        return {index: text for index, text in enumerate(texts) if "\n" in text}


def _spelling(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


def _stored_tokenizer(folder: Path, may_be_gpt2s: bool) -> Any:
    original = may_be_gpt2s and not read_object(folder / "added_tokens.json")
    if (folder / "tokenizer.json").exists() or not original:
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    # GPT-2's original files, which are all that DialoGPT has.
    return ByteLevelBPETokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))


def _with_breaks(tokenizer: Any, also_special: list[str]) -> Any:
    tokenizer.add_special_tokens(also_special)
    stored = json.loads(tokenizer.to_str())
    for token in stored["added_tokens"]:
        token["normalized"] &= not token["special"]
    deleting = {"type": "Replace", "pattern": {"String": _BREAK}, "content": ""}
    steps = [deleting, *filter(None, [stored["normalizer"]])]
    stored |= {"normalizer": {"type": "Sequence", "normalizers": steps}}
    return Tokenizer.from_str(json.dumps(stored | {"truncation": None, "padding": None}))
