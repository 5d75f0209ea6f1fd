"""The program that sdk/conformance_test.go drives. Its twin is sdk/typescript/test/conformance.ts."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path

import chatweir
from chatweir.types import AgentAnswer, Event, Part


def report(*words: object) -> None:
    print(*words, flush=True)


def shout(run: chatweir.Run) -> str | None:
    return run.text.upper() or None


async def scripted(run: chatweir.Run) -> AsyncIterator[str | AgentAnswer]:
    verb, _, rest = run.text.partition(" ")
    report("started", run.text)
    if run.context["kind"] == "interaction":
        yield "chose " + run.context["interaction"]["id"]
    elif verb == "words":
        for word in rest.split():
            yield word
    elif verb == "ask":
        yield "Sure?"
        yield {"buttons": [{"id": "y", "label": "Yes"}, {"id": "n", "label": "No"}]}
    elif verb == "wait":
        yield "before "
        try:
            while not await asyncio.to_thread(Path(rest).exists):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        except asyncio.CancelledError:
            report("cancelled", run.text)
            raise
        yield "after"
    elif verb == "file":
        content = await chatweir.download(run.media[0])
        yield {"media": [await run.upload(content.upper(), "ü & " + run.media[0]["name"])]}
    elif verb == "huge":
        yield {"text": "x" * (2 << 20)}
    elif verb == "retry":
        raise chatweir.Retry("busy", after=2)
    else:
        raise ValueError("no such verb")


async def send(part: Part) -> str:
    if part["to"] == "gone":
        raise chatweir.Rejected("no_such_chat")
    if part["to"] == "limited":
        raise chatweir.NotDispatched("slow_down", after=2, account=True)
    if part["to"] == "broken":
        raise OSError("https://platform.invalid/secret-token")
    if part["to"] == "slow":
        await asyncio.sleep(3600)
    for media in part.get("media", []):
        content = await chatweir.download(media)
        report("file", part["to"], media["name"], len(content), content[:5].decode())
    if part["text"]:
        report("text", part["to"], part["text"].replace("\n", " "))
    return "id-" + part["key"]


async def reconcile(_: Part) -> None:
    return None


async def receive() -> AsyncIterator[Event]:
    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async for line in lines:
        event: Event = json.loads(line)
        yield event
        report("stored", event["id"])


async def sender() -> None:
    async with chatweir.connect() as client:
        media = await client.upload("chat.main", b"a" * (2 << 20), "big.txt")
        for _ in range(2):
            answer = await client.send("chat.main", to="news", media=[media], idempotency_key="once", wait=True)
            report("answer", answer["status"])
        try:
            await client.send("chat.main", to="gone", text="hello", wait=True)
        except chatweir.SendError as error:
            report("refused", error.answer["status"], error.answer["reason"])


if sys.argv[1] == "agent":
    impatient = chatweir.Agent("impatient", scripted, patience=0.2)
    chatweir.serve(chatweir.Agent("helper", scripted), chatweir.Agent("shout", shout), impatient, drain=2)
elif sys.argv[1] == "connector":
    chatweir.serve(chatweir.Connector("chat.main", send=send, receive=receive, reconcile=reconcile))
else:
    asyncio.run(sender())
