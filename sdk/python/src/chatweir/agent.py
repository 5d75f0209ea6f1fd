"""An agent is a function or an async generator. This module does the protocol around it."""

import asyncio
import inspect
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from . import files
from ._service import Service, describe, log
from .types import AgentAnswer, CancelRun, Context, Media

if TYPE_CHECKING:
    from .client import Client

_HEARTBEAT_SECONDS = 3
_HEARTBEAT: AgentAnswer = {"delta": "", "heartbeat_ms": 10_000}
"""It tells chatweir after how much silence to take this process for dead."""

_DELTA_CHARACTERS = 64_000
"""The most that one delta holds, so that it fits a NATS message."""

# A finished run is kept this long, and up to this many, in case its answer was lost in a crash of chatweir.
_KEEP_SECONDS = 600
_KEEP_RUNS = 256


class Retry(Exception):
    """Raise it for an error that will pass. The run is tried again, no sooner than `after` seconds."""

    def __init__(self, message: str, after: float = 0) -> None:
        super().__init__(message)
        self.after = after


@dataclass(frozen=True)
class Run:
    """One message to answer."""

    context: Context
    """The whole request."""

    @property
    def text(self) -> str:
        """What the person wrote, or the label of the button that they chose."""
        return self.context["body_for_agent"]

    @property
    def media(self) -> list[Media]:
        """The message's files, for chatweir.download."""
        return self.context.get("media", [])

    async def upload(self, content: bytes | Path, name: str | None = None, content_type: str | None = None) -> Media:
        """Store a file, and return it for the answer's media."""
        return await files.upload(self.context["upload_url"], content, name, content_type)


Reply: TypeAlias = str | AgentAnswer | None
Handler: TypeAlias = Callable[[Run], Reply | Awaitable[Reply] | AsyncIterator[str | AgentAnswer]]


@dataclass
class _Copy:
    """The one execution of a run_id in this process, however many requests name it."""

    attempt: int
    reply: str
    """The subject of the latest request."""
    text: list[str] = field(default_factory=list)
    """All that was streamed, which a repeated request is given again."""
    deltas: int = 0
    """How many numbered deltas the latest request has had."""
    answer: AgentAnswer | None = None
    ended: float = 0
    task: asyncio.Task[None] | None = None
    sending: asyncio.Lock = field(default_factory=asyncio.Lock)


class Agent(Service):
    """Serves the agent of this name, which has `type: nats` in chatweir's config.

    A function returns the reply: a text, a whole answer, or None for silence. A generator yields pieces of text, and
    may also yield answers, whose fields close the reply. A function that is not async runs in a thread.

    A run that is no longer wanted is cancelled. So is one that yields nothing for `patience` seconds, since the
    heartbeats would otherwise keep a hung run alive for ever.
    """

    def __init__(self, name: str, handler: Handler, *, patience: float = 600) -> None:
        super().__init__()
        self.name, self._handler, self._patience = name, handler, patience
        self._blocks = not (inspect.iscoroutinefunction(handler) or inspect.isasyncgenfunction(handler))
        self._running: dict[str, _Copy] = {}
        self._finished: dict[str, _Copy] = {}
        self._cancels: Subscription | None = None

    async def _start(self, client: "Client") -> None:
        self._client = client
        # Any replica may have the run, so all of them hear a cancel, also while they drain.
        self._cancels = await client.nats.subscribe(client.subject(f"cancel.{self.name}"), cb=self._on_cancel)
        await self._take(f"agent.{self.name}", self._on_request)
        await self._take(f"ping.{self.name}", self._on_ping)

    async def _stop(self, seconds: float) -> None:
        await super()._stop(seconds)
        if self._cancels and not self._client.nats.is_closed:
            await self._cancels.unsubscribe()

    async def _on_ping(self, message: Msg) -> None:
        await self._answer(message.reply, {"status": "ok"})

    async def _on_cancel(self, message: Msg) -> None:
        cancel: CancelRun = json.loads(message.data)
        copy = self._running.get(cancel["run_id"])
        if copy and copy.task and cancel.get("attempt", copy.attempt) >= copy.attempt:
            del self._running[cancel["run_id"]]
            copy.reply = ""
            copy.task.cancel()

    async def _on_request(self, message: Msg) -> None:
        context: Context = json.loads(message.data)
        run_id = context["run_id"]
        self._forget_old_runs()
        if copy := self._running.get(run_id) or self._finished.get(run_id):
            await self._join(copy, context["attempt"], message.reply)
            return
        copy = self._running[run_id] = _Copy(context["attempt"], message.reply)
        copy.task = self._spawn(self._execute(copy, Run(context)))

    async def _join(self, copy: _Copy, attempt: int, reply: str) -> None:
        """Give a repeated request what the copy has said so far, and from now on the rest."""
        async with copy.sending:
            copy.attempt, copy.reply, copy.deltas = attempt, reply, 0
            await self._answer(reply, _HEARTBEAT)
            await self._send_deltas(copy, "".join(copy.text))
            if copy.answer is not None:
                await self._send_closing(copy, copy.answer)

    def _forget_old_runs(self) -> None:
        for run_id, copy in list(self._finished.items()):
            if len(self._finished) <= _KEEP_RUNS and time.monotonic() - copy.ended < _KEEP_SECONDS:
                break
            del self._finished[run_id]

    async def _execute(self, copy: _Copy, run: Run) -> None:
        run_id = run.context["run_id"]
        await self._answer(copy.reply, _HEARTBEAT)
        beating = asyncio.create_task(self._beat(copy))
        try:
            answer = await self._call_handler(copy, run)
            async with copy.sending:
                await self._send_closing(copy, answer)
                if "error" not in answer and self._running.get(run_id) is copy:
                    copy.answer, copy.ended = answer, time.monotonic()
                    self._finished[run_id] = copy
        except asyncio.CancelledError:
            # After a cancel from chatweir there is no subject to answer on. After a stop, another replica takes over.
            await self._answer(copy.reply, {"error": "the agent was stopped in mid-run", "retry": True})
            raise
        except Retry as retry:
            passing: AgentAnswer = {"error": describe(retry), "retry": True, "retry_after_ms": int(retry.after * 1000)}
            await self._answer(copy.reply, passing)
        except Exception as error:
            log.exception("the run %s failed", run_id)
            await self._answer(copy.reply, {"error": describe(error)})
        finally:
            beating.cancel()
            if self._running.get(run_id) is copy:
                del self._running[run_id]

    async def _beat(self, copy: _Copy) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            await self._answer(copy.reply, _HEARTBEAT)

    async def _call_handler(self, copy: _Copy, run: Run) -> AgentAnswer:
        silence = asyncio.timeout(self._patience)
        try:
            async with silence:
                result = await asyncio.to_thread(self._handler, run) if self._blocks else self._handler(run)
                if isinstance(result, AsyncIterator):
                    return await self._stream(copy, result, silence)
                reply: object = await result if isinstance(result, Awaitable) else result
        except TimeoutError:
            if silence.expired():
                raise Retry(f"the agent said nothing for {self._patience:g} s") from None
            raise
        if isinstance(reply, str):
            return {"text": reply}
        if reply is not None and not isinstance(reply, dict):
            raise TypeError(f"an agent returns a str, a dict or None, or is an async generator; got {type(reply)}")
        return cast(AgentAnswer, reply or {})

    async def _stream(
        self, copy: _Copy, pieces: AsyncIterator[str | AgentAnswer], silence: asyncio.Timeout
    ) -> AgentAnswer:
        answer: AgentAnswer = {}
        try:
            async for piece in pieces:
                silence.reschedule(asyncio.get_running_loop().time() + self._patience)
                if isinstance(piece, str):
                    async with copy.sending:
                        copy.text.append(piece)
                        await self._send_deltas(copy, piece)
                    await asyncio.sleep(0)  # a generator that never waits must not starve pings and cancels
                else:
                    answer.update(piece or {})
        finally:
            if isinstance(pieces, AsyncGenerator):
                await pieces.aclose()
        return answer

    async def _send_deltas(self, copy: _Copy, text: str) -> None:
        for start in range(0, len(text), _DELTA_CHARACTERS):
            await self._answer(copy.reply, {"delta": text[start : start + _DELTA_CHARACTERS], "seq": copy.deltas})
            copy.deltas += 1

    async def _send_closing(self, copy: _Copy, answer: AgentAnswer) -> None:
        await self._answer(copy.reply, {**answer, "deltas": copy.deltas} if copy.deltas else answer)
