"""Serve the marking page on the loopback interface, to requests that have the course's token."""

import json
import os
import secrets
import socket
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import override
from urllib.parse import quote

from flask import Flask, Response, abort, jsonify, request
from pydantic import TypeAdapter
from werkzeug.exceptions import HTTPException
from werkzeug.serving import ThreadedWSGIServer, WSGIRequestHandler

from autograder.common.files import MB, find_attached_files
from autograder.course import Course, CourseError
from autograder.marking.models import Change
from autograder.marking.page import render_page
from autograder.marking.service import MarkingService

HOST = "127.0.0.1"
DEFAULT_PORT = 8642  # fixed, like the token, so that an open tab still works after a restart
MAX_REQUEST_BYTES = 4 * MB
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",  # a link in an answer must not receive the token
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
CHANGES_ADAPTER = TypeAdapter(list[Change])


class MarkingServer(ThreadedWSGIServer):
    """The HTTP server for `service`. It listens from construction, and `url` opens its page."""

    def __init__(self, service: MarkingService, port: int | None = None) -> None:
        token = load_or_create_token(service.course)
        service.load_lab_view()  # a tab that is already open may save before it reloads
        app = create_app(service, token)
        with open_listener(port) as listener:  # Werkzeug would exit the process if binding failed
            super().__init__(HOST, 0, app, SilentRequestHandler, fd=listener.fileno())
        self.url = f"http://{HOST}:{self.port}/?lab={service.lab}&token={token}"


class SilentRequestHandler(WSGIRequestHandler):
    @override
    def log(self, type: str, message: str, *args: object) -> None:
        """Log nothing, because each request line contains the token."""


def open_listener(port: int | None) -> socket.socket:
    """Return a socket listening on `port`. `None` means `DEFAULT_PORT`, or else any free port."""
    try:
        return socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is not None:
            raise CourseError(
                f"Cannot use port {port}: {os.strerror(error.errno or 0)}."
            ) from error
        return socket.create_server((HOST, 0))


def load_or_create_token(course: Course) -> str:
    """Return the access token of `course`, which is kept in a file that only its owner can read."""
    path = course.root / ".marking-token"
    path.touch(0o600)
    if not path.read_text():
        path.write_text(secrets.token_urlsafe())
    return path.read_text()


def create_app(service: MarkingService, token: str) -> Flask:
    """Return the application for `service`. Every request needs `token` in its query string."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES

    @app.before_request
    def check_access() -> None:
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(HTTPStatus.FORBIDDEN, "Invalid token. Open the URL that optlab mark printed.")
        lab = request.args.get("lab") or service.lab
        if lab != service.lab:  # two labs can have the same cell ids
            abort(HTTPStatus.CONFLICT, f"This URL now serves {service.lab}, not {lab}.")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(SECURITY_HEADERS)
        return response

    @app.get("/")
    def get_page() -> bytes:
        return render_page(service.lab)

    @app.get("/state")
    def get_state() -> Response:
        return jsonify(service.load_lab_view().model_dump())

    @app.get("/answer")
    def get_answer() -> Response:
        view = service.get_answer_view(request.args["cellId"], request.args["groupKey"])
        return jsonify(view.model_dump())

    @app.get("/file")
    def download_file() -> Response:
        student_id, filename = request.args["studentId"], request.args["filename"]
        if student_id not in service.student_names:
            abort(HTTPStatus.NOT_FOUND, f"There is no graded submission from {student_id!r}.")
        paths = find_attached_files(service.course.get_submission_path(student_id, service.lab))
        if filename not in paths:
            abort(HTTPStatus.NOT_FOUND, f"{student_id} submitted no file named {filename!r}.")
        disposition = f"attachment; filename*=UTF-8''{quote(PurePosixPath(filename).name)}"
        return Response(
            paths[filename].read_bytes(),
            mimetype="application/octet-stream",
            headers={"Content-Disposition": disposition},
        )

    @app.post("/save")
    def save_changes() -> Response:
        try:
            changes = CHANGES_ADAPTER.validate_python(json.loads(request.get_data()))
            results = service.save_changes(changes)
        except UnicodeEncodeError as error:  # a lone surrogate, which SQLite cannot store
            code_point = f"U+{ord(error.object[error.start]):04X}"
            abort(HTTPStatus.BAD_REQUEST, f"The text contains {code_point}, an invalid character.")
        except ValueError as error:  # invalid JSON or fields
            abort(HTTPStatus.BAD_REQUEST, f"Invalid request body: {error}")
        return jsonify([result.model_dump() for result in results])

    @app.errorhandler(HTTPException)
    def handle_http_error(error: HTTPException) -> Response:
        return make_error_response(error.description or error.name, error.code)

    @app.errorhandler(CourseError)
    def handle_course_error(error: CourseError) -> Response:
        return make_error_response(str(error), HTTPStatus.SERVICE_UNAVAILABLE)

    return app


def make_error_response(message: str, status: int | None) -> Response:
    """Return `message` as plain text, which the page shows to the marker."""
    return Response(message.encode(errors="replace"), status, mimetype="text/plain")
