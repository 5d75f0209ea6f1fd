# The built-in agent's tools on MCP's reference server, as a command and over
# HTTP. Then MCP's conformance suite, on that client and on chatweir's own /mcp.
cached node22 from_conda 'nodejs>=22' # The suite needs it.
cached mcp-everything from_npm @modelcontextprotocol/server-everything@2026.8
cached mcp-conformance from_npm @modelcontextprotocol/conformance@0.1
real_tests '^TestReal(ToolServer|MCP)' ./agents/openai ./e2e
