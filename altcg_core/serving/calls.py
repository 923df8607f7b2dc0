"""A request and its answer, in forms that can pass between processes."""

from random import Random
from typing import Any, Literal, NamedTuple

from pydantic_core import to_json

from altcg_core.serving.recorder import ServedList
from altcg_core.serving.service import Reply, Service

Route = Literal["listing", "session", "batch", "new listing", "search"]
_LIST_IDS = Random()


class Call(NamedTuple):
    """One checked request."""

    route: Route
    query: Any
    subject: Any = None
    """The listing's id, or the posted listing."""
    version: str = ""
    """That of the system, as the worker serves it."""
    test: str | None = None
    arm: str | None = None

    @property
    def is_long(self) -> bool:
        """Whether it may take a second: a search reads the whole catalog, and a batch may explain a hundred lists."""
        return self.route == "search" or (self.route == "batch" and self.query.explain)


class Answer(NamedTuple):
    """A reply as JSON, and the lists in it."""

    body: bytes
    lists: list[ServedList]


def answer(service: Service, call: Call) -> Answer:
    live = service.watcher.as_served(call.query.system, call.version)
    match call.route:
        case "listing":
            return packed(call, service.alternatives(live, call.subject, call.query))
        case "session":
            return packed(call, service.for_session(live, call.query))
        case "batch":
            return packed(call, service.for_many(live, call.query))
        case "new listing":
            return packed(call, service.for_new_listing(live, call.subject, call.query))
        case "search":
            return Answer(_json(service.search(live, call.query)), [])


def packed(call: Call, reply: Reply) -> Answer:
    """Gives each list of the reply its id and its arm."""
    query, lists = call.query, []
    for own in reply.get("lists", [reply]):
        own["list_id"] = list_id = f"{_LIST_IDS.getrandbits(128):032x}"
        if call.test:
            own["test"], own["arm"] = call.test, call.arm
        reference = call.subject if call.route == "listing" else own.get("reference_id")
        ids = [alternative["listing_id"] for alternative in own["alternatives"]]
        made = own["system"], own["publication"], own["order"], call.test, call.arm
        lists.append(ServedList(list_id, query.user_id, query.session_id, reference, ids, *made))
    return Answer(_json(reply), lists)


def _json(reply: Reply) -> bytes:
    return to_json(reply, inf_nan_mode="null")
