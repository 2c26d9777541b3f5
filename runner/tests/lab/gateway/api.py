"""A server that wants the real token: api.py ADDRESS CERTIFICATE TOKEN, in a folder with repo.git.

It serves that repository, a stream that ends only once /release is asked for, and a WebSocket echo.
"""

import base64
import hashlib
import http.server
import ssl
import sys
import threading

address, certificate, token = sys.argv[1:]
released = threading.Event()
WEBSOCKET_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Api(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def has_token(self):
        scheme, _, value = self.headers.get("Authorization", "").partition(" ")
        if self.path.startswith("/repo.git"):
            return scheme == "Basic" and base64.b64decode(value).decode().endswith(f":{token}")
        return (scheme, value) == ("Bearer", token)

    def head(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def do_GET(self):
        if not self.has_token():
            self.head(401, WWW_Authenticate='Basic realm="api"', Content_Length="0")
        elif self.path == "/stream":
            self.head(200, Transfer_Encoding="chunked", Content_Type="text/event-stream")
            self.wfile.write(b"6\r\nfirst\n\r\n")
            released.wait()
            self.wfile.write(b"5\r\nlast\n\r\n0\r\n\r\n")
        elif self.path == "/release":
            released.set()
            self.head(200, Content_Length="0")
        elif self.path == "/socket":
            digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_SALT).encode()).digest()
            self.head(
                101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=base64.b64encode(digest).decode()
            )
            self.wfile.write(self.rfile.readline().upper())
            self.close_connection = True
        else:
            super().do_GET()


server = http.server.ThreadingHTTPServer((address, 443), Api)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(certificate)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
