"""Access control: the checks on Host, Origin and keys that come before every route."""

import base64
import hashlib
import hmac
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from measurefit.api.problems import problem
from measurefit.service.settings import Settings, is_loopback

PUBLIC_PATHS = re.compile(r"/(healthz|readyz|v2/health/(live|ready)|docs|openapi\.json|docs-assets/.*)")
PREDICT_KEY_CALLS = re.compile(r"POST /v1/models/[^/]+/predict|(GET|POST) /v2(/.*)?")
BROWSER_PAGES = re.compile(r"/|/v1/models/[^/]+/report")


class AccessControl:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._has_keys = app, settings.has_keys
        self._full_keys, self._predict_keys = _digests(settings.api_keys), _digests(settings.predict_keys)
        self._accepted_host: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if origin is not None and origin.lower() not in (b"http://" + host.lower(), b"https://" + host.lower()):
            return problem(403, "The request's Origin is another site, and no web page may call this service.")
        if not self._has_keys:
            return self._refuse_foreign_host(host)
        return None if PUBLIC_PATHS.fullmatch(scope["path"]) else self._refuse_key(scope, headers)

    def _refuse_key(self, scope: Scope, headers: dict[bytes, bytes]) -> Response | None:
        key = hashlib.sha256(_key_in(headers.get(b"authorization", b""))).digest()
        if _is_among(key, self._full_keys):
            return None
        if _is_among(key, self._predict_keys):
            allowed = PREDICT_KEY_CALLS.fullmatch(f"{scope['method']} {scope['path']}")
            return None if allowed else problem(403, "This key may only predict. Use one of MEASUREFIT_API_KEYS.")
        if BROWSER_PAGES.fullmatch(scope["path"]) or b"text/html" in headers.get(b"accept", b""):
            challenge = {"WWW-Authenticate": 'Basic realm="measurefit", charset="UTF-8"'}
            return problem(401, "Sign in with any user name, and an API key as the password.", challenge)
        detail = "The key is missing or wrong. Send it as 'Authorization: Bearer KEY'."
        return problem(401, detail, {"WWW-Authenticate": "Bearer"})

    def _refuse_foreign_host(self, host: bytes) -> Response | None:
        """Without keys, a page could reach the service by pointing its own name at the loopback address."""
        if host == self._accepted_host:
            return None
        with suppress(ValueError):
            if is_loopback(urlsplit("//" + host.decode()).hostname or ""):
                self._accepted_host = host
                return None
        return problem(403, "Without keys the Host must be localhost. Set MEASUREFIT_API_KEYS to use another name.")


def _key_in(authorization: bytes) -> bytes:
    scheme, _, credentials = authorization.strip().partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(credentials).partition(b":")
            return password or user
    return credentials.strip() if scheme.lower() == b"bearer" else b""


def _digests(keys: Iterable[SecretStr]) -> list[bytes]:
    """Digests are of one length, so comparing them reveals not even the length of a key."""
    return [hashlib.sha256(key.get_secret_value().encode(errors="surrogateescape")).digest() for key in keys]


def _is_among(digest: bytes, digests: list[bytes]) -> bool:
    return sum(hmac.compare_digest(digest, other) for other in digests) > 0
