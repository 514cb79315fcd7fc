"""Starts the detector. It applies config/fastdds.xml unless you have a profile of your own."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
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
    'threshold': (None, 'The lowest score that is published'),
    'crop': (None, '[x,y,width,height] of the part of the picture to search'),
    'max_age': (None, "Seconds from a frame's arrival, after which its result is dropped"),
    'rename': (str, 'New names for ids, as in left=PSM2,right=PSM1'),
    'autostart': (bool, 'false: wait for a lifecycle manager'),
    'use_sim_time': (bool, 'Stamp diagnostics from /clock'),
}


def start(context, executable, topics, parameters):
    def is_given(name):
        return bool(LaunchConfiguration(name).perform(context))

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
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=default, description=words)
                for name, default, words in arguments
            ),
            OpaqueFunction(function=start, args=[executable, topics, parameters]),
        ]
    )


def generate_launch_description():
    return describe('detector_node', TOPICS, PARAMETERS)
