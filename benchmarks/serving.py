"""One worker under load from wrk, on loopback, beside an empty POST route of the same server."""

import argparse
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import httpx
import numpy as np
import psutil

import spectrarec as sr
from benchmarks.common import COMMAND, header, row

_SERVER = """
import sys
from spectrarec.threads import limit_new_pools
limit_new_pools(1)
import uvicorn
from spectrarec.serving.app import create_app
app = create_app(sys.argv[1])
@app.post("/empty")
async def empty(): return {}
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), access_log=False, log_level="critical")
"""
_SCRIPT = """
local bodies, sent = {}, 0
for line in io.lines("%s") do bodies[#bodies + 1] = line end
request = function()
  sent = sent + 1
  local body = bodies[sent %% #bodies + 1]
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
end
"""


@contextmanager
def serving(folder, workers=None):
    """With `workers`, the real command, which has no empty route."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-c", _SERVER, folder, str(port)]
    if workers:
        command = [*COMMAND, "serve", folder, "--port", str(port), "--workers", str(workers)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            with httpx.Client(transport=httpx.HTTPTransport(retries=8), trust_env=False) as client:
                client.get(f"{url}/health/ready", timeout=120)
            yield url, psutil.Process(server.pid)
        finally:
            server.terminate()


def load(url, bodies, connections, seconds):
    """Requests per second, p50, p99, and the number that failed."""
    with tempfile.TemporaryDirectory() as scratch:
        data, script = Path(scratch) / "bodies", Path(scratch) / "post.lua"
        data.write_text("".join(json.dumps(body) + "\n" for body in bodies))
        script.write_text(_SCRIPT % data)
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "--latency",
            "-s",
            script,
            url,
        ]
        text = subprocess.check_output(command, text=True)
    p50, p99 = (re.search(rf" {share}%\s+(\S+)", text)[1] for share in (50, 99))
    faults = re.findall(r"(?:responses:|connect|read|write|timeout) (\d+)", text)
    return float(re.search(r"Requests/sec:\s+(\S+)", text)[1]), p50, p99, sum(map(int, faults))


def bodies_for(log):
    """Every user in turn, and guests with the last five events of real users."""
    users = np.random.default_rng(0).permutation(len(log.users))[:20_000]
    latest = log.history.take(users, 5)
    events = [
        {"item_id": log.items.text[item], "behavior": log.behaviors[behavior]}
        for item, behavior in zip(latest.item, latest.behavior, strict=True)
    ]
    guests = [
        {"events": events[a:b]} for a, b in zip(latest.offsets, latest.offsets[1:], strict=False)
    ]
    return [{"user_id": log.users.text[user]} for user in users], guests


def throughput(folder, seconds):
    log, rng = sr.load(folder).log, np.random.default_rng(0)
    known, guests = bodies_for(log)
    denied = rng.integers(len(log.items), size=(len(known), 10))
    denying = [
        body | {"deny": log.items.take(items).to_list()}
        for body, items in zip(known, denied, strict=True)
    ]
    header(
        "Requests", "Connections", "Per second", "Share of the empty route", "p50", "p99", "Failed"
    )
    with serving(folder) as (url, server):
        for connections in (64, 1):
            floor = None
            for label, path, bodies in (
                ("empty", "/empty", [{}]),
                ("known users", "/v1/recommend", known),
                ("each with ten other items denied", "/v1/recommend", denying),
                ("guests", "/v1/recommend", guests),
            ):
                rate, *rest = load(url + path, bodies, connections, seconds)
                floor = floor or rate
                row(label, connections, f"{rate:,.0f}", f"1/{floor / rate:.1f}", *rest)
        print(f"\nThe worker holds {server.memory_info().rss >> 20} MiB.")


def memory(folder, seconds):
    """The proportional set size of all the service's processes, after a load."""
    known, _ = bodies_for(sr.load(folder).log)
    header("Workers", "MiB", "Of that, private to a process", "Per second", "Failed")
    for workers in (1, 4):
        with serving(folder, workers) as (url, server):
            load(f"{url}/v1/recommend", known, 64, 20)  # until every worker has started
            rate, _, _, failed = load(f"{url}/v1/recommend", known, 64, seconds)
            used = [each.memory_full_info() for each in (server, *server.children(recursive=True))]
            sizes = sum(each.pss for each in used), sum(each.uss for each in used)
            row(workers, *(size >> 20 for size in sizes), f"{rate:,.0f}", failed)


def swaps(folder, other):
    """A minute under load. The fifth of ten swaps is to a damaged folder."""
    models = [sr.load(folder), sr.load(other)]
    known, _ = bodies_for(models[0].log)
    probe = known[0]
    expected = {m.trained_at: m.recommend(probe["user_id"])["item_id"].to_list() for m in models}
    with tempfile.TemporaryDirectory() as scratch:
        live = shutil.copytree(folder, Path(scratch) / "live")
        with serving(live) as (url, server), httpx.Client(trust_env=False) as client:
            result, seen, mixed, sizes = [], [], 0, []
            loader = threading.Thread(
                target=lambda: result.extend(load(f"{url}/v1/recommend", known, 32, 60))
            )
            loader.start()
            for swap in range(1, 11):
                if swap == 5:
                    next(live.glob("weights*")).write_bytes(b"damaged")
                else:
                    models[(swap - (swap > 5)) % 2].save(live)
                until = time.monotonic() + 5.5
                while time.monotonic() < until:
                    answer = (
                        client.post(f"{url}/v1/recommend", json=probe).raise_for_status().json()
                    )
                    mixed += [item["item_id"] for item in answer["items"]] != expected[
                        answer["model"]
                    ]
                    seen.append(answer["model"])
                    time.sleep(0.02)
                sizes.append(server.memory_info().rss >> 20)
            loader.join()
    switches = sum(a != b for a, b in pairwise(seen))
    print(f"{result[0]:,.0f} requests a second, p99 {result[2]}, {result[3]} failed")
    print(f"{switches} switches; {mixed} of {len(seen)} probes differed from their model's list")
    print(f"MiB after each swap: {sizes}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--swap-with", type=Path, help="another model, for the test of swaps")
    parser.add_argument("--memory", action="store_true", help="compare one worker with four")
    given = parser.parse_args()
    if given.memory:
        memory(given.model, given.seconds)
    elif given.swap_with:
        swaps(given.model, given.swap_with)
    else:
        throughput(given.model, given.seconds)


if __name__ == "__main__":
    main()
