"""Messages for a driver that is not installed, and for a server that fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from altcg_core.data.reading.connections.urls import lost_password_hint, redacted_url, scrubbed
from altcg_core.errors import AltcgError
from altcg_core.runtime.extras import missing_extras

CONNECT_SECONDS = 5
"""How long a server has to accept a connection."""
_LONGEST_CAUSE = 400


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turns a failed import into a message that names the optional extra to install."""
    try:
        yield
    except ImportError:
        raise missing_extras([extra], purpose) from None


@contextmanager
def explained_failures(action: str, url: str) -> Iterator[None]:
    """Turns whatever a driver raises into an `AltcgError` that gives the cause, and no secret."""
    try:
        yield
    except AltcgError:
        raise
    except Exception as error:  # Each driver has its own exceptions, and some are plain `Exception`s.
        cause = " ".join(scrubbed(str(error) or type(error).__name__, url).split())[:_LONGEST_CAUSE].rstrip(".")
        error.args = (cause,)  # A log may show the chain of exceptions.
        raise AltcgError(f"Cannot {action} {redacted_url(url)}: {cause}.{lost_password_hint(url)}") from None
