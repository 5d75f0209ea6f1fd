"""Agents, connectors and senders for chatweir."""

from . import types
from .agent import Agent, Retry, Run
from .client import Client, SendError, connect, serve
from .connector import Connector, NotDispatched, Rejected
from .files import FileError, download

__all__ = [
    "Agent",
    "Client",
    "Connector",
    "FileError",
    "NotDispatched",
    "Rejected",
    "Retry",
    "Run",
    "SendError",
    "connect",
    "download",
    "serve",
    "types",
]
