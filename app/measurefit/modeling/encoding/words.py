"""Text as the set of words in it. Stored models hold these words, so the rule is part of their format."""

import re

IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
MARKS = "\u0300-\u036f\u0483-\u0489\u0591-\u05c7\u064b-\u065f\u0900-\u0903\u093a-\u094f\u0981-\u0dff"
TOKEN = re.compile(rf"[{IDEOGRAPHS}]|(?:[^\W\d_{IDEOGRAPHS}]+[{MARKS}]*)+|\d+|[$£€¥%!?@]")


def words_of(text: str) -> set[str]:
    """Runs of letters, without case; single ideographs; a few signs; and numbers, both as they are and by length."""
    words = set(TOKEN.findall(text.casefold()))
    return words.union([f"a {min(len(word), 12)}-digit number" for word in words if word[0].isdigit()])
