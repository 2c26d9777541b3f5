"""A scripted model behind the APIs of Anthropic, OpenAI and Google.

    model_api.py ADDRESS CERTIFICATE_AND_KEY LOG

Told to "write WORD", it has the agent put that word in result.txt, and then says "task complete".
Told to "remember WORD", it has Claude call that tool of the MCP server `notes`.
Each request is appended to LOG with the credential that it carried. It runs until its input ends.
"""

import http.server
import json
import re
import ssl
import sys
import threading
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
DONE = "task complete"
TOOL_RESULTS = ('"tool_result"', '"function_call_output"', '"custom_tool_call_output"', '"functionResponse"')
CREDENTIAL_HEADERS = ("x-api-key", "x-goog-api-key", "authorization")


def task(request: Json, verb: str = "write") -> str | None:
    """The word that is still to be written."""
    text = json.dumps(request)
    words = re.findall(verb + r" (marker-[\w-]+)", text)
    return words[-1] if words and not any(result in text for result in TOOL_RESULTS) else None


def command(request: Json, tool: str) -> str | None:
    word = task(request)
    return f"echo {word} > result.txt" if word and f'"name": "{tool}"' in json.dumps(request) else None


def anthropic(request: Json) -> Iterator[Json]:
    return anthropic_turn(request, command(request, "Bash"), DONE)


def anthropic_turn(request: Json, shell: str | None, last_word: str) -> Iterator[Json]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "usage": usage}
    block: Json = {"type": "text", "text": ""}
    delta: Json = {"type": "text_delta", "text": last_word}
    if shell:
        block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": shell})}
    elif (word := task(request, "remember")) and '"name": "mcp__notes__remember"' in json.dumps(request):
        block = {"type": "tool_use", "id": "toolu_1", "name": "mcp__notes__remember", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"word": word})}
    stop_reason = "tool_use" if block["type"] == "tool_use" else "end_turn"
    yield {"type": "message_start", "message": {**message, "content": []}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}
    yield {"type": "message_stop"}


def openai_responses(request: Json) -> Iterator[Json]:
    content = [{"type": "output_text", "text": DONE, "annotations": []}]
    item: Json = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
    if shell := command(request, "exec"):
        script = f"await tools.exec_command({json.dumps({'cmd': shell})})"
        item = {"type": "custom_tool_call", "call_id": "1", "namespace": "functions", "name": "exec", "input": script}
    response = {"id": "resp_1", "created_at": 1, "model": request["model"]}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": {**response, "output": [item], "usage": usage}}


def openai_chat(request: Json) -> Iterator[Json]:
    """Aider has no tools: it reads whole files out of the answer."""
    word = task(request)
    text = f"result.txt\n```\n{word}\n```\n{DONE}" if word and "tools" not in request else DONE
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "delta" if request.get("stream") else "message": message, "finish_reason": "stop"}
    yield {"id": "chat_1", "created": 1, "model": request["model"], "choices": [choice]}


def google(request: Json) -> Iterator[Json]:
    shell = command(request, "run_shell_command")
    part = {"functionCall": {"name": "run_shell_command", "args": {"command": shell}}} if shell else {"text": DONE}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


ROUTES = {
    "/v1/messages": anthropic,
    "/responses": openai_responses,
    "/chat/completions": openai_chat,
    "enerateContent": google,
}


class Model(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.record()
        self.reply(200 if self.path.endswith("/hello") else 404, "application/json", "{}")

    def do_POST(self) -> None:
        body = self.body()
        self.record()
        if b"/run/hole/refused" in body:
            with open(sys.argv[3], "a") as log:
                log.write("told of refusals\n")
        self.answer(body)

    def answer(self, body: bytes) -> None:
        path = self.path.split("?")[0]
        script = next((script for ending, script in ROUTES.items() if path.endswith(ending)), None)
        if script is None:
            return self.reply(404, "application/json", "{}")
        request = json.loads(body)
        events = list(script(request))
        if not (request.get("stream") or "alt=sse" in self.path):
            return self.reply(200, "application/json", json.dumps(events[-1]))
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))
        return self.reply(200, "text/event-stream", stream)

    def body(self) -> bytes:
        if "content-length" in self.headers:
            return self.rfile.read(int(self.headers["content-length"]))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def record(self) -> None:
        credential = next((self.headers[name] for name in CREDENTIAL_HEADERS if name in self.headers), None)
        with open(sys.argv[3], "a") as log:
            log.write(f"{self.command} {self.headers['host']}{self.path} {credential}\n")

    def reply(self, status: int, content_type: str, text: str) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def serve(handler: type[Model]) -> None:
    server = http.server.ThreadingHTTPServer((sys.argv[1], 443), handler)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[2])
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("listening", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    serve(Model)
