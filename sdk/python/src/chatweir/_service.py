"""What agents and connectors share: subscriptions, tasks, and an orderly stop."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any

import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

if TYPE_CHECKING:
    from .client import Client

log = logging.getLogger("chatweir")

QUEUE_GROUP = "chatweir"
"""Replicas subscribe in this group, so that only one of them gets a request."""


def encode(message: Mapping[str, object]) -> bytes:
    # A lone surrogate, as in a text that was cut inside an emoji, has no UTF-8 form.
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:1000]


class Service:
    """Something that Client.serve runs."""

    _client: "Client"

    def __init__(self) -> None:
        self._intake: list[Subscription] = []
        self._tasks: set[asyncio.Task[None]] = set()

    async def _start(self, client: "Client") -> None:
        """Subscribe."""
        raise NotImplementedError

    async def _run(self) -> None:
        """Do any work that no request asks for. An exception ends Client.serve."""

    async def _stop(self, seconds: float) -> None:
        """Take no more requests, give those under way some seconds to end, and cancel the rest."""
        for subscription in self._intake:
            # Draining hands over what NATS has already sent here. Without a connection there is none.
            with contextlib.suppress(nats.errors.Error, TimeoutError):
                await asyncio.wait_for(subscription.drain(), 1)  # type: ignore[no-untyped-call]
        self._intake.clear()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)

    async def _take(self, subject: str, handle: Callable[[Msg], Awaitable[None]]) -> None:
        """Share the requests on a subject with the other replicas, until the stop."""
        self._intake.append(await self._client.nats.subscribe(self._client.subject(subject), QUEUE_GROUP, handle))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _answer(self, reply: str, message: Mapping[str, object]) -> None:
        """Answer a request. One that is lost with the connection is a time-out to chatweir, which knows what to do."""
        try:
            if reply:
                await self._client.nats.publish(reply, encode(message))
        except nats.errors.MaxPayloadError:
            raise
        except nats.errors.Error as error:
            log.warning("an answer was lost: %s", error)
