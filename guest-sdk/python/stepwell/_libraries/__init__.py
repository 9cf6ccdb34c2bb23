"""Makes well-known libraries work in a guest, which has no sockets, threads or TLS. The builder calls these."""


def install() -> None:
    """Comes before the import of any package."""
    from . import adapters

    adapters.install()


def warm() -> None:
    """Rehearses the calls of each library that has been imported since the last time, so that no run is the first."""
    from . import rehearsal

    rehearsal.rehearse_new_libraries()
