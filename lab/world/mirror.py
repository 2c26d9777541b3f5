"""Static sites of the lab's internet, over HTTPS: mirror.py ADDRESS CERTIFICATE FOLDER

Each name is served from FOLDER/NAME.
"""

import http.server
import ssl
import sys


class Files(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path: str) -> str:
        self.directory = f"{sys.argv[3]}/{self.headers['host'].replace('/', '')}"
        return super().translate_path(path)


server = http.server.ThreadingHTTPServer((sys.argv[1], 443), Files)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[2])
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
