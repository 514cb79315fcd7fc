"""Starts the detector. It applies config/fastdds_node.xml unless you have your own profile."""

import re

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

# Each argument's topic in the node, its default and its meaning.
TOPICS = {
    'image': ('image', '/endoscope/image_raw', 'The camera topic, raw or ending in /compressed'),
}
# Each of these overrides the config file only if it is given. None: the type is read as YAML's.
PARAMETERS = {
    'weights': (str, 'default, large, paper, or a .safetensors file'),
    'device': (str, 'auto, cpu, cuda or cuda:N'),
    'threads': (int, 'The most CPU threads for the model; 0 for one for each core'),
    'threshold': (None, 'The lowest score that is published'),
    'crop': (None, '[x,y,width,height] of the part of the picture to search'),
    'max_age': (None, 'Seconds from when a frame was sent, after which it is not answered'),
    'rename': (str, 'New names for ids, as in left=PSM2,right=PSM1'),
    'arms': (None, "The robot's arms to follow, as in [PSM1,PSM2]"),
    'registration': (str, 'A registration.json for the arms to start from'),
    'rectified': (bool, 'Whether the pictures are rectified; by default, as the topics are named'),
    'autostart': (bool, 'false: wait for a lifecycle manager'),
    'use_sim_time': (bool, 'Stamp diagnostics from /clock'),
}
MONO_PARAMETERS = {
    'calibration': (str, "With arms: the camera's YAML file, to use in place of camera_info"),
}
# Includes are not scoped, so a camera's launch file may have left its own `device` behind.
CAPTURE_DEVICE = re.compile('[0-9]+|/dev/.*')


def start(context, executable, topics, parameters):
    def is_given(name):
        value = LaunchConfiguration(name).perform(context)
        return bool(value) and not (name == 'device' and CAPTURE_DEVICE.fullmatch(value))

    given = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, (kind, _) in parameters.items()
        if is_given(name)
    }
    remappings = [
        (topic, LaunchConfiguration(name)) for name, (topic, *_) in topics.items() if is_given(name)
    ]
    return [
        Node(
            package='surgtool_detector',
            executable=executable,
            namespace=LaunchConfiguration('namespace').perform(context) or None,
            remappings=remappings,
            parameters=[LaunchConfiguration('config'), *([given] if given else [])],
            output='screen',
        )
    ]


def describe(executable, topics, parameters):
    """Launch one of the package's nodes. stereo.launch.py uses this too."""
    config = PathJoinSubstitution([FindPackageShare('surgtool_detector'), 'config/detector.yaml'])
    arguments = [
        *((name, default, words) for name, (_, default, words) in topics.items()),
        ('namespace', '', 'Puts the node and its outputs in a namespace'),
        ('config', config, 'A file of parameters'),
        *((name, '', words) for name, (_, words) in parameters.items()),
    ]
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=words)
        for name, default, words in arguments
    ]
    node = OpaqueFunction(function=start, args=[executable, topics, parameters])
    # In a group, so that our defaults don't become those of a file that is included after ours.
    return LaunchDescription([GroupAction([*declarations, node])])


def generate_launch_description():
    return describe('detector_node', TOPICS, PARAMETERS | MONO_PARAMETERS)
