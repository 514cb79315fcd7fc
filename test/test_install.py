"""The ways to install: the set-up script's refusals, a wheel, git, and a colcon workspace."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
from recordings import write_image

import surgtool_detector
from surgtool_detector.synthetic import Scene

ROOT = Path(__file__).parents[1]
PIP = (sys.executable, '-m', 'pip')
OFFLINE = ('--no-deps', '--no-build-isolation', '--no-index')
DETECT = """
import sys
sys.modules['rclpy'] = None
import surgtool_detector
from surgtool_detector.synthetic import Scene
from surgtool_detector.ros.transport import profile_path
result = surgtool_detector.Detector(device='cpu')(Scene().frame(0)[0])
print(surgtool_detector.__file__, profile_path(), *sorted(d.id for d in result.detections), sep='|')
"""


def run(*command, cwd=None, **environment):
    command, environment = list(map(str, command)), {**os.environ, **environment}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def clone(path):
    made = shutil.ignore_patterns(
        '.*', '__pycache__', '*.egg-info', 'build', 'install', 'log', 'runs'
    )
    return shutil.copytree(ROOT, path, ignore=made)


def assert_detects(ended, folder):
    assert ended.returncode == 0, ended.stderr
    package, profile, *ids = ended.stdout.strip().split('|')
    assert Path(package).is_relative_to(folder) and Path(profile).is_relative_to(folder)
    assert ids == ['left', 'right']


def test_the_package_and_its_manifest_agree_on_the_version():
    manifest = ElementTree.parse(ROOT / 'package.xml')
    assert manifest.findtext('version') == surgtool_detector.__version__


def test_the_manifest_names_every_ros_package_that_is_imported():
    ros = r'rcl\w+|launch\w*|ament_\w+|tf2\w*|cv_bridge|\w+_(?:msgs|srvs|interfaces)'
    imported = {
        name
        for folder in ('surgtool_detector', 'launch', 'examples')
        for path in (ROOT / folder).rglob('*.py')
        for name in re.findall(rf'^ *(?:from|import) ({ros})\b', path.read_text('utf-8'), re.M)
    }
    declared = {each.text for each in ElementTree.parse(ROOT / 'package.xml').iter('exec_depend')}
    assert {'rclpy', 'launch_ros', 'vision_msgs'} <= imported <= declared


@pytest.mark.parametrize(
    ('environment', 'cure'),
    [
        ({'PYTHON': 'false'}, 'install Python 3.10 to 3.13'),
        ({'CXX': 'no-such-compiler'}, 'apt install build-essential'),
        ({'ROS_DISTRO': 'jazzy', 'AMENT_PREFIX_PATH': '/opt', 'PYTHON': 'false'}, 'ROS jazzy'),
    ],
)
@pytest.mark.slow
def test_set_up_says_in_one_line_what_is_missing(tmp_path, environment, cure):
    scripts = shutil.copytree(ROOT / 'scripts', tmp_path / 'my clone/scripts')
    ended = run(
        scripts / 'run', 'true', **{'ROS_DISTRO': '', 'PYTHON': sys.executable, **environment}
    )
    assert ended.returncode == 1 and cure in ended.stderr and ended.stderr.count('\n') == 1


@pytest.mark.slow
def test_the_command_line_names_a_missing_library_in_one_line():
    program = 'import sys, surgtool_detector.cli.main as m; sys.modules["typer"] = None; m.main()'
    said = run(sys.executable, '-c', program).stderr
    assert f'{sys.executable} cannot import typer' in said and said.count('\n') == 1


def as_wheel(source):
    built = run(*PIP, 'wheel', *OFFLINE, '--wheel-dir', source / 'dist', source)
    assert built.returncode == 0, built.stderr
    return next((source / 'dist').glob('*.whl'))


def as_repository(source):
    git = ['git', '-c', 'user.name=test', '-c', 'user.email=', '-c', 'commit.gpgsign=false']
    shutil.copy(ROOT / '.gitignore', source)
    for command in ('init', 'add .', 'commit --no-verify -m All'):
        assert run(*git, *command.split(), cwd=source).returncode == 0
    return f'git+{source.as_uri()}'


@pytest.mark.parametrize('packed', [as_wheel, as_repository])
@pytest.mark.slow
def test_a_pip_install_detects_with_no_ros(tmp_path, packed):
    site, source = tmp_path / 'site', clone(tmp_path / 'clone')
    installed = run(*PIP, 'install', *OFFLINE, '--target', site, packed(source))
    assert installed.returncode == 0, installed.stderr
    shutil.rmtree(source)
    (site / 'rclpy.py').write_text('raise ImportError')

    assert_detects(run(sys.executable, '-c', DETECT, cwd=tmp_path, PYTHONPATH=str(site)), tmp_path)
    assert list(site.rglob('report.html.j2'))
    write_image(tmp_path / 'frame.png', Scene().frame(0)[0])
    predict = [site / 'bin/surgtool', 'predict', 'frame.png', '--out', 'run']
    predicted = run(sys.executable, *predict, cwd=tmp_path, PYTHONPATH=str(site))
    assert predicted.stdout.startswith('2 detections in 1 frames'), predicted.stderr


@pytest.mark.skipif(not find_spec('colcon_ros'), reason='colcon is not installed')
@pytest.mark.parametrize('options', [[], ['--symlink-install']])
@pytest.mark.slow
def test_a_colcon_workspace_builds_this_package_alone_and_it_detects(tmp_path, options):
    for path in clone(tmp_path / 'src/surgtool_detector').glob('test/**/test_*.py'):
        if path.name != 'test_drawing.py':  # `colcon test` must not come back to this test.
            path.unlink()
    built = run(sys.executable, '-m', 'colcon', 'build', *options, cwd=tmp_path)
    assert 'Summary: 1 package finished' in built.stdout, built.stderr
    prefix = tmp_path / 'install/surgtool_detector'
    for name in ('lib/surgtool_detector/detector_node', 'share/*/launch/detector.launch.py'):
        assert list(prefix.glob(name))

    sourced = 'source install/local_setup.bash && exec "$0" -c "$1"'
    # colcon's set-up script cannot call an interpreter whose path has a space, as a clone's may.
    python = {'COLCON_PYTHON_EXECUTABLE': os.path.realpath(sys.executable)}
    detected = run('bash', '-c', sourced, sys.executable, DETECT, cwd=tmp_path, **python)
    assert_detects(detected, tmp_path)

    run(sys.executable, '-m', 'colcon', 'test', cwd=tmp_path, **python)
    results = run(sys.executable, '-m', 'colcon', 'test-result', cwd=tmp_path).stdout
    assert re.search(r'Summary: [1-9]\d* tests, 0 errors, 0 failures, 0 skipped', results)
