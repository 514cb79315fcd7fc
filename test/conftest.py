"""Keeps every test on a loopback ROS domain of its own, and hypothesis repeatable."""

from importlib.util import find_spec

import pytest
from hypothesis import settings

from surgtool_detector.ros.dependencies import ROS_MODULES
from surgtool_detector.ros.tools.domain import private_domain

settings.register_profile('repeatable', derandomize=True, deadline=None, database=None)
settings.load_profile('repeatable')

pytest.register_assert_rewrite('ros_bench')
# Only the files named test_ros_* need ROS. `scripts/test` makes sure that it is there.
collect_ignore_glob = [] if all(map(find_spec, ROS_MODULES)) else ['ros/test_ros_*.py']


@pytest.fixture(scope='session', autouse=True)
def ros_domain(tmp_path_factory):
    with private_domain() as domain, pytest.MonkeyPatch.context() as patch:
        patch.setenv('ROS_LOG_DIR', str(tmp_path_factory.mktemp('ros_log')))
        yield domain
