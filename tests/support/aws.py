"""S3, and the three services that hand out a role's keys, on one loopback address.

It is as strict as AWS's own clients say that those are. It checks whose keys signed a request, but
not the signature: the `full` tests do that, against a real S3 server.
"""

import json
import time
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import pytest

from support.http_server import HttpServer, Response

ROLES = "/latest/meta-data/iam/security-credentials/"
ROLE_ARN = "arn:aws:iam::123456789012:role/registry"


def s3_error(status, code):
    return Response(status, f"<Error><Code>{code}</Code><Message>no</Message></Error>".encode())


class Aws:
    def __init__(self):
        self.objects = {}
        self.secret = "first"  # What web identity and the container endpoint must be shown.
        self.has_sessions = True  # Version 2 of instance metadata.
        self.is_granting = True
        self.lifetime = 3600
        self.grants = []  # The source of each set of keys; the Nth has the access key `ROLEN`.
        self.signers = []  # The access key and the region of each request to S3.
        self._parts = {}
        self._server = HttpServer(self._handle)
        self.url = self._server.listen()
        self.env = {
            "AWS_ENDPOINT_URL_S3": self.url,
            "AWS_ENDPOINT_URL_STS": self.url + "/sts",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
        }

    def close(self):
        self._server.close()

    def _grant(self, source):
        self.grants.append(source)
        expiry = datetime.fromtimestamp(time.time() + self.lifetime, UTC)
        return {
            "AccessKeyId": f"ROLE{len(self.grants)}",
            "SecretAccessKey": "role-secret",
            "Token": f"session-of-ROLE{len(self.grants)}",
            "Expiration": expiry.strftime("%Y-%m-%dT%H:%M:%SZ"),
        }

    def _handle(self, request):
        if request.path.startswith("/bucket"):
            return self._s3(request)
        if not self.is_granting:
            return s3_error(403, "AccessDenied")
        if request.path == "/sts/":
            return self._sts(dict(parse_qsl(request.body.decode())))
        if request.path == "/container":
            if request.headers.get("authorization") != self.secret:
                return Response(401)
            return Response.of_json(self._grant("container"))
        return self._instance(request)

    def _sts(self, form):
        asked = [form.get(key) for key in ("Action", "RoleArn", "WebIdentityToken")]
        if asked != ["AssumeRoleWithWebIdentity", ROLE_ARN, self.secret]:
            return s3_error(400, "InvalidIdentityToken")
        assert form["RoleSessionName"] and form["Version"] == "2011-06-15"
        keys = self._grant("web identity")
        keys["SessionToken"] = keys.pop("Token")
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        return Response(200, f"<Credentials>{fields}</Credentials>".encode())

    def _instance(self, request):
        if (request.method, request.path) == ("PUT", "/latest/api/token") and self.has_sessions:
            has_lifetime = "x-aws-ec2-metadata-token-ttl-seconds" in request.headers
            return Response(200, b"ticket") if has_lifetime else Response(400)
        if self.has_sessions and request.headers.get("x-aws-ec2-metadata-token") != "ticket":
            return Response(401)
        if request.path == ROLES + "registry":
            return Response(200, json.dumps(self._grant("instance")).encode())
        return Response(200, b"registry\n") if request.path == ROLES else Response(404)

    def _s3(self, request):
        key, _, region = request.headers["authorization"].split("Credential=")[1].split("/")[:3]
        session = f"session-of-{key}" if key.startswith("ROLE") else None
        if request.headers.get("x-amz-security-token") != session:
            return s3_error(403, "InvalidToken")
        self.signers.append((key, region))
        query = dict(parse_qsl(request.target.partition("?")[2], keep_blank_values=True))
        if "uploads" in query:
            return Response(200, b"<Result><UploadId>1</UploadId></Result>")
        if "partNumber" in query:
            self._parts.setdefault(request.path, {})[int(query["partNumber"])] = request.body
            return Response(headers={"ETag": '"part"'})
        if request.method == "POST":
            if "urlencoded" in request.headers.get("content-type", ""):
                return s3_error(400, "InvalidRequest")
            parts = sorted(self._parts.pop(request.path).items())
            self.objects[request.path] = b"".join(part for _, part in parts)
            return Response(200, b"<CompleteMultipartUploadResult/>")
        if request.method == "PUT":
            self.objects[request.path] = request.body
        elif request.method == "DELETE":
            self.objects.pop(request.path, None)
        elif "list-type" not in query:
            found = self.objects.get(request.path)
            return s3_error(404, "NoSuchKey") if found is None else Response(200, found)
        return Response()


@pytest.fixture
def aws():
    services = Aws()
    yield services
    services.close()
