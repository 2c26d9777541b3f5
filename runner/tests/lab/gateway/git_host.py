"""A code host: git_host.py ADDRESS CERTIFICATE TOKEN, in a folder of bare repositories.

Git is served by the real `git http-backend`, and LFS from memory. All but LFS objects need the token.
"""

import base64
import http.server
import json
import os
import ssl
import subprocess
import sys

address, certificate, token = sys.argv[1:]
large_files = {}


class Host(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        body = self.body()
        path, _, query = self.path.partition("?")
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if not login.endswith(f":{token}"):
            self.answer(401, headers=[("WWW-Authenticate", 'Basic realm="git"')])
        elif "/info/lfs/" in path:
            self.serve_lfs(*path.rsplit("/", 1), body)
        else:
            self.serve_git(path, query, body)

    def serve_lfs(self, folder, name, body):
        if name == "batch":
            batch = json.loads(body)
            for file in batch["objects"]:
                link = {"href": f"https://{self.headers['Host']}{folder}/{file['oid']}"}
                file.update(authenticated=True, actions={batch["operation"]: link})
            self.answer(200, json.dumps(batch).encode(), [("Content-Type", "application/vnd.git-lfs+json")])
        elif self.command == "PUT":
            large_files[name] = body
            self.answer(200)
        else:
            self.answer(200 if name in large_files else 404, large_files.get(name, b""))

    def serve_git(self, path, query, body):
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=variables, stdout=subprocess.PIPE, check=False)
        head, _, rest = output.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        headers.pop("Content-Length", None)
        self.answer(int(headers.pop("Status", "200")[:3]), rest, headers.items())

    do_GET = do_POST = do_PUT = serve


server = http.server.ThreadingHTTPServer((address, 443), Host)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(certificate)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
