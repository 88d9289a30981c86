"""Text as the set of words in it. Stored models hold these words, so the rule is part of their format."""

import re

IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
MARKS = "\u0300-\u036f\u0483-\u0489\u0591-\u05c7\u064b-\u065f\u0900-\u0903\u093a-\u094f\u0981-\u0dff"
TOKEN = re.compile(rf"[{IDEOGRAPHS}]|(?:[^\W\d_{IDEOGRAPHS}]+[{MARKS}]*)+|\d+|[$£€¥%!?@]")
_ASCII = list(map(chr, range(128)))
_ONLY_LETTERS = "".join(c.lower() if c.isalpha() else " " for c in _ASCII)
_ONLY_DIGITS = "".join(c if c.isdigit() else " " for c in _ASCII)
_SIGNS = [c for c in _ASCII if TOKEN.fullmatch(c) and not c.isalnum()]


def words_of(text: str) -> set[str]:
    """Runs of letters, without case; single ideographs; a few signs; and numbers, both as they are and by length."""
    if text.isascii():  # The same words as the pattern finds, sooner.
        numbers = text.translate(_ONLY_DIGITS).split()
        words = {*text.translate(_ONLY_LETTERS).split(), *numbers, *filter(text.__contains__, _SIGNS)}
    else:
        words = set(TOKEN.findall(text.casefold()))
        numbers = [word for word in words if word[0].isdigit()]
    words.update(f"a {min(length, 12)}-digit number" for length in set(map(len, numbers)))
    return words
