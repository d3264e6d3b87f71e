"""Runs Python for HTTP clients, in one Jupyter kernel that keeps its variables between requests."""
import asyncio
from typing import Any

from fastapi import FastAPI
from jupyter_client import AsyncKernelManager
from pydantic import BaseModel, Field

MAX_OUTPUT = 1 << 20  # characters
INTERRUPT_GRACE = 5  # seconds


class Request(BaseModel):
    code: str
    timeout: float = Field(30, gt=0, le=600)


class Reply(BaseModel):
    output: str = ""
    result: str | None = None
    error: str | None = None

    def add(self, message: dict[str, Any]) -> None:
        kind, content = message["msg_type"], message["content"]
        if kind == "stream":
            self.output += content["text"][:MAX_OUTPUT - len(self.output)]
        elif kind == "execute_result":
            self.result = content["data"].get("text/plain", "")[:MAX_OUTPUT]
        elif kind == "error":
            self.error = f"{content['ename']}: {content['evalue']}"[:MAX_OUTPUT]


class Kernel:
    def __init__(self) -> None:
        self.manager = AsyncKernelManager(kernel_name="python3")
        self.turn = asyncio.Lock()

    async def start(self) -> None:
        await self.manager.start_kernel()
        self.client = self.manager.client()
        self.client.start_channels()
        await self.client.wait_for_ready()

    async def restart(self) -> None:
        await self.manager.restart_kernel(now=True)
        await self.client.wait_for_ready()

    async def collect(self, request_id: str, reply: Reply) -> None:
        while True:
            message = await self.client.get_iopub_msg()
            if message["parent_header"].get("msg_id") != request_id:
                continue
            if message["content"].get("execution_state") == "idle":
                await self.client.get_shell_msg()
                return
            reply.add(message)

    async def execute(self, request: Request) -> Reply:
        reply = Reply()
        async with self.turn:
            request_id = self.client.execute(request.code, allow_stdin=False, stop_on_error=False)
            running = asyncio.create_task(self.collect(request_id, reply))
            await asyncio.wait([running], timeout=request.timeout)
            if running.done():
                return reply
            await self.manager.interrupt_kernel()
            await asyncio.wait([running], timeout=INTERRUPT_GRACE)
            reply.error = "timed out"
            if running.cancel():
                reply.error += "; the variables are lost"
                await self.restart()
        return reply


kernel = Kernel()
app = FastAPI(on_startup=[kernel.start])


@app.post("/execute")
async def execute(request: Request) -> Reply:
    return await kernel.execute(request)


@app.get("/health")
async def health() -> dict[str, bool]:
    return {"alive": await kernel.manager.is_alive()}
