"""`longthread serve`."""

from typing import Annotated

import typer

from longthread.cli.console import errors_as_one_line, print_notice
from longthread.cli.options import ConfigFile, budget_option, configure


def serve(
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Also be a proxy to this provider's base URL."),
    ] = None,
    budget: Annotated[
        int | None, budget_option("The most that the proxy sends in one request.")
    ] = None,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="Beyond loopback, this needs LONGTHREAD_SERVER_TOKEN."
        ),
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free one.")] = 8_000,
    config_file: ConfigFile = None,
) -> None:
    """Serve /compress, and with --upstream, a proxy that fits each request."""
    import socket
    import warnings

    from longthread import config
    from longthread.errors import ConfigError, ContextWarning, needs_extra

    with errors_as_one_line():
        with needs_extra("server"):
            import uvicorn

            from longthread.server import create_app
            from longthread.server.guard import is_loopback
        configure(config_file, None)
        token = config.own("server_token")
        if not token and not is_loopback(host):
            raise ConfigError(f"to listen on {host}, set LONGTHREAD_SERVER_TOKEN to a long secret")
        if budget and not upstream:
            raise ConfigError("--budget is the proxy's, so it needs --upstream")
        app = create_app(upstream=upstream, budget=budget, token=token)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, port), family=family, backlog=1_024)
        except OSError as error:
            raise ConfigError(str(error)) from None
    # Connections inherit this. Without it, each small write of a stream waits for the one before.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    warnings.simplefilter("ignore", ContextWarning)  # They are about callers' text.
    name = f"[{host}]" if ":" in host else host
    print_notice(f"Listening on http://{name}:{listener.getsockname()[1]}")
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
