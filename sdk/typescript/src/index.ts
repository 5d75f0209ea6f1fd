/** Agents, connectors and senders for chatweir. */

export { Agent, Retry, Run, type AgentOptions, type Handler, type Reply } from "./agent.js";
export { Client, SendError, connect, serve, type ConnectOptions, type ServeOptions } from "./client.js";
export { Connector, NotDispatched, Rejected, type ConnectorOptions, type Op } from "./connector.js";
export { FileError, download, type FileContent } from "./files.js";
export type * from "./types.js";
