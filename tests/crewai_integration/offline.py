"""Keeps CrewAI off the network and out of the user's folders."""

import socket

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def close_network(monkeypatch, folder):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(folder))
    monkeypatch.setenv("CREWAI_TESTING", "true")
    monkeypatch.setenv("CREWAI_DISABLE_VERSION_CHECK", "true")
    connect, look_up = socket.socket.connect, socket.getaddrinfo

    def check(host):
        if host not in LOOPBACK:
            raise OSError(f"the network is closed to tests: {host}")

    def connect_locally(self, address):
        if isinstance(address, tuple):
            check(address[0])
        return connect(self, address)

    def look_up_locally(host, *args, **kwargs):
        check(host)
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket.socket, "connect", connect_locally)
    monkeypatch.setattr(socket, "getaddrinfo", look_up_locally)
