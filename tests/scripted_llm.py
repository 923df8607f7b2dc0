"""An OpenAI-compatible server on loopback that answers as it is told to."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANGLES = ("for a weekend", "for couples", "for business", "for friends", "for a romantic break", "for a solo trip")
ANGLES += ("for two people", "to relax in", "base to explore", "with comfort", "for a holiday", "to rent by the week")


def completion(content, finish_reason="stop"):
    message = {"role": "assistant", "content": content}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


def refusal(status, message="no", code=None, param=None):
    return status, {"error": {"message": message, "code": code, "param": param}}


def good_queries(prompt):
    """Twelve, from the line of the listing that says what and where it is."""
    kind, place = re.findall(r"^(.+) in ([^,\n]+)", prompt.rpartition("<listing>")[2], re.MULTILINE)[-1]
    return [f"{place} {kind} {angle}" for angle in ANGLES]


def good_answer(prompt):
    return completion("\n".join(f"{number}. {query}" for number, query in enumerate(good_queries(prompt), 1)))


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"path": self.path, "authorization": self.headers["Authorization"]})
        self.server.headers = dict(self.headers)
        status, answer = self.server.script(request["messages"][0]["content"])
        body = json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            "Retry-After-Ms": 1,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 1_024

    def finish_request(self, *connection):
        with suppress(ConnectionError):  # Clients time out and are killed on purpose.
            super().finish_request(*connection)


@contextmanager
def scripted_llm(script=good_answer):
    """`script` takes a prompt and gives a status and a body.

    The server has `url`, `requests`, `script` and the last `headers`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests, server.url = script, [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
