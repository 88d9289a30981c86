"""Parsing a request's JSON."""

from typing import Any

import orjson

from measurefit.problems import InputError


def parse_json(body: bytes) -> Any:
    try:
        # Windows programs put a byte-order mark before JSON that they save.
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
