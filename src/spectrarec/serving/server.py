"""Running the app under uvicorn."""

import json
import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import uvicorn

from spectrarec.errors import InputError
from spectrarec.serving.hosts import is_loopback
from spectrarec.storage.folder import read_folder
from spectrarec.storage.mapped import CAN_MAP
from spectrarec.training.run import choose_device

API_KEY = "SPECTRAREC_API_KEY"
_SETTINGS = "SPECTRAREC_WORKER_SETTINGS"
_SECONDS_TO_FINISH = 15


def run(
    folder: Path,
    host: str,
    port: int,
    workers: int,
    allow_unauthenticated: bool,
    max_pending: int,
    device: str,
) -> None:
    require_safe_address(host, allow_unauthenticated)
    # Workers are new processes, so they get their settings from the environment.
    settings = {"folder": str(folder), "max_pending": max_pending, "device": device}
    settings["any_host"] = allow_unauthenticated
    with ExitStack() as stack:
        if workers > 1:
            # Fail once here, not again and again in each worker.
            read_folder(folder)
            choose_device(device, uses_torch=False)
            # Until uvicorn takes this signal over, it would end us without cleaning up.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            metrics = stack.enter_context(tempfile.TemporaryDirectory(prefix="spectrarec-metrics-"))
            os.environ.setdefault("PROMETHEUS_MULTIPROC_DIR", metrics)
            if CAN_MAP:
                copies = tempfile.TemporaryDirectory(prefix="spectrarec-model-")
                settings["copies"] = stack.enter_context(copies)
        os.environ[_SETTINGS] = json.dumps(settings)
        uvicorn.run(
            f"{__name__}:worker_app" if workers > 1 else worker_app(),
            factory=workers > 1,
            host=host,
            port=port,
            workers=workers,
            access_log=False,  # paths hold user ids
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )


def worker_app() -> Any:
    from spectrarec.serving.app import create_app

    return create_app(api_key=_api_key(), **json.loads(os.environ[_SETTINGS]))


def require_safe_address(host: str, allow_unauthenticated: bool) -> None:
    if not (is_loopback(host) or _api_key() or allow_unauthenticated):
        raise InputError(
            f"Serving on {host!r} with no API key would show users' lists to anyone who can reach "
            f"it. Set {API_KEY}, or pass --allow-unauthenticated."
        )


def _api_key() -> str | None:
    return os.environ.get(API_KEY, "").strip() or None
