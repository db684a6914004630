"""The server behind the real nginx and Caddy, which are set up as the manual says."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urljoin

import httpx
import pytest

import longplay

MANUAL = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text()
NGINX = """
user root; daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:PORT; ROUTES }
}
"""
CADDY = """{
    admin off
    persist_config off
}
http://:PORT {
    bind 127.0.0.1
    ROUTES
}
"""
PROXIES = {
    "nginx": (NGINX, ["-p", ".", "-e", "stderr", "-c", "config"]),
    "caddy": (CADDY, ["run", "--adapter", "caddyfile", "--config", "config"]),
}
# What nginx sends with `proxy_pass` alone, before 1.29.7.
BARE = "location /recs/ { proxy_pass http://127.0.0.1:8000/; proxy_http_version 1.0; }"
SETUPS = [
    ("nginx", BARE),
    *re.findall(r"^```(nginx|caddy)\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL),
]


@pytest.fixture
def behind(tmp_path_factory):
    """Put a proxy in front of an address. Gives a client of the proxy's prefix."""
    started = []

    def behind(name, routes, address):
        places = [str(Path(sys.prefix, "servers", "bin")), os.environ["PATH"]]
        if not (program := shutil.which(name, path=os.pathsep.join(places))):
            pytest.skip(f"{name} is not installed; see `make servers`")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (config, arguments), folder = PROXIES[name], tmp_path_factory.mktemp(name)
        routes = routes.replace("127.0.0.1:8000", address.removeprefix("http://"))
        (folder / "config").write_text(config.replace("PORT", str(port)).replace("ROUTES", routes))
        home = dict.fromkeys(["HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(folder))
        started.append(subprocess.Popen([program, *arguments], cwd=folder, env=os.environ | home))
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0 or started[-1].poll() is not None:
                    break
            time.sleep(0.05)
        return httpx.Client(base_url=f"http://127.0.0.1:{port}/recs/", trust_env=False)

    yield behind
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def file(chains, tmp_path):
    longplay.train(chains, "popular", out=tmp_path / "m")
    return tmp_path / "m"


def test_with_no_token_a_forwarded_request_is_refused(file, serve, behind):
    _, address = serve(file)
    assert httpx.post(f"{address}/recommend", json={}, trust_env=False).status_code == 200
    for setup in SETUPS:
        client = behind(*setup, address)
        for host in ("shop.example", "localhost"):
            reply = client.post("recommend", json={}, headers={"host": host})
            assert reply.status_code == 403 and "LONGPLAY_TOKEN" in reply.text, setup


def test_with_a_token_everything_works_under_a_prefix(file, serve, behind):
    _, address = serve(file, "--token", "secret")
    assert len(SETUPS) == 3
    for setup in SETUPS:
        client = behind(*setup, address)
        client.headers["host"] = "shop.example"
        assert client.post("recommend", json={}).status_code == 401
        reply = client.post("recommend", json={"k": 2}, headers={"authorization": "Bearer secret"})
        assert len(reply.json()["items"]) == 2
        assert "Be the user" in client.get("").text
        docs = client.get("docs")
        schema = client.get(urljoin(str(docs.url), re.search(r"url: '(.*)'", docs.text)[1]))
        base = urljoin(str(schema.url), schema.json()["servers"][0]["url"])
        assert client.get(f"{base.rstrip('/')}/health").json()["status"] == "ok"
