"""The message types, the config file and the launch file."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml
from ament_index_python import get_package_share_path
from hypothesis import given
from hypothesis import strategies as st
from ros_bench import Bench, launched, scene_frame

from surgtool_detector.ros.node.camera import choose_reliable
from surgtool_detector.ros.node.parameters import SPECS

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
    launch = ['surgtool_detector', 'detector.launch.py', 'crop:=[0,0,640,480]']
    with launched(*launch, *arguments) as (_, node):
        (boxes,) = Bench(node, '/rig', 'eye').connect(picture=scene_frame()[0])
    assert {d.id for d in boxes.detections} >= {'PSM1', 'PSM2'}


BRING_UP = """<launch>
  <include file="{camera}"><arg name="device" value="0"/></include>
  <include file="$(find-pkg-share surgtool_detector)/launch/detector.launch.py"/>
  <arg name="threshold" default="theirs"/>
  <log message="threshold is $(var threshold)"/>
</launch>"""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec('launch_ros'), reason='launch_ros has no wheel')
def test_a_bring_up_files_other_includes_and_ours_leave_each_other_alone(tmp_path):
    camera, bring_up = tmp_path / 'camera.launch.xml', tmp_path / 'all.launch.xml'
    camera.write_text('<launch><arg name="device" default="1"/></launch>')
    bring_up.write_text(BRING_UP.format(camera=camera))
    with launched(str(bring_up), 'max_age:=0') as (program, node):
        assert Bench(node, '', 'endoscope/image_raw').connect(picture=scene_frame()[0])
        assert 'threshold is theirs' in program.output
