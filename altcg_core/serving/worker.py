"""One worker of the service: it gives each call its A/B arm, answers it or hands it to the slow lane, and logs it."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from typing import Any

from altcg_core.ab_tests.design import AbTest
from altcg_core.data.reading.events import LOGGED_OUT
from altcg_core.data.served_log import ServedLog
from altcg_core.serving.answers import UnavailableError
from altcg_core.serving.calls import Answer, Call, Route, packed
from altcg_core.serving.lanes import ProcessLane, ThreadLane
from altcg_core.serving.metrics import Metrics
from altcg_core.serving.queries import Filters
from altcg_core.serving.recorder import Recorder, day_of
from altcg_core.serving.service import Reply, Service

_SHARE_FOR_LONG_CALLS = 0.25


class Worker:
    """All that one process of the service does, below HTTP. `clock` dates the served log and the A/B tests."""

    def __init__(
        self, service: Service, lane: ProcessLane | ThreadLane | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        self.service, self._watcher, self._clock = service, service.watcher, clock
        self._lane, self._slow_calls = lane or ThreadLane(service), Counter[bool]()
        self._opening: asyncio.Future[None] | None = None
        self.metrics = Metrics(service.watcher, self.problems)
        log, watcher = ServedLog(service.watcher.home), service.watcher
        self._recorder = Recorder(log, lambda: watcher.settings.log_seconds, self.metrics.lost.inc)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """It listens at once, so that it is seen to be alive. Calls wait until the live lists are open."""
        with self._recorder.writing(), ExitStack() as watching:
            opening = asyncio.create_task(asyncio.to_thread(watching.enter_context, self._watcher.watching()))
            self._opening = opening
            try:
                async with self._lane.running():
                    yield
            finally:
                await opening

    async def answer(self, route: Route, query: Any, subject: Any = None) -> bytes:
        """The reply to a checked request, as JSON."""
        if self._opening and not self._opening.done():
            await asyncio.shield(self._opening)
        now, settings = self._clock(), self._watcher.settings
        test = arm = None
        if settings.ab_tests and route != "search":
            query, test, arm = self._assigned(query, now)
        live = self._watcher.of(query.system)
        call = Call(route, query, subject, live.version, test, arm)
        if route == "listing" and (reply := self.service.lookup(live, subject, query)):
            answer = packed(call, reply)
        else:
            answer = await self._in_slow_lane(call, settings.max_slow_calls)
        for served in answer.lists:
            self.metrics.lists(served.order).inc()
            if test:
                self.metrics.arms(test, arm).inc()
            if test or (settings.log and query.log):
                self._recorder.add(now, served)
        return answer.body

    def why_not_ready(self) -> str | None:
        """None once it can answer every kind of call for the default system."""
        if self._opening and not self._opening.done():
            return "The live lists are being opened."
        if self._watcher.default not in self._watcher.live:
            return "There are no live lists that can be read. /health says why."
        return None if self._lane.has_lists else "The slow lane is starting, or warming up."

    async def health(self) -> Reply:
        if self._opening:
            await asyncio.shield(self._opening)
        await self._lane.started()
        systems = {
            system: {"publication": p.name, "cutoff": p.cutoff, "listings": len(p.catalog), "reranks": bool(p.reranker)}
            for system, p in ((system, live.publication) for system, live in self._watcher.live.items())
        }
        problems, running = self.problems(), self._test_of(self._clock())
        status = "waiting" if not systems else "stale" if problems else "ok"
        about = {"default_system": self._watcher.default, "systems": systems, "test": running and running[0]}
        return {"status": status, "problems": problems, **about}

    def problems(self) -> dict[str, str]:
        """The cause of each thing that is not as it should be."""
        own = {"the served log": self._recorder.problem, "the slow lane": self._lane.problem}
        if (running := self._test_of(self._clock())) and (missing := self._unserved(running[1])):
            own["the A/B test"] = f"{running[0]} is paused, because {missing[0]} has no live lists."
        return self._watcher.problems | {subject: problem for subject, problem in own.items() if problem}

    def _test_of(self, now: float) -> tuple[str, AbTest] | None:
        today, tests = day_of(now), self._watcher.settings.ab_tests
        return next(((name, test) for name, test in tests.items() if test.start <= today < test.end), None)

    def _unserved(self, test: AbTest) -> list[str]:
        return [arm.system for arm in test.arms.values() if arm.system not in self._watcher.live]

    def _assigned(self, query: Filters, now: float) -> tuple[Filters, str | None, str | None]:
        """The query as its arm changes it, the test and the arm. A call that chooses its own order is in no test."""
        traveller = query.user_id or (query.session_id and LOGGED_OUT + query.session_id)
        is_open = traveller and query.log and not query.system and getattr(query, "rerank", True)
        if traveller and is_open and (running := self._test_of(now)) and not self._unserved(running[1]):
            name, test = running
            if arm := test.arm_of(name, traveller):
                own = test.arms[arm]
                return query.model_copy(update={"system": own.system, "rerank": own.rerank}), name, arm
        return query, None, None

    async def _in_slow_lane(self, call: Call, most: int) -> Answer:
        if self._slow_calls[call.is_long] >= (max(1, int(most * _SHARE_FOR_LONG_CALLS)) if call.is_long else most):
            raise UnavailableError("Too many such calls are waiting (serving.max_slow_calls). Try again in a second.")
        self._slow_calls[call.is_long] += 1
        try:
            return await self._lane.answer(call)
        finally:
            self._slow_calls[call.is_long] -= 1
