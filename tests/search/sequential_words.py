"""Idea-beam's choice of one token in plain Python, on words as text."""

import math
import re
from collections import Counter
from typing import NamedTuple


class Piece(NamedTuple):
    """What a token writes. `stem` is its word so far, and empty if it adds none of five letters."""

    stem: str = ""
    continues: bool = False
    is_function_word: bool = False
    is_everyday: bool = False


class NumberedWords:
    """Without a tokenizer, each token is a word."""

    def piece(self, before, token):
        return Piece(chr(0x4E00 + token))

    def opens_sentence(self, before):
        return not before


class SpeltWords:
    """For ASCII `spellings` with one word at most in each."""

    def __init__(self, spellings):
        self.spellings = spellings
        self.small = [text[1:] for text in spellings if re.fullmatch(" [a-z]+", text)]
        self.common = min(300, len(spellings) // 160)

    def text(self, tokens):
        return "".join(self.spellings[token] or "\n" for token in tokens)

    def opens_sentence(self, before):
        return bool(re.search(r"(^|[.!?\n])\s*$", self.text(before)))

    def piece(self, before, token):
        lead, letters = re.match(r"(\W*)(\w*)", self.spellings[token]).groups()
        begun = "" if lead else re.search(r"\w*\Z", self.text(before))[0]
        if not letters or len(begun) >= 5:
            return Piece(continues=bool(letters))
        word = begun + letters
        is_small = word[0].islower()
        is_common = not begun and word.lower() in self.small[: self.common]
        is_common &= is_small or (self.opens_sentence(before) and len(word) > 1)
        is_function_word = is_common or (is_small and len(word) <= 2)
        is_everyday = word in self.small[: 8 * self.common]
        return Piece(word.lower()[:5], bool(begun), is_function_word, is_everyday)


def _holds(stems, stem):
    is_plural = len(stem) > 3 and not stem[0].isdigit() and stem[:-1] in stems
    return is_plural or any(one.startswith(stem) for one in stems)


class IdeaChoice:
    def __init__(self, strategy, eos, words, prompt):
        self.strategy, self.eos, self.words, self.prompt = strategy, eos, words, prompt
        self.asked = {words.piece(prompt[:n], token).stem for n, token in enumerate(prompt)}
        self.avoided = {x[:5] for text in strategy.avoid for x in re.findall(r"\w+", text.lower())}
        self.said = [set() for _ in range(strategy.iterations)]
        self.has_idea, self.written = set(), Counter()

    def is_content(self, reply, token, piece):
        stem, known = piece.stem, self.asked | self.said[reply]
        if not stem or token in self.eos or piece.is_function_word:
            return False
        return stem[0].isdigit() or not (_holds(known, stem) if stem[3:] else stem in known)

    def holders(self, reply, stem):
        others = sum(_holds(said, stem) for other, said in enumerate(self.said) if other != reply)
        return others + len(self.said) * _holds(self.avoided, stem)

    def choose(self, reply, tokens, allowed):
        """One of `allowed`, which are (token, log_prob)."""
        strategy, before = self.strategy, (*self.prompt, *tokens)
        options = sorted(allowed, key=lambda option: -option[1])[:64]
        first, highest = options[0]
        pieces = {token: self.words.piece(before, token) for token, _ in options}
        shares = {token: math.exp(log_prob - highest) for token, log_prob in options}
        content = {x for x, piece in pieces.items() if self.is_content(reply, x, piece)}
        is_sure = first in content and 1 / sum(shares[x] for x in content) > strategy.certainty
        is_fork = first in content and not is_sure
        must_answer = is_fork and not self.words.opens_sentence(before)

        def is_within_reach(option):
            token, piece = option[0], pieces[option[0]]
            if token not in content:
                return not must_answer and shares[token] >= strategy.min_p
            is_rival = is_fork and reply not in self.has_idea
            is_rival &= piece.continues == pieces[first].continues
            is_rival &= not piece.continues or piece.stem[0].isdigit()
            return shares[token] >= min(strategy.min_p, strategy.idea_min_p if is_rival else 1)

        def value(option):
            token, log_prob = option
            run = (*tokens[-3:], token)
            repeats = sum(tokens[n : n + 4] == run for n in range(len(tokens) - 3))
            log_prob -= 0.3 * strategy.idea_penalty * math.log(1 + repeats)
            if is_sure:
                return log_prob
            if token not in content:
                return log_prob - 0.2 * math.log(1 + self.written[(*tokens, token)])
            penalty = strategy.idea_penalty * (0.3 if reply in self.has_idea else 1)
            return log_prob - penalty * math.log(1 + self.holders(reply, pieces[token].stem))

        token, log_prob = max(filter(is_within_reach, options), key=value)
        stem, continues, _, is_everyday = pieces[token]
        if must_answer and not (continues or is_everyday or self.holders(reply, stem)):
            self.has_idea.add(reply)
        if token not in self.eos:
            self.said[reply].add(stem)
        self.written[(*tokens, token)] += 1
        return token, log_prob
