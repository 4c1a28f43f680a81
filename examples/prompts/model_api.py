"""A stand-in for a language model's API, in OpenAI's style, that keeps a ledger of what it bills.

Like a real one, it sometimes fails, and sometimes answers in prose and bills for that too.
`GET /ledger` gives its totals.

    python model_api.py [PORT [SECONDS_PER_CALL]]
"""

import asyncio
import json
import random
import re
import sys
from contextlib import suppress
from typing import Any

DOLLARS_PER_MILLION = {"prompt_tokens": 0.15, "completion_tokens": 0.60}
POSITIVE = re.compile(r"love|great|perfect")

ledger = {"calls": 0, "tokens": 0, "dollars": 0.0}
luck = random.Random(1)


def complete(request: dict[str, Any]) -> tuple[int, Any]:
    if "messages" not in request:  # Any other record is accepted, which the benchmark relies on.
        return 200, {"id": luck.getrandbits(32), **request}
    if luck.random() < 0.01:
        return 503, {"error": {"message": "The model is overloaded.", "type": "server_error"}}
    texts = [message["content"] for message in request["messages"]]
    label = "positive" if POSITIVE.search(texts[-1]) else "negative"
    answer = json.dumps({"label": label})
    if luck.random() < 0.04:
        answer = f"Certainly! On the whole, I would call this review {label}."
    usage = {
        "prompt_tokens": sum(4 + len(text) // 4 for text in texts),
        "completion_tokens": min(len(answer) // 3, request["max_tokens"]),
    }
    ledger["calls"] += 1
    ledger["tokens"] += (total := sum(usage.values()))
    ledger["dollars"] += sum(usage[name] * DOLLARS_PER_MILLION[name] for name in usage) / 1e6
    choice = {"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
    return 200, {"choices": [choice], "usage": usage | {"total_tokens": total}}


async def serve(port: int, call_s: float) -> None:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                status, reply = 200, ledger
                if length := re.search(rb"content-length: *(\d+)", head, re.IGNORECASE):
                    status, reply = complete(json.loads(await reader.readexactly(int(length[1]))))
                    await asyncio.sleep(call_s)
                body = json.dumps(reply).encode()
                writer.write(
                    b"HTTP/1.1 %d \r\nContent-Type: application/json\r\n"
                    b"Content-Length: %d\r\n\r\n%b" % (status, len(body), body)
                )
        writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", port, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    port, call_s = [*sys.argv[1:], *("8002", "0.5")[len(sys.argv) - 1 :]]
    asyncio.run(serve(int(port), float(call_s)))
