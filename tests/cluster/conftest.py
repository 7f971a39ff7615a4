import ipaddress
from pathlib import Path

import psutil
import pytest

from spectrarec.cluster.connection import Cluster
from spectrarec.environment import environment


@pytest.fixture(scope="module")
def cluster():
    # The workers import the tests' helpers. The address is a decoy, which must not be joined.
    given = {"PYTHONPATH": str(Path(__file__).parents[2]), "RAY_ADDRESS": "127.0.0.1:1"}
    with environment(given), Cluster(2, threads=1) as started:
        yield started


def exposed_sockets():
    def is_loopback(address):
        ip = ipaddress.ip_address(address.ip)
        return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback

    ours = {process.pid for process in [psutil.Process(), *psutil.Process().children(True)]}
    sockets = [each for each in psutil.net_connections() if each.pid in ours and each.laddr]
    assert len(sockets) > 5
    return [each for each in sockets if not is_loopback(each.laddr)]
