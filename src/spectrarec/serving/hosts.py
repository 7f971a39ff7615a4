"""Which names and addresses are this machine's own."""

import ipaddress
import re
from functools import lru_cache


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=64)
def is_foreign(header: bytes | None, address: str = "", port: int | None = None) -> bool:
    """Another site's page can point its own name at 127.0.0.1, and then read what we answer."""
    if header is None or port is None:  # no browser; or a Unix socket
        return False
    name = re.sub(r":\d*$", "", header.decode("latin-1").lower()).strip("[]")
    is_reachable = re.fullmatch(r"[\d.]+|.*:.*", address) and not is_loopback(address)
    return not (is_reachable or is_loopback(name) or name == address)
