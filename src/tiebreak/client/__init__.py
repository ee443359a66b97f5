"""What talks to a server from outside it: the HTTP client, the prompt runtime, imports and the MCP server."""
