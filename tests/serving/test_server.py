"""A real server, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from tests.test_docs import ROOT, blocks

pytestmark = pytest.mark.slow


@contextmanager
def running(model, folder, *flags, key=""):
    model.save(folder)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "spectrarec", "serve", folder, "--port", str(port), *flags]
    transport = httpx.HTTPTransport(retries=8)
    with (
        subprocess.Popen(command, env=os.environ | {"SPECTRAREC_API_KEY": key}) as server,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", transport=transport, timeout=60
        ) as client,
    ):
        try:
            client.get("/health/ready").raise_for_status()
            yield server, client
        finally:
            server.terminate()


def test_the_manuals_curl_examples(trained, tmp_path):
    calls = next(block for block in blocks(ROOT / "docs" / "serving.md", "sh") if "curl" in block)
    with running(trained("hybrid"), tmp_path) as (_, client):
        for call in calls.replace("\\\n", "").splitlines():
            call = call.replace(":8000", f":{client.base_url.port}")
            assert json.loads(subprocess.check_output(call, shell=True))["items"]


def test_schemathesis_finds_no_server_error(trained, tmp_path):
    with running(trained("hybrid"), tmp_path / "model") as (_, client):
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{client.base_url}/openapi.json",
        ]
        checks = "not_a_server_error,response_schema_conformance"
        subprocess.run(
            [*command, "--checks", checks, "--max-examples", "100", "--seed", "0"],
            cwd=tmp_path,
            check=True,
        )


def test_two_workers_share_metrics_and_follow_the_folder(trained, tmp_path):
    with running(trained("popular"), tmp_path, "--workers", "2") as (_, client):
        close = {"Connection": "close"}
        for _ in range(30):
            client.post("/v1/recommend", headers=close).raise_for_status()
        assert 'route="/v1/recommend",status="200"} 30.0' in client.get("/metrics").text
        trained("svd").save(tmp_path)
        for _ in range(200):
            names = {client.get("/v1/model", headers=close).json()["model"] for _ in range(10)}
            if names == {"svd"}:
                break
            time.sleep(0.1)
        assert names == {"svd"}


def test_a_stop_lets_a_request_in_progress_finish(trained, tmp_path):
    with running(trained("popular"), tmp_path) as (server, client), ThreadPoolExecutor() as pool:

        def body():
            yield b'{"k":'
            time.sleep(0.5)
            server.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            yield b"3}"

        headers = {"Content-Type": "application/json"}
        answer = pool.submit(client.post, "/v1/recommend", content=body(), headers=headers).result()
        assert len(answer.json()["items"]) == 3
        assert server.wait(30) in (0, -signal.SIGTERM)


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_stop_leaves_no_temporary_folder(trained, tmp_path, monkeypatch, workers):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    with running(trained("popular"), tmp_path / "model", "--workers", workers) as (_, client):
        client.post("/v1/recommend")
        assert "spectrarec_fallback_share 1.0" in client.get("/metrics").text
    assert not [*scratch.iterdir()]


def test_the_docs_page_works_offline_and_sends_the_key(trained, tmp_path, page):
    with running(trained("popular"), tmp_path, key="open sesame") as (_, client):
        page.goto(f"{client.base_url}/docs")
        page.get_by_role("button", name="Authorize").first.click()
        page.locator(".modal-ux input").fill("open sesame")
        page.get_by_label("Apply credentials").click()
        page.get_by_role("button", name="Close").last.click()
        page.locator("[data-path='/v1/model']").click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response("**/v1/model") as answer:
            page.get_by_role("button", name="Execute").click()
        assert answer.value.json()["model"] == "popular"
        assert client.get("/v1/model").status_code == 401
