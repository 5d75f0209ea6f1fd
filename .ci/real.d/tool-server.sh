# The built-in agent's tools on MCP's reference server, as a command and over HTTP.
cached mcp-everything from_npm @modelcontextprotocol/server-everything
real_tests '^TestRealToolServer' ./agents/openai
