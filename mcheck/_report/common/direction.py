"""Keeps lines of code in order when they hold Hebrew, Arabic or another right-to-left script.

Unicode lays out whatever stands between two such words from right to left as well. That would turn
`'a' -> 'b'` round, and with it the members of a list and a dict's keys and values.
"""

from __future__ import annotations

import re

_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
_LEFT_TO_RIGHT = "\u200e"

# What is read as one phrase: a whole string or message, with its punctuation, or else a run of words.
# The page's script uses the same pattern, so it keeps to what JavaScript understands too.
PHRASE = (
    rf"""(?:^|(?<=['"])){_LETTER}[^'"A-Za-z<>=\[\]{{}}\u2192\n]*(?=['"]|$)"""
    rf"|{_LETTER}(?:[ _0-9]*{_LETTER})*[_0-9]*"
)


def in_order(text: str) -> str:
    """The text, with an invisible left-to-right mark wherever a phrase would draw in what is around it."""
    if text.isascii():
        return text

    def marked(phrase: re.Match[str]) -> str:
        before, after = text[: phrase.start()], text[phrase.end() :]
        sets_direction = bool(before or after) and not any(map(str.isalpha, before))
        draws_in = re.match(f"[^A-Za-z]*?(?:[0-9]|{_LETTER})", after) is not None
        return _LEFT_TO_RIGHT * sets_direction + phrase[0] + _LEFT_TO_RIGHT * draws_in

    return re.sub(PHRASE, marked, text)
