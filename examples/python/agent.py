"""An agent that streams each message back, word by word. Its name in the config is "helper"."""

from collections.abc import AsyncIterator

import chatweir


async def helper(run: chatweir.Run) -> AsyncIterator[str]:
    yield "You said:"  # put your model here
    for word in run.text.split(" "):
        yield " " + word


chatweir.serve(chatweir.Agent("helper", helper))
