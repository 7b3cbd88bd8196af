"""FastMCP's client-side code mode, which is a library around its MCP client. The arguments start the upstream."""

import asyncio
import json
import sys
import time

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.experimental.client.code_mode import CodeModeClient


async def answer(code_mode, request):
    began = time.perf_counter()
    reply = await code_mode.call_tool_mcp("execute", {"code": request["source"]})
    ms = (time.perf_counter() - began) * 1000
    text = reply.content[0].text
    print(json.dumps({"id": request["id"], "ms": ms, "result": text if reply.is_error else json.loads(text)}), flush=True)


async def main():
    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    client = Client(StdioTransport(sys.argv[1], sys.argv[2:]))
    async with CodeModeClient(client, max_tool_calls=None) as code_mode, asyncio.TaskGroup() as tasks:
        async for line in lines:
            tasks.create_task(answer(code_mode, json.loads(line)))


asyncio.run(main())
