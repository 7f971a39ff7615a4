"""The `serve` command."""

from typing import Annotated

import typer

from spectrarec.cli import params
from spectrarec.errors import import_extra


def serve(
    folder: params.Folder,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs SPECTRAREC_API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[
        int, typer.Option(min=1, help="Processes, each with its own copy of the model.")
    ] = 1,
    allow_unauthenticated: Annotated[
        bool,
        typer.Option(
            "--allow-unauthenticated",
            help="With no API key, serve beyond loopback or behind a proxy.",
        ),
    ] = False,
    max_pending: Annotated[
        int, typer.Option(min=1, help="Per worker; more requests get 503.")
    ] = 256,
    device: params.Device = "auto",
    threads: params.Threads = 1,
) -> None:
    """Serve a saved model over HTTP, and switch to a new one when the folder changes."""
    for module in ("fastapi", "fastapi_offline", "uvicorn", "prometheus_client"):
        import_extra(module, "serve")
    from spectrarec.serving.server import run

    run(folder, host, port, workers, allow_unauthenticated, max_pending, device)
