"""An S3 server on loopback that counts requests, and can delay, throttle and drop them."""

import logging
import os
import threading
import time
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

_SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"


class Request(NamedTuple):
    method: str
    path: str
    body_bytes: int  # of the answer


class Server:
    def __init__(self):
        self.requests = []
        self.delay = 0.0  # seconds added to each request
        self.faults = []  # "throttle", "drop" or None, for each of the next GETs of an object
        self.write_fault = lambda path: None  # or "deny", or "lose" the reply, for a PUT
        self.client = None
        self._moto = DomainDispatcherApplication(create_backend_app)

    def put(self, uri, data):
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        self.client.put_object(Bucket=bucket, Key=key, Body=data)

    def __call__(self, environ, start_response):
        time.sleep(self.delay)
        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        fault = self.faults.pop(0) if self.faults and "HTTP_RANGE" in environ else None
        fault = self.write_fault(path) if method == "PUT" else fault
        if fault == "lose":
            b"".join(self._moto(environ, lambda *_: None))
        if fault == "deny":
            start_response("403 Forbidden", [("Content-Length", "0")])
            body = b""
        elif fault in ("throttle", "lose"):
            start_response("503 Slow Down", [("Content-Length", str(len(_SLOW_DOWN)))])
            body = _SLOW_DOWN
        else:
            body = b"".join(self._moto(environ, start_response))
        self.requests.append(Request(method, path, len(body)))
        if fault == "drop":
            yield body[: len(body) // 2]
            raise ConnectionError
        yield body


@contextmanager
def loopback_s3():
    """While it runs, this process and those that it starts reach no other S3."""
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    server = Server()
    http = make_server("127.0.0.1", 0, server, threaded=True)
    threading.Thread(target=http.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{http.server_port}"
    variables = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    variables |= {
        "AWS_ENDPOINT_URL": url,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    try:
        with mock.patch.dict(os.environ, variables, clear=True):
            server.client = boto3.Session().client("s3", endpoint_url=url)
            yield server
    finally:
        http.shutdown()
