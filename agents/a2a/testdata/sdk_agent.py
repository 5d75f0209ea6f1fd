"""An agent on the official Python SDK's A2A server.

Usage: sdk_agent.py PORT. Each new task adds a line to tasks.txt, waits for a file named
release, and then asks a question, whose answer it repeats.
"""

import asyncio
import sys
from pathlib import Path

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from starlette.applications import Starlette


class Executor(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = context.current_task or new_task_from_user_message(context.message)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        if context.current_task:
            await updater.add_artifact([new_text_part(f"Booked for {context.get_user_input()}.")])
            await updater.complete()
            return
        with open("tasks.txt", "a", encoding="utf-8") as tasks:
            print(task.id, file=tasks)
        await event_queue.enqueue_event(task)
        await updater.start_work()
        await updater.add_artifact([new_text_part("Looking. ")], artifact_id="answer")
        while not Path("release").exists():
            await asyncio.sleep(0.05)
        await updater.add_artifact([new_text_part("Found one.")], artifact_id="answer", append=True)
        await updater.requires_input(updater.new_agent_message([new_text_part("Which day?")]))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


port = int(sys.argv[1])
card = AgentCard(
    name="tables",
    capabilities=AgentCapabilities(streaming=True),
    supported_interfaces=[AgentInterface(url=f"http://127.0.0.1:{port}/", protocol_binding="JSONRPC", protocol_version="1.0")],
)
handler = DefaultRequestHandler(agent_executor=Executor(), task_store=InMemoryTaskStore(), agent_card=card)
uvicorn.run(Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]), port=port)
