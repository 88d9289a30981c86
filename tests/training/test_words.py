from hypothesis import given, strategies

from measurefit.encoding.words import words_of


def test_text_is_cut_into_words_signs_and_numbers():
    expected = {"win", "$", "1000", "a 4-digit number", "now", "!", "x", "7", "a 1-digit number", "y"}
    assert words_of("WIN $1000, now_NOW! x7y") == expected


@given(strategies.text(strategies.characters(max_codepoint=127), min_size=20))
def test_ascii_text_has_the_same_words_beside_other_text(text):
    for each in (text, "a".join(map(chr, range(128)))):
        assert words_of(each) | {"é"} == words_of(each + " é")
