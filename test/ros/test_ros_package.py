"""The message types, the config file and the launch file."""

import json
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml
from ament_index_python import get_package_share_path
from hypothesis import given
from hypothesis import strategies as st
from ros_bench import Bench, scene_frame

from surgtool_detector.ros.node.camera import choose_reliable
from surgtool_detector.ros.node.parameters import SPECS
from surgtool_detector.ros.tools.program import Program
from surgtool_detector.ros.tools.session import background_node

ROOT = Path(__file__).parents[2]


def test_detection_arrays_have_the_real_vision_msgs_type():
    description = get_package_share_path('vision_msgs') / 'msg/Detection2DArray.json'
    if not description.exists():
        pytest.skip('this release of ROS has no type hashes')
    assert json.loads(description.read_text())['type_hashes'][0] == {
        'type_name': 'vision_msgs/msg/Detection2DArray',
        'hash_string': 'RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968',
    }


def test_the_config_file_and_the_manual_list_the_nodes_parameters():
    config = yaml.safe_load((ROOT / 'config/detector.yaml').read_text())['/**']['ros__parameters']
    assert config == {name: s.default for name, s in SPECS.items() if s.default is not None}
    manual = (ROOT / 'docs/node.md').read_text()
    assert [name for name in SPECS if f'| `{name}` |' not in manual] == []


@given(st.sets(st.booleans()), st.booleans(), st.floats(0, 10))
def test_the_chosen_reliability_suits_the_cameras(offered, current, silent_for):
    chosen = choose_reliable(offered, current, silent_for)
    if len(offered) < 2:
        assert {chosen} == (offered or {True})
    else:
        assert (chosen == current) == (silent_for < 1)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec('launch_ros'), reason='launch_ros has no wheel')
def test_the_launch_file_passes_its_arguments_to_a_node_in_a_namespace():
    arguments = ['namespace:=rig', 'image:=/rig/eye', 'rename:=left=PSM2,right=PSM1', 'max_age:=0']
    launch = ['launch', 'surgtool_detector', 'detector.launch.py', 'crop:=[0,0,640,480]']
    ros2 = 'import sys; from ros2cli.cli import main; sys.exit(main())'
    with Program('-c', ros2, *launch, *arguments) as program, background_node('bench') as node:
        try:
            (boxes,) = Bench(node, '/rig', 'eye').connect(picture=scene_frame()[0])
        finally:
            program.process.send_signal(signal.SIGINT)  # On SIGTERM, launch leaves its nodes.
            program.process.wait(60)
            print(program.output, file=sys.stderr)
    assert {d.id for d in boxes.detections} >= {'PSM1', 'PSM2'}
