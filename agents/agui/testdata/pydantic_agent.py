"""A Pydantic AI agent over AG-UI, with a scripted model and a tool that needs approval.

Usage: pydantic_agent.py PORT. Each refund adds a line to refunds.txt.
"""

import sys
from collections.abc import AsyncIterator

import uvicorn
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.messages import ModelMessage, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, DeltaToolCalls, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route


async def model(messages: list[ModelMessage], _: AgentInfo) -> AsyncIterator[str | DeltaToolCalls]:
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        yield f"The tool said: {last.content}"
    elif "refund" in str(last):
        yield {0: DeltaToolCall(name="refund", json_args='{"order": 7}')}
    else:
        yield "I have read "
        yield f"{len(messages)} messages."


agent = Agent(FunctionModel(stream_function=model), output_type=[str, DeferredToolRequests])


@agent.tool_plain(requires_approval=True)
def refund(order: int) -> str:
    with open("refunds.txt", "a", encoding="utf-8") as refunds:
        print(order, file=refunds)
    return f"refunded {order}"


async def run(request: Request) -> Response:
    return await AGUIAdapter.dispatch_request(request, agent=agent)


uvicorn.run(Starlette(routes=[Route("/", run, methods=["POST"])]), port=int(sys.argv[1]))
