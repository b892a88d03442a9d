"""A server on the official Python SDK, old or new. Arguments: stdio, or sessions|stateless and a port."""

import os
import socket
import sys

import anyio
import uvicorn

try:
    from mcp.server.mcpserver import Context, MCPServer
except ImportError:
    from mcp.server.fastmcp import Context, FastMCP as MCPServer

mode = sys.argv[1]
server = MCPServer("peer", log_level="CRITICAL")
is_old = not hasattr(Context, "notify_tools_changed")


def log(event):
    with open("log", "a") as file:
        file.write(event + "\n")


@server.tool()
def add(a: int, b: int) -> dict[str, int]:
    return {"sum": a + b}


@server.tool()
async def count(ctx: Context) -> str:
    await ctx.report_progress(1, 2, "half")
    return "counted"


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "new", name="extra")
    await ctx.session.send_tool_list_changed()
    if not is_old:
        await ctx.notify_tools_changed()
    return "grown"


@server.tool()
async def wait() -> str:
    log("waiting")
    try:
        await anyio.sleep_forever()
    finally:
        log("cancelled")


@server.tool()
def crash() -> str:
    log("crash")
    os._exit(3)


@server.resource("note://fixed")
def fixed() -> str:
    return "fixed"


@server.resource("note://by/{name}")
def by(name: str) -> str:
    return f"by {name}"


if mode == "stdio":
    server.run()
else:
    if is_old:
        server.settings.stateless_http = mode == "stateless"
        app = server.streamable_http_app()
    else:
        app = server.streamable_http_app(stateless_http=mode == "stateless")
    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
