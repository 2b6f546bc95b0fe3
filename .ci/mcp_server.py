"""mcp_server.py TRANSPORT [PORT]: a server on the official Python SDK, for tests/e2e/mcp_sdks.rs."""

import sys
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("notes", instructions="Notes are short.")


class Order(BaseModel):
    count: int
    wrapped: bool


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
async def order(context: Context[Any, Any]) -> str:
    """Ask the user for an order."""
    answer = await context.elicit("What will it be?", Order)
    return f"ordered {answer.data}" if answer.action == "accept" else answer.action


@server.tool()
async def grow(context: Context[Any, Any]) -> str:
    """Add a tool."""
    server.add_tool(lambda: "grown", name="extra", description="A late tool.")
    await context.session.send_tool_list_changed()
    return "done"


@server.resource("notes://today")
def today() -> str:
    """Today's note."""
    return "Water the plants."


@server.prompt()
def review(file: str, focus: str = "all") -> str:
    """Review a file."""
    return f"Review {file} for {focus}."


if sys.argv[1] == "stdio":
    server.run("stdio")
elif sys.argv[1] == "sse":
    server.run("sse", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
