"""Builds the package for pip and for colcon alike. What describes it comes from package.xml."""

import os
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = 'surgtool_detector'
manifest = ElementTree.parse('package.xml')
TORCH = [
    'huggingface_hub>=0.24',
    'onnx>=1.17',
    'onnxscript>=0.7.1',  # Earlier ones misorder PixelUnshuffle's channels, with no error.
    'timm>=1.0.9',
    'torch>=2.9',
]
"""Nearly all of an install's size. The default model runs on a CPU without them."""


def shared(folder, pattern):
    return f'share/{NAME}/{folder}', sorted(str(path) for path in Path(folder).glob(pattern))


setup(
    name=NAME,
    version=manifest.findtext('version'),
    description=manifest.findtext('description'),
    maintainer=manifest.findtext('maintainer'),
    maintainer_email=manifest.find('maintainer').get('email'),
    license=manifest.findtext('license'),
    python_requires='>=3.10',
    packages=find_packages(include=[NAME, f'{NAME}.*']),
    package_data={
        NAME: ['**/*.safetensors', '**/*.zip', '**/*.html', '**/*.j2', '**/*.css', '**/*.js']
    },
    data_files=[
        ('share/ament_index/resource_index/packages', [f'resource/{NAME}']),
        (f'share/{NAME}', ['package.xml']),
        shared('launch', '*.launch.py'),
        shared('config', '*.*'),
    ],
    # Beside ROS, pip keeps any library of the system's that these allow, however old.
    install_requires=[
        'av>=17.1',  # For a stream's index_entries.
        'filelock>=3.6',
        'flask>=3.1',  # For TRUSTED_HOSTS.
        'jinja2>=3.0',
        'matplotlib>=3.6',  # For the setting text.parse_math.
        'mcap>=1.1',
        'numpy>=1.23',
        'opencv-python-headless>=4.11',  # Earlier ones take a cut JPEG for a whole one.
        'openvino>=2024.6',
        'pillow>=9.3',  # For ExifTags.Base.
        'pyyaml',
        'rich>=12',
        'rosbags>=0.10.10',
        'safetensors>=0.4.3',
        'scipy>=1.8',
        'typer>=0.16',  # 0.12 breaks on the click that timm brings in.
        'zstandard>=0.19',
        *([] if os.environ.get('SURGTOOL_LIGHT') else TORCH),
    ],
    # colcon picks pytest only if it is named here. anyio's plugin crashes pytest 6, and
    # launch_testing's crashes pytest 9.
    extras_require={
        'test': ['hypothesis', 'motmetrics', 'playwright', 'psutil', 'pycocotools', 'pytest>=7,<9'],
        'lint': ['import-linter', 'mypy', 'ruff', 'types-PyYAML'],
    },
    entry_points={
        'console_scripts': [
            f'detector_node = {NAME}.ros.main:detector_node',
            f'stereo_node = {NAME}.ros.main:stereo_node',
            f'surgtool = {NAME}.cli.main:main',
        ]
    },
)
