"""Serves the page on the loopback address, to whoever has the printed link."""

import logging
import secrets
from typing import Any

from flask import Flask, Response, abort, redirect, request
from waitress.server import create_server
from werkzeug.wrappers import Response as AnyResponse

from eagle_d2.errors import InputError

from .desk import Desk
from .routes import routes

_HOST = "127.0.0.1"
_THREADS = 8
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server:
    """`link` opens the page. `one_time_link` leads there once, as a command line is no secret."""

    def __init__(self, desk: Desk, port: int = 0) -> None:
        token, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a queue is no fault
        try:
            server: Any = create_server(
                make_app(desk, token, ticket),
                host=_HOST,
                port=port,
                threads=_THREADS,
                max_request_body_size=2**20,
            )
        except OSError as error:
            raise InputError(f"Port {port} cannot be used ({error.strerror}).") from error
        self._server, address = server, f"http://{_HOST}:{server.effective_port}"
        self.link, self.one_time_link = f"{address}/{token}/", f"{address}/{ticket}"

    def run(self) -> None:
        """Until Ctrl-C."""
        try:
            self._server.run()
        finally:
            self._server.close()


def make_app(desk: Desk, token: str, ticket: str) -> Flask:
    app, tickets = Flask(__name__, static_folder=None), [ticket]
    app.config["TRUSTED_HOSTS"] = [_HOST, "localhost"]  # so that no site can rebind its name here
    app.register_blueprint(routes(desk), url_prefix=f"/{token}")

    @app.before_request
    def admit() -> AnyResponse | None:
        if request.origin not in (None, request.host_url.rstrip("/")):
            abort(403)
        given = request.path.split("/")[1].encode(errors="replace")
        if tickets and secrets.compare_digest(given, ticket.encode()):
            tickets.clear()
            return redirect(f"/{token}/")
        if not secrets.compare_digest(given, token.encode()):
            abort(403, "Open the link that `eagle-d2 label` printed.")
        return None

    @app.after_request
    def secure(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers["Cache-Control"] = "no-store"  # footage stays off the browser's disk
        return response

    return app
