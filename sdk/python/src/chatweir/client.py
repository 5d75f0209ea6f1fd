"""The connection to chatweir: it publishes events, sends messages, and runs agents and connectors."""

import asyncio
import contextlib
import json
import os
import re
import signal
import time
import urllib.parse
import uuid
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, Unpack, cast

import nats
import nats.errors
from nats.aio.client import Client as NATS

from . import files
from ._service import Service, describe, encode, log
from .types import Event, Media, SendAnswer, SendRequest

_ANSWER_SECONDS = 5
_SEND_ANSWER_SECONDS = 20
"""A send request may wait for a takeover, and then for its platform."""
_SEND_RETRY_SECONDS = 60
_DRAIN_SECONDS = 10


class SendError(Exception):
    """A send request was refused, failed, or is in doubt. Repeating it with the same key sends nothing twice."""

    def __init__(self, answer: SendAnswer, idempotency_key: str) -> None:
        super().__init__(": ".join(filter(None, [answer["status"], answer.get("reason"), answer.get("error")])))
        self.answer, self.idempotency_key = answer, idempotency_key


class Client:
    """chatweir.connect makes one. To use a NATS connection of your own, make it yourself."""

    def __init__(self, connection: NATS, namespace: str = "chatweir") -> None:
        self.nats, self.namespace = connection, namespace

    def subject(self, rest: str) -> str:
        return f"{self.namespace}.{rest}"

    @staticmethod
    def address(account: str) -> str:
        """Return an account as subjects have it."""
        if not re.fullmatch(r"[\w-]+\.[\w-]+", account, re.ASCII):
            raise ValueError(f"{account!r} is no account; write it as channel.account")
        return account.lower()

    async def publish(self, account: str, event: Event) -> None:
        """Return once the event is on disk, however long that takes. chatweir drops a repeat by the event's id."""
        subject, data = "raw." + self.address(account), encode(event)
        for pause in _pauses():
            acknowledgement = await self._request(subject, data)
            if "seq" in acknowledgement and "error" not in acknowledgement:
                return
            log.warning("an event is not stored yet, and is offered again: %s", acknowledgement.get("error"))
            await asyncio.sleep(pause)

    async def send(self, account: str, **request: Unpack[SendRequest]) -> SendAnswer:
        """Send a message that answers none, once, through any restart. With wait=True, return when it has ended."""
        subject = "send." + self.address(account)
        key = str(request.get("idempotency_key") or uuid.uuid4())
        # It is stored first and awaited second, so that an outage is not taken for a long wait.
        answer = await self._send(subject, {**request, "idempotency_key": key, "wait": False})
        while request.get("wait") and answer["status"] == "queued":
            later = await self._send(subject, {**request, "idempotency_key": key})
            answer = answer if later.get("reason") == "unavailable" else later
        if answer["status"] not in ("queued", "sent", "suppressed"):
            raise SendError(answer, key)
        return answer

    async def _send(self, subject: str, request: SendRequest) -> SendAnswer:
        deadline, pauses = time.monotonic() + _SEND_RETRY_SECONDS, _pauses()
        while True:
            answer = await self._request(subject, encode(request), _SEND_ANSWER_SECONDS)
            if "status" not in answer:
                answer |= {"status": "unknown", "reason": "unavailable", "payload_outcomes": []}
            if answer.get("reason") != "unavailable" or time.monotonic() > deadline:
                return cast(SendAnswer, answer)
            await asyncio.sleep(next(pauses))

    async def upload(
        self, account: str, content: bytes | Path, name: str | None = None, content_type: str | None = None
    ) -> Media:
        """Store a file on an account, and return it for the media of a send or an event."""
        place = await self._request("upload." + self.address(account), b"")
        if "upload_url" not in place:
            raise files.FileError(place["error"])
        return await files.upload(place["upload_url"], content, name, content_type)

    async def _request(self, subject: str, data: bytes, seconds: float = _ANSWER_SECONDS) -> dict[str, Any]:
        """Return the answer to a request, or an object with an error if none came and another try may bring one."""
        try:
            message = await self.nats.request(self.subject(subject), data, seconds)
        except (nats.errors.NoRespondersError, nats.errors.OutboundBufferLimitError, TimeoutError) as error:
            return {"error": f"chatweir gave no answer on {self.subject(subject)} ({error})"}
        return cast(dict[str, Any], json.loads(message.data))

    async def serve(
        self, *services: Service, until: asyncio.Event | None = None, drain: float = _DRAIN_SECONDS
    ) -> None:
        """Run agents and connectors until SIGTERM or SIGINT, or until an event is set if one is given.

        Work under way then gets `drain` seconds to end. A run that needs longer is handed back to chatweir.
        """
        loop, stop = asyncio.get_running_loop(), until or asyncio.Event()
        signals = [] if until else [signal.SIGTERM, signal.SIGINT]
        background: list[asyncio.Task[None]] = []

        def stop_on_failure(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and task.exception():
                stop.set()

        try:
            for number in signals:
                with contextlib.suppress(NotImplementedError):  # Windows cancels this task on Ctrl-C instead
                    loop.add_signal_handler(number, stop.set)
            for service in services:
                await service._start(self)
                background.append(asyncio.create_task(service._run()))
                background[-1].add_done_callback(stop_on_failure)
            await stop.wait()
        finally:
            for number in signals:
                with contextlib.suppress(NotImplementedError):
                    loop.remove_signal_handler(number)  # so that a second signal ends the process at once
            for task in background:
                task.cancel()
            await asyncio.gather(*(service._stop(drain) for service in services))
        for outcome in await asyncio.gather(*background, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome


def _pauses() -> Iterator[float]:
    pause = 0.1
    while True:
        yield pause
        pause = min(2 * pause, 2)


@contextlib.asynccontextmanager
async def connect(url: str | None = None, *, namespace: str = "chatweir", **options: Any) -> AsyncIterator[Client]:
    """Connect to chatweir's NATS, at NATS_URL by default. It waits for the server, and outlasts its restarts.

    The URL is nats://[USER:PASSWORD@]HOST:PORT, or several with commas. Other options go to nats.connect.
    """

    async def on_error(error: Exception) -> None:
        log.warning("NATS: %s", describe(error))

    servers = [server.strip() for server in (url or os.environ.get("NATS_URL") or "127.0.0.1:4222").split(",")]
    addresses = [urllib.parse.urlsplit(server if "://" in server else "nats://" + server) for server in servers]
    settings: dict[str, Any] = {"max_reconnect_attempts": -1, "reconnect_time_wait": 0.5, "error_cb": on_error}
    user, password = addresses[0].username, addresses[0].password
    if user and password:
        user, password = urllib.parse.unquote(user), urllib.parse.unquote(password)
        # chatweir lets a user get answers only under an inbox of its own name.
        settings |= {"user": user, "password": password, "inbox_prefix": f"_INBOX_{user}"}
    connection = await nats.connect([address.geturl() for address in addresses], **settings | options)
    try:
        yield Client(connection, namespace)
    finally:
        with contextlib.suppress(nats.errors.Error, TimeoutError):
            await connection.flush(1)
        await connection.close()


def serve(
    *services: Service, url: str | None = None, namespace: str = "chatweir", drain: float = _DRAIN_SECONDS
) -> None:
    """Connect, and run agents and connectors until SIGTERM or SIGINT. It is all that most programs need."""

    async def main() -> None:
        async with connect(url, namespace=namespace) as client:
            await client.serve(*services, drain=drain)

    asyncio.run(main())
