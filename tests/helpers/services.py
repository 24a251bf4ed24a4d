"""Servers on the loopback interface, for the `start_service` fixture."""

import socket

from tests.helpers.subprocesses import wait_until

HOST = "127.0.0.1"


def find_free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def start_mlflow_server(start_service, *options):
    """Returns the process and the URI of a server whose working directory is named `server`."""
    port = find_free_port()
    address_options = f"--host={HOST}", f"--port={port}"
    process = start_service("server", "mlflow", "server", "--workers=1", *address_options, *options)
    wait_until(lambda: is_listening(port))
    return process, f"http://{HOST}:{port}"
