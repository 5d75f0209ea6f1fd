"""A connector carries a platform's messages to chatweir, and tells the truth about each send."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from nats.aio.msg import Msg

from ._service import Service, describe, log
from .types import ConnectorAnswer, Event, Part, Typing

if TYPE_CHECKING:
    from .client import Client


class Rejected(Exception):
    """Raise it when the platform will never take this part. The code is one word, such as no_such_chat."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


class NotDispatched(Exception):
    """Raise it only when nothing can be visible, since the part is then sent again.

    `after` is the wait, in seconds, that the platform asks for. `account` says that no send can work for now.
    """

    def __init__(self, code: str, *, after: float = 0, account: bool = False) -> None:
        super().__init__(code)
        self.code, self.after, self.account = code, after, account


Op: TypeAlias = Callable[[Part], Awaitable[str | int | ConnectorAnswer | None]]
"""It makes one try, and returns the platform's id of the message, a whole answer, or None if there is no id."""


class Connector(Service):
    """Serves an account, written as channel.account, that has `connector: nats` in chatweir's config.

    An op's exception other than Rejected and NotDispatched is reported as unknown: the message may be visible.
    `reconcile` returns None when it can't tell, and raises NotDispatched only after a complete search.

    `receive` is an async generator of events. It is resumed once its event is on chatweir's disk, so the line after
    the yield may acknowledge to the platform. While `ready` returns False, chatweir holds its sends back.
    """

    def __init__(
        self,
        account: str,
        *,
        send: Op,
        receive: Callable[[], AsyncIterator[Event]] | None = None,
        edit: Op | None = None,
        delete: Op | None = None,
        react: Op | None = None,
        reconcile: Op | None = None,
        typing: Callable[[Typing], Awaitable[None]] | None = None,
        ready: Callable[[], bool] = lambda: True,
    ) -> None:
        super().__init__()
        self.account, self._receive, self._typing, self._ready = account, receive, typing, ready
        self._ops = {"send": send, "edit": edit, "delete": delete, "react": react, "reconcile": reconcile}

    async def _start(self, client: "Client") -> None:
        self._client = client
        prefix = "out." + client.address(self.account)
        for name, op in self._ops.items():
            if op:
                await self._take(f"{prefix}.{name}", partial(self._on_op, name, op))
        await self._take(f"{prefix}.typing", self._on_typing)
        await self._take(f"{prefix}.ping", self._on_ping)

    async def _run(self) -> None:
        if self._receive:
            async for event in self._receive():
                await self._client.publish(self.account, event)

    async def _on_ping(self, message: Msg) -> None:
        if self._ready():
            await self._answer(message.reply, {"status": "ok"})

    async def _on_typing(self, message: Msg) -> None:
        async def show(typing: Callable[[Typing], Awaitable[None]]) -> None:
            try:
                await asyncio.wait_for(typing(json.loads(message.data)), 10)
            except Exception as error:
                log.warning("typing failed: %s", describe(error))

        if self._typing:
            self._spawn(show(self._typing))

    async def _on_op(self, name: str, op: Op, message: Msg) -> None:
        async def answer() -> None:
            await self._answer(message.reply, await _attempt(name, op, json.loads(message.data)))

        self._spawn(answer())


async def _attempt(name: str, op: Op, part: Part) -> ConnectorAnswer:
    seconds_left = (datetime.fromisoformat(part["deadline"]) - datetime.now(UTC)).total_seconds()
    if seconds_left <= 0:
        # To reconcile, not_dispatched would claim that a search found nothing.
        return {"status": "unknown" if name == "reconcile" else "not_dispatched", "code": "deadline"}
    try:
        result = await asyncio.wait_for(op(part), seconds_left)
    except Rejected as refusal:
        return {"status": "rejected", "code": refusal.code}
    except NotDispatched as failure:
        answer: ConnectorAnswer = {"status": "not_dispatched", "code": failure.code}
        if failure.after:
            answer["retry_after_ms"] = int(failure.after * 1000)
        if failure.account:
            answer["scope"] = "account"
        return answer
    except Exception as error:
        log.exception("%s of the delivery %s may or may not have had its effect", name, part["delivery_id"])
        # Only the type goes to chatweir: an HTTP library's message may hold an address with the bot's token.
        return {"status": "unknown", "error": type(error).__name__}
    if result is None:
        return {"status": "unknown" if name == "reconcile" else "sent"}
    return result if isinstance(result, dict) else {"status": "sent", "message_id": str(result)}
