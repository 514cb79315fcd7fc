"""Keeps the demo, replays, benchmarks and tests on this machine, away from any robot."""

import os
import random
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.ros.transport import PROFILE_VARIABLES

PRIVATE_DOMAINS = range(50, 101)
"""Above the ids that people pick, and below those whose ports Linux hands out as ephemeral."""


@contextmanager
def private_domain() -> Iterator[int]:
    """Put this process and its children on a loopback domain that nothing else here uses."""
    before = dict(os.environ)
    with _reserved_domain() as domain:
        # A user's profile or peers could reach the robot's network whatever the range says.
        for name in (
            *PROFILE_VARIABLES,
            'CYCLONEDDS_URI',
            'FASTDDS_BUILTIN_TRANSPORTS',
            'FASTDDS_ENVIRONMENT_FILE',
            'ROS_DISCOVERY_SERVER',
            'ROS_STATIC_PEERS',
        ):
            os.environ.pop(name, None)
        if 'zenoh' in os.environ.get('RMW_IMPLEMENTATION', ''):  # It ignores the range.
            del os.environ['RMW_IMPLEMENTATION']
        os.environ['SKIP_DEFAULT_XML_FILE'] = '1'
        os.environ['ROS_DOMAIN_ID'] = str(domain)
        os.environ['ROS_AUTOMATIC_DISCOVERY_RANGE'] = 'LOCALHOST'
        if os.environ.get('ROS_DISTRO') == 'humble':
            os.environ['ROS_LOCALHOST_ONLY'] = '1'
        try:
            yield domain
        finally:
            os.environ.clear()
            os.environ.update(before)


@contextmanager
def _reserved_domain() -> Iterator[int]:
    """Hold the last of a free domain's 250 ports, which tells other runs that it is taken."""
    for domain in random.SystemRandom().sample(PRIVATE_DOMAINS, len(PRIVATE_DOMAINS)):
        if str(domain) == os.environ.get('ROS_DOMAIN_ID'):
            continue
        first_port = 7400 + 250 * domain
        with ExitStack() as held:
            try:
                held.enter_context(_bound(first_port + 249))
                for participant in range(32):
                    _bound(first_port + 10 + 2 * participant).close()
            except OSError:
                continue
            yield domain
            return
    raise SurgtoolError('found no ROS domain id that is free on this machine')


def _bound(port: int) -> socket.socket:
    probe = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        probe.bind(('127.0.0.1', port))
    except OSError:
        probe.close()
        raise
    return probe
