import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli.arguments import BROKER, CaFile, PlainPassword


def collect(
    mqtt: Annotated[str, typer.Option(metavar="URL", help=BROKER)],
    db: Annotated[Path, typer.Option(help="The SQLite file of events. It is made if need be.")],
    host: Annotated[str, typer.Option(help="Where the page listens. It has no password.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The page's port. 0 takes a free one.")] = 8765,
    ca_file: CaFile = None,
    plain_password: PlainPassword = False,
) -> None:
    """Store monitors' events, each exactly once, and serve a page of them."""
    from zoo.edge.archive import Archive
    from zoo.edge.collector import Collector, Patience, Stopped
    from zoo.edge.link import Link
    from zoo.edge.page import Page
    from zoo.edge.stopping import until_signalled
    from zoo.progress import say

    with until_signalled() as stop, suppress(Stopped):
        archive = (patiently := Patience(stop))(lambda: Archive(db))
        link = Link(mqtt, archive.client_id, ca_file, plain_password, lasting=True)
        collector = Collector(link, archive, patiently)
        with Page(archive, host, port, collector.problem) as page:
            patiently(archive.pack)
            link.connect()
            threading.Thread(target=page.serve_forever, daemon=True).start()
            say(f"Collecting into {db}. The page is at {page.url}")
            with suppress(Stopped):
                link.serve(stop, collector.tick)
                link.client.disconnect()
            page.shutdown()
