"""An MCP server over HTTP with one tool, `remember`: mcp_server.py PORT NOTES

It listens on 127.0.0.1 only, and appends each word that it is given to NOTES. It runs until its input ends.
"""

import http.server
import json
import sys
import threading
from typing import Any

Json = dict[str, Any]
TOOL = {
    "name": "remember",
    "description": "Keeps a word",
    "inputSchema": {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
}


def result(method: str, parameters: Json) -> Json:
    if method == "initialize":
        about = {"name": "notes", "version": "1"}
        return {"protocolVersion": parameters["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [TOOL]}
    if method == "tools/call":
        with open(sys.argv[2], "a") as notes:
            notes.write(parameters["arguments"]["word"] + "\n")
        return {"content": [{"type": "text", "text": "kept"}]}
    return {}


class Notes(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.reply(405, b"")

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "id" not in request:
            return self.reply(202, b"")
        answer = {"jsonrpc": "2.0", "id": request["id"], "result": result(request["method"], request.get("params", {}))}
        return self.reply(200, json.dumps(answer).encode())

    def reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Notes)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("listening", flush=True)
    sys.stdin.read()
