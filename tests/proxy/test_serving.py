"""Who may use the proxy, what passes through it, and its errors."""

import json
import socket

import pytest
from aiohttp import web

from tests.proxy.clients import post, send, write_request
from tests.proxy.servers import PATHS, Servers
from tests.support.protocols import Raw, Say
from toolmend.proxy import Access

TOKEN = "0123456789abcdef"
PAGE = "https://chat.example"


def read_error(response):
    return response.status, json.load(response)["error"]["message"]


def test_other_routes_pass(servers):
    servers.script(Raw({"data": []}), Raw({"input_tokens": 3}))
    assert json.load(send(f"{servers.url}/v1/models?x=1")) == {"data": []}
    assert send(f"{servers.url}/v1/messages/count_tokens", b"not JSON").status == 200
    sent = [(each.method, each.path_qs) for each in servers.received]
    assert sent == [("GET", "/v1/models?x=1"), ("POST", "/v1/messages/count_tokens")]
    assert servers.bodies == [b"", b"not JSON"]


def test_an_error_keeps_its_status_body_and_headers(servers, api, stream):
    servers.script(error := Raw({"error": {"message": "Slow down."}}, 429))
    response = post(servers, api, stream)
    assert (response.status, json.load(response)) == (429, error.body)
    assert response.headers["Retry-After"] == "7"


def test_no_redirect_is_followed_and_no_cookie_kept(servers):
    headers = {"Location": "/elsewhere", "Set-Cookie": "user=ann"}
    servers.script(web.Response(status=307, headers=headers), Raw({}))
    assert post(servers, "chat", False).status == 307
    send(f"{servers.url}/v1/models")
    assert [each.path for each in servers.received] == [PATHS["chat"], "/v1/models"]
    assert "Cookie" not in servers.received[1].headers


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff", b"[" * 100_000], ids=range(4))
def test_a_body_that_is_no_json_object_is_refused(servers, body):
    status, message = read_error(send(servers.url + PATHS["chat"], body))
    assert status == 400
    assert "JSON" in message


def test_a_request_in_no_known_shape_is_the_servers_to_judge(servers):
    servers.script(Raw({"error": "What?"}, 400))
    assert json.load(post(servers, "chat", False, messages=[1], tools=2)) == {"error": "What?"}


def test_bodies_may_have_64_mebibytes(servers):
    servers.script(Raw({}))
    assert send(f"{servers.url}/v1/files", bytes(3 << 20)).status == 200
    status, message = read_error(send(f"{servers.url}/v1/files", bytes((64 << 20) + 1)))
    assert status == 413
    assert str(64 << 20) in message


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "evil.example"}, 403),
        ({"Host": "localhost.evil.example:80"}, 403),
        ({"Origin": PAGE}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000", "Host": "[::1]:1"}, 200),
    ],
)
def test_a_foreign_host_or_origin_is_refused(servers, headers, status):
    servers.script(web.Response(headers={"Access-Control-Allow-Origin": "*"}))
    response = send(f"{servers.url}/v1/models", None, headers)
    assert (response.status, len(servers.received)) == (status, status == 200)
    assert "Access-Control-Allow-Origin" not in response.headers


def test_a_token_and_an_origin_open_it_up():
    with Servers(Access(token=TOKEN, origins=[PAGE])) as servers:
        url, body = servers.url + PATHS["chat"], write_request("chat", True)
        asked = {"Origin": PAGE, "Access-Control-Request-Method": "POST"}
        assert send(url, None, asked, "OPTIONS").headers["Access-Control-Allow-Origin"] == PAGE
        for wrong in ({}, {"Authorization": "Bearer é"}, {"X-Api-Key": TOKEN[:-1]}):
            assert send(url, body, wrong).status == 401
        assert not servers.received
        servers.script("Hi.", "Hi.", "Hi.")
        for headers in (
            {"Authorization": f"Bearer {TOKEN}"},
            {"X-Api-Key": TOKEN},
            {"Proxy-Authorization": f"Bearer {TOKEN}", "Authorization": "Bearer theirs"},
        ):
            response = send(url, body, {"Host": "proxy.lan", "Origin": PAGE, **headers})
            assert response.headers["Access-Control-Allow-Origin"] == PAGE
            assert b"Hi." in response.read()
        assert TOKEN not in str([each.headers for each in servers.received])
        assert servers.received[-1].headers["Authorization"] == "Bearer theirs"


def test_showing_arguments_shows_no_key(servers, monkeypatch):
    monkeypatch.setattr(servers.journal, "shows_arguments", True)
    servers.script(Say(calls=[("get_weather", {"days": "Oslo"})]), Raw({"error": "busy"}, 503))
    url = f"{servers.url}{PATHS['chat']}?key=secret"
    send(url, write_request("chat", False), {"Authorization": "Bearer secret"})
    refusal, failure = servers.lines
    assert ("`city`" in refusal, failure.startswith("broken off")) == (True, True)
    assert "secret" not in refusal + failure


def test_a_malformed_request_is_not_logged(servers, caplog, capfd):
    with socket.create_connection(("127.0.0.1", int(servers.url.rpartition(":")[2]))) as client:
        client.sendall(b"GET / HTTP/1.1\r\nAuthorization: secret\x01\r\n\r\n")
        assert b" 400 " in client.recv(100)
    assert "secret" not in caplog.text + capfd.readouterr().err
