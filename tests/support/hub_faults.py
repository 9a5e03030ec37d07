"""The ways in which the plain hub can be told to go wrong."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from support.http_server import Response

LOGIN_PAGE = b"<!DOCTYPE html><html><body><form>Sign in to use this network</form></body></html>"


class Refusal(Exception):
    """Thrown by a route to answer with an error."""

    def __init__(self, status, message, code=None, headers=None, members=None):
        headers = {"X-Error-Message": ascii(message)[1:-1], **(headers or {})}
        if code:
            headers["X-Error-Code"] = code
        self.response = Response.of_json({"error": message, **(members or {})}, status, headers)


def _with(**changes):
    def fault(request, answer):
        response = answer()
        vars(response).update(changes)
        return response

    return fault


def _ignore_range(request, answer):
    response = answer()
    if response.status == 206:
        response.status, response.span = 200, None
        del response.headers["Content-Range"]
    return response


def _corrupt(request, answer):
    response = answer()
    body = response.body
    data = bytearray(body.read_bytes() if isinstance(body, Path) else body)
    if data:
        data[response.span[0] if response.span else 0] ^= 1
    response.body = bytes(data)
    return response


def _endless_pages(request, answer):
    page = int(request.query.get("page", 0))
    entry = {"type": "file", "path": f"{page}.py", "oid": "0" * 40, "size": 1, "id": f"a/b{page}"}
    if "/tree/" in request.path:
        folder = request.path.partition("/tree/")[2].partition("/")[2]
        entry["path"] = f"{folder}/{page}.py".lstrip("/")
    url = f"{request.origin}{request.target.partition('?')[0]}?page={page + 1}"
    return Response.of_json([entry], headers={"Link": f'<{url}>; rel="next"'})


# Each takes the request and a function that makes the right answer.
FAULTS = {
    "stall": lambda request, answer: Response(silence="stall"),
    "drop": lambda request, answer: Response(silence="reset"),
    "lost-answer": _with(silence="reset"),  # The request does take effect.
    "reset": _with(cut="reset"),
    "stall-midway": _with(cut="stall"),
    "long-body": _with(extra=b"x" * 5000),
    "long-unannounced-body": _with(extra=b"x" * 5000, announce=False),
    "ignore-range": _ignore_range,
    "corrupt": _corrupt,
    "login-page": lambda request, answer: Response(200, LOGIN_PAGE, {"Content-Type": "text/html"}),
    "redirect-loop": lambda request, answer: Response(307, headers={"Location": request.target}),
    "endless-pages": _endless_pages,
}


@dataclass
class Fault:
    route: str
    action: object
    times: int | None
    skip: int
    path: str
    headers: dict
    hits: int = 0

    def takes(self, request, routes):
        if self.route not in routes or not fnmatchcase(request.file or request.path, self.path):
            return False
        if self.skip:
            self.skip -= 1
            return False
        if self.hits == self.times:
            return False
        self.hits += 1
        return True

    def apply(self, request, answer):
        if isinstance(self.action, int):
            return Refusal(self.action, "injected fault", headers=self.headers).response
        if isinstance(self.action, Response):
            return self.action
        action = FAULTS[self.action] if isinstance(self.action, str) else self.action
        return action(request, answer)
