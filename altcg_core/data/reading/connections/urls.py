"""URLs whose secrets stay in the environment.

A URL names an environment variable as `${NAME}`. A password that is written out in a URL is moved into the
environment of this process and its children, and `${NAME}` takes its place, so that settings can be stored and logged.
"""

import copy
import hashlib
import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote

from altcg_core.errors import AltcgError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_MOVED = "ALTCG_SECRET_"
# People paste passwords that hold @, / or # unescaped, so one runs to the last @, unless that is in a parameter.
_PASSWORD = re.compile(
    r"^(?P<lead>[\w+.-]+://[^:/?\[]*:)(?!\d+(/[^?@]*)?\?)(?P<secret>((?!\?\w+=).)+(?=@)|[^@]+(?=@))", re.DOTALL
)
_PARAMETER = re.compile(
    r"(?P<lead>[?&;][\w.]*(pass|pwd|secret|token|key|sig|credential)[\w.]*=)(?P<secret>[^&]+)", re.I
)


def is_url(text: str) -> bool:
    """Whether this is a URL, or a variable that holds one, rather than a plain path."""
    return bool(re.match(r"[A-Za-z][\w+.-]*://", text) or _VARIABLE.match(text))


def redacted_url(url: str) -> str:
    """The URL with `***` for each password or token that it spells out. It is safe to show."""
    return _with_secrets_replaced(url, lambda _lead, _secret: "***")


def storable_url(url: str) -> str:
    """The URL with a variable for each secret that it spells out. The variables are set in this process."""

    def moved(lead: str, secret: str) -> str:
        # The name does not depend on the secret, so a new password is no change of settings.
        name = _MOVED + hashlib.sha256(f"{redacted_url(url)} {lead}".encode()).hexdigest()[:8].upper()
        os.environ[name] = unquote(secret)
        return f"${{{name}}}"

    return _with_secrets_replaced(url, moved)


def without_secrets(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of unparsed settings that is safe to store and log: each table's and sink's URL is a `storable_url`."""
    safe = copy.deepcopy(dict(settings))
    tables = [safe.get("input"), safe.get("sinks")]
    for table in tables:
        if isinstance(table, dict):
            table |= {name: storable_url(value) for name, value in table.items() if isinstance(value, str)}
            tables += table.values()
    return safe


def resolved_url(url: str) -> str:
    """The URL with its variables filled in. It may hold secrets, so it goes to a driver and nowhere else."""
    secrets = [found.span("secret") for pattern in (_PASSWORD, _PARAMETER) for found in pattern.finditer(url)]

    def value(variable: re.Match[str]) -> str:
        name = variable[1]
        # A password that an earlier command moved is gone, but the driver may have its own, as in PGPASSWORD.
        if name not in os.environ and not name.startswith(_MOVED):
            raise AltcgError(f"{redacted_url(url)} needs the environment variable {name}, which is not set.")
        is_secret = any(start <= variable.start() < stop for start, stop in secrets)
        return quote(os.environ.get(name, ""), safe="") if is_secret else os.environ[name]

    return _with_secrets_replaced(_VARIABLE.sub(value, url), lambda _lead, secret: quote(unquote(secret), safe=""))


def scrubbed(message: str, url: str) -> str:
    """Another library's message about this URL, without the URL's secrets or those of the drivers' own variables."""
    full = resolved_url(url)
    secrets = {found["secret"] for pattern in (_PASSWORD, _PARAMETER) for found in pattern.finditer(full)}
    secrets |= {unquote(secret) for secret in secrets}
    secrets |= {value for name, value in os.environ.items() if re.match("PGPASSWORD|(AWS|AZURE)_.*(KEY|TOKEN)", name)}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "***")
    return message


def lost_password_hint(url: str) -> str:
    """What to do when the URL's password was given to an earlier command, and so was not stored."""
    lost = [name for name in _VARIABLE.findall(url) if name.startswith(_MOVED) and name not in os.environ]
    if not lost:
        return ""
    return f" altcg never stores a password: set {lost[0]} to it, or name a variable in the URL, as ${{DB_PASSWORD}}."


def _with_secrets_replaced(url: str, replace: Callable[[str, str], str]) -> str:
    def replaced(found: re.Match[str]) -> str:
        lead, secret = found["lead"], found["secret"]
        return lead + (secret if _VARIABLE.fullmatch(secret) else replace(lead, secret))

    return _PARAMETER.sub(replaced, _PASSWORD.sub(replaced, url)) if is_url(url) else url
