"""A call to the service, and the part of its answer that every later release has to repeat."""

import csv
import hashlib
import io
import re

import pyarrow.parquet as pq
import pytest


def answer(client, call):
    """`call` holds the arguments of a request."""
    response = client.request(**call)
    assert response.is_success, response.text
    kind = response.headers["content-type"].partition(";")[0]
    if kind == "text/html":
        return figures(response.text)
    if kind == "text/csv":
        return hashlib.sha256(repr(list(csv.reader(io.StringIO(response.text)))).encode()).hexdigest()
    if kind == "application/vnd.apache.parquet":
        return pq.read_table(io.BytesIO(response.content)).to_pydict()
    return response.json()


def figures(page):
    """A report's figures of three decimals. Its words and its layout may change."""
    text = re.sub(r"(?s)<(style|svg)\b.*?</\1>|<[^>]*>", " ", page)
    return dict.fromkeys(re.findall(r"\b\d+\.\d{3}\b", text), True)


def without(value, *keys):
    if isinstance(value, dict):
        return {key: without(item, *keys) for key, item in value.items() if key not in keys}
    return [without(item, *keys) for item in value] if isinstance(value, list) else value


def assert_repeats(found, recorded, where):
    """An object may have gained fields, and a float may differ by rounding. Nothing else may."""
    if isinstance(recorded, dict):
        for key, item in recorded.items():
            assert key in found, f"{where} lacks {key}"
            assert_repeats(found[key], item, f"{where}.{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for place, item in enumerate(recorded):
            assert_repeats(found[place], item, f"{where}[{place}]")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-7, abs=1e-7), where
    else:
        assert (type(found), found) == (type(recorded), recorded), where
