"""Builds the package for pip and for colcon alike. What describes it comes from package.xml."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = 'surgtool_detector'
manifest = ElementTree.parse('package.xml')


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
    package_data={NAME: ['**/*.safetensors', '**/*.html', '**/*.j2']},
    data_files=[
        ('share/ament_index/resource_index/packages', [f'resource/{NAME}']),
        (f'share/{NAME}', ['package.xml']),
        shared('launch', '*.launch.py'),
        shared('config', '*.*'),
    ],
    install_requires=[
        'jinja2',
        'matplotlib',
        'mcap',
        'numpy',
        'onnx',
        'onnxscript',
        'opencv-python-headless',
        'openvino',
        'pillow',
        'pyyaml',
        'rich',
        'rosbags>=0.10.10',
        'safetensors',
        'scipy',
        'timm>=1.0.9',
        'torch>=2.9',
        'typer>=0.12.4',
        'zstandard',
    ],
    # colcon picks pytest only if it is named here. launch_testing's plugin crashes pytest 9.
    extras_require={
        'test': ['hypothesis', 'motmetrics', 'psutil', 'pycocotools', 'pytest<9'],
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
