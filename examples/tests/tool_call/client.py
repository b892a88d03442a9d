"""Uses the served tools through the Python SDK. The argument is `old` for version 1, or a mode of version 2."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import mcp
from mcp.client import streamable_http

MODE = sys.argv[1]
PROJECT = Path(os.environ["PROJECT"])
PROGRAM = mcp.StdioServerParameters(command=os.environ["PROGRAM"], args=["--mcp", "--shell"], cwd=PROJECT)
HEADERS = {"Authorization": f"Bearer {os.environ['TOKEN']}"}


@asynccontextmanager
async def connect_old(transport):
    over_http = streamable_http.streamablehttp_client(os.environ["URL"], headers=HEADERS)
    streams = mcp.stdio_client(PROGRAM) if transport == "stdio" else over_http
    async with streams as (read, write, *_), mcp.ClientSession(read, write) as session:
        yield session, (await session.initialize()).protocolVersion


@asynccontextmanager
async def connect_new(transport):
    import httpx2

    async def approve(context, question):
        assert "It deletes." in question.message
        return mcp.types.ElicitResult(action="accept", content={"approve": True})

    async with httpx2.AsyncClient(headers=HEADERS, timeout=120) as http:
        over_http = streamable_http.streamable_http_client(os.environ["URL"], http_client=http)
        server = PROGRAM if transport == "stdio" else over_http
        async with mcp.Client(server, mode=MODE, elicitation_callback=approve) as client:
            yield client, client.protocol_version


async def exercise(transport):
    connect = connect_old if MODE == "old" else connect_new
    async with connect(transport) as (client, version):

        async def call(name, arguments, **options):
            return (await client.call_tool(name, arguments, **options)).model_dump(by_alias=True)

        tools = (await client.list_tools()).model_dump(by_alias=True)["tools"]
        assert next(tool for tool in tools if tool["name"] == "write_file")["annotations"]["destructiveHint"]
        await call("write_file", {"path": transport, "content": "low tide\n"})
        assert "low tide" in (await call("read_file", {"path": transport}))["content"][0]["text"]
        assert (await call("read_file", {"path": "../outside"}))["isError"]

        # The command ends only once its progress has arrived.
        async def on_progress(progress, total, message):
            (PROJECT / f"{transport}.seen").write_text(message)

        command = f"echo up; until grep -q up {transport}.seen 2>/dev/null; do sleep .05; done"
        assert not (await call("run_shell", {"command": command}, progress_callback=on_progress))["isError"]

        # Version 1 cannot be asked for an approval.
        await call("delete_file", {"path": transport})
        assert (PROJECT / transport).exists() == (MODE == "old" and transport == "http")
        print(transport, version)


for transport in ["stdio", "http"]:
    asyncio.run(exercise(transport))
