from html.parser import HTMLParser

from measurefit.report.page import render_report
from tests.problems import Workshop, churn

MARKUP = '"><blink onclick="x">'


def test_users_text_stays_text_in_a_report(tmp_path):
    frame = churn(200).replace({"basic": f"level{MARKUP}", "yes": f"label{MARKUP}"})
    model = Workshop(tmp_path).train(frame.add_suffix(MARKUP), f"churned{MARKUP}", params={"C": 100})
    parser, tags, texts = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(render_report(model, f"name{MARKUP}").text)
    assert "blink" not in tags
    for start in ("name", "churned", "tenure", "level", "label"):
        assert start + MARKUP in "".join(texts)
