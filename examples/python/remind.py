"""A sender. It writes first, and the agent knows of the message when the person answers."""

import asyncio

import chatweir


async def main() -> None:
    async with chatweir.connect() as client:
        await client.send("terminal.main", to="you", text="Time for tea.", wait=True)


asyncio.run(main())
