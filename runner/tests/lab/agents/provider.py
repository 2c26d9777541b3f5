"""Scripted OAuth servers of Anthropic, OpenAI and Google, in front of the scripted model.

    provider.py ADDRESS CERTIFICATE_AND_KEY LOG

Every token has "REAL" in it. A refresh token can be spent once, and a second try ends its login. The tokens of a
login are about to expire, and the model takes only those of a refresh. It is careless on purpose: it takes any
spelling of a token endpoint, compresses unasked, and repeats what it is sent.
"""

import base64
import gzip
import json
import re
import secrets
import sys
import threading
import time
import urllib.parse

from model_api import CREDENTIAL_HEADERS, Json, Model, google, serve

SCOPE = "user:inference user:profile"
LOCK = threading.Lock()
# Each token with its login. These are from before the server started.
REFRESH = {f"REAL-stored-refresh-{number}": f"stored-{number}" for number in range(9)}
ACCESS: dict[str, str] = {}
SPENT: set[str] = set()
ENDED: set[str] = set()
RENEWED: set[str] = set()
SEEN = [""]


def token(prefix: str = "") -> str:
    return f"{prefix}REAL-{secrets.token_hex(20)}"


def jwt(lifetime: int) -> str:
    account = {"chatgpt_plan_type": "pro", "chatgpt_account_id": "account-1", "chatgpt_user_id": "user-1"}
    claims = {"exp": int(time.time()) + lifetime, "email": "ada@example.com", "https://api.openai.com/auth": account}
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in ({"alg": "RS256"}, claims)]
    return ".".join([*(part.rstrip("=") for part in parts), token()])


def note(event: str) -> None:
    with open(sys.argv[3], "a") as log:
        log.write(event + "\n")


class Provider(Model):
    def do_GET(self) -> None:
        self.record()
        self.answer(b"")

    def body(self) -> bytes:
        return super().body() if {"content-length", "transfer-encoding"} & {it.lower() for it in self.headers} else b""

    def answer(self, body: bytes) -> None:
        path = urllib.parse.unquote(self.path.split("?")[0]).lower().rstrip("/")
        sent = next((self.headers[name] for name in CREDENTIAL_HEADERS if name in self.headers), "")
        credential = sent.removeprefix("Bearer ")
        if path.endswith("/echo"):
            text = f"{self.headers}{body.decode()} before: {SEEN[0]}"
            SEEN[0] = sent or SEEN[0]
            return self.packed(200, {"text": text, "encoded": base64.b64encode(text.encode()).decode()})
        if path.endswith("/hello"):
            return self.packed(200, {})
        if path.endswith("/deviceauth/usercode"):
            return self.plain({"device_auth_id": "device-1", "user_code": "ABCD-1234", "interval": "1"})
        if path.endswith("/deviceauth/token"):
            return self.plain({"authorization_code": "good", "code_challenge": "c", "code_verifier": "v"})
        if path.endswith(("/token", "/revoke")):
            is_json = body.startswith(b"{")
            return self.grant(json.loads(body) if is_json else dict(urllib.parse.parse_qsl(body.decode())))
        if credential not in ACCESS or ACCESS[credential] in ENDED:
            return self.reply(401, "application/json", json.dumps({"error": {"message": f"bad token {sent}"}}))
        return self.serve_user(path, credential, body)

    def serve_user(self, path: str, credential: str, body: bytes) -> None:
        if path.endswith("/create_api_key"):
            return self.packed(200, {"raw_key": self.new_key()})
        if path.endswith("/session"):
            return self.packed(200, {"access_token": token()})
        if path.endswith("/accounts/check"):
            routing = {"workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}
            return self.plain({"accounts": [{"id": "account-1", **routing}]})
        if path == "/tokeninfo":
            return self.plain({"expires_in": 3600, "scope": SCOPE})
        if path.endswith(":loadcodeassist"):
            return self.plain({"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "project-1"})
        if path.endswith("/oauth/profile"):
            organization = {"uuid": "organization-1", "organization_type": "claude_max"}
            return self.plain({"account": {"uuid": "user-1", "email": "ada@example.com"}, "organization": organization})
        if "upgrade" in self.headers:
            # Codex then goes on without a WebSocket at once.
            return self.reply(426, "application/json", "{}")
        if self.command != "POST" or not re.search("(/messages|/responses|generatecontent)$", path):
            return self.reply(404, "application/json", "{}")
        if credential not in RENEWED:
            return self.reply(401, "application/json", '{"error": {"message": "the token has expired"}}')
        if path.startswith("/v1internal"):
            events = "".join(f"data: {json.dumps({'response': it})}\n\n" for it in google(json.loads(body)))
            return self.reply(200, "text/event-stream", events)
        return super().answer(body)

    def new_key(self) -> str:
        key = token("sk-ant-api03-")
        ACCESS[key] = key
        RENEWED.add(key)
        return key

    def grant(self, form: Json) -> None:
        if self.path.endswith("/revoke"):
            ENDED.add(REFRESH.get(form.get("token", ""), ""))
            note(f"revoked {form.get('token')}")
            return self.plain({})
        if "REAL" in form.get("subject_token", ""):
            return self.plain({"access_token": self.new_key()})
        if form.get("code") in ("good", "console"):
            note("logged in")
            return self.issue(secrets.token_hex(8), 30, "org:create_api_key" if form["code"] == "console" else SCOPE)
        if form.get("assertion") == "own":
            return self.plain({"access_token": "for-a-service-account"})
        spent = form.get("refresh_token", "")
        with LOCK:
            if spent in SPENT:
                note("spent twice")
                ENDED.add(REFRESH[spent])
            is_good = spent in REFRESH and REFRESH[spent] not in ENDED
            if is_good and not self.is_google():
                SPENT.add(spent)
        if not is_good or form.get("scope") == "bad":
            return self.packed(400, {"error": "invalid_grant", "error_description": json.dumps(form)})
        note("refreshed")
        # Long enough for a second refresh to come meanwhile.
        time.sleep(1)
        return self.issue(REFRESH[spent], 86400, SCOPE)

    def is_google(self) -> bool:
        return "google" in self.headers["host"]

    def issue(self, login: str, lifetime: int, scope: str) -> None:
        is_openai, is_refresh = "openai" in self.headers["host"], lifetime > 30
        access, refresh = jwt(lifetime) if is_openai else token("sk-ant-oat01-"), token("1//")
        ACCESS[access], REFRESH[refresh] = login, login
        if is_refresh:
            RENEWED.add(access)
        answer = {"access_token": access, "token_type": "Bearer", "expires_in": lifetime, "scope": scope}
        if not (is_refresh and self.is_google()):
            answer["refresh_token"] = refresh
        if is_openai or self.is_google():
            answer["id_token"] = jwt(lifetime)
        self.packed(200, answer, cookie=access)

    def plain(self, answer: Json) -> None:
        self.reply(200, "application/json", json.dumps(answer))

    def packed(self, status: int, answer: Json, cookie: str = "") -> None:
        packed = gzip.compress(json.dumps(answer).encode())
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-encoding", "gzip")
        self.send_header("content-length", str(len(packed)))
        self.send_header("set-cookie", f"session={cookie or self.headers['authorization']}")
        self.end_headers()
        self.wfile.write(packed)


serve(Provider)
