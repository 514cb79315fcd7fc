"""The node's parameters: described, checked, and gathered in one record."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor, SetParametersResult
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.parameter import Parameter

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import MAX_SIDE
from surgtool_detector.inference.robot.names import check_arms
from surgtool_detector.inference.stereo.pairing import MAX_SKEW
from surgtool_detector.ros.node.renaming import check_renaming, parse_renaming

_KINDS = {
    bool: 'true or false',
    float: 'a number',
    int: 'a whole number',
    list: 'a list',
    str: 'text',
}


@dataclass(frozen=True)
class NodeSettings:
    autostart: bool
    weights: str
    device: str
    threads: int
    threshold: float | None
    crop: tuple[int, int, int, int] | None
    max_age: float
    rename: dict[str, str]
    arms: list[str]
    registration: str
    calibration: str = ''
    rectified: bool | None = None
    max_skew: float = MAX_SKEW
    max_wait: float = 0.05
    left_calibration: str = ''
    right_calibration: str = ''


def _crop(value: Sequence[int]) -> tuple[int, ...] | None:
    if len(value) == 4 and all(type(side) is int and 0 <= side <= MAX_SIDE for side in value):
        if not any(value):
            return None
        if all(value[2:]):
            return tuple(value)
    raise SurgtoolError(f'crop must be [x, y, width, height] in whole pixels, not {list(value)}')


def _arms(value: Sequence[str]) -> list[str]:
    arms = [str(name) for name in value if name != '']
    check_arms(arms)
    return arms


@dataclass(frozen=True)
class Spec:
    default: Any
    kind: Any
    description: str
    read: Callable[[Any], Any] = lambda value: value
    limits: tuple[float, float] | None = None
    live: bool = False
    """Whether it can change while a model is loaded."""

    def check(self, name: str, value: Any) -> Any:
        """Return the setting that a parameter's value stands for."""
        if self.kind is float and type(value) is int:
            value = float(value)
        if self.kind is list and isinstance(value, Sequence) and not isinstance(value, str):
            value = list(value)
        if type(value) is not self.kind:
            raise SurgtoolError(f'{name} must be {_KINDS[self.kind]}, not {value!r}')
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            raise SurgtoolError(
                '{} must be from {:g} to {:g}, not {}'.format(name, *self.limits, value)
            )
        return self.read(value)

    def descriptor(self) -> ParameterDescriptor:
        # Typed dynamically, since ROS would refuse `max_age:=1` for not being 1.0.
        descriptor = ParameterDescriptor(description=self.description, dynamic_typing=True)
        if self.limits:
            low, high = self.limits
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        if not self.live:
            descriptor.additional_constraints = 'Can be set only while the node is unconfigured.'
        return descriptor


SPECS = {
    'autostart': Spec(True, bool, 'Configure and activate without a lifecycle manager.'),
    'weights': Spec('default', str, 'default, large, paper, or a .safetensors file.'),
    'device': Spec('auto', str, 'auto, cpu, cuda or cuda:N.'),
    'threads': Spec(0, int, 'The most CPU threads for the model; 0 for one for each core.'),
    'threshold': Spec(
        None,
        float,
        "The lowest score that is published. Until it is set, the model's own.",
        limits=(0.0, 1.0),
        live=True,
    ),
    'crop': Spec(
        [0, 0, 0, 0],
        list,
        'x, y, width and height of the part of the picture to search; all zeros to find it.',
        _crop,
    ),
    'max_age': Spec(
        0.25,
        float,
        'Seconds from when a frame was sent, after which it is not answered; 0 for no limit.',
        lambda seconds: seconds or math.inf,
        limits=(0.0, 3600.0),
        live=True,
    ),
    'rename': Spec(
        '', str, 'New names for ids, as in left=PSM2,right=PSM1.', parse_renaming, live=True
    ),
    # ROS has no empty list of text.
    'arms': Spec([''], list, "The robot's arms to follow, as in [PSM1, PSM2].", _arms),
    'registration': Spec('', str, 'A registration.json for the arms to start from.'),
    'rectified': Spec(
        None, bool, 'Whether the pictures are rectified. If unset, as their topics say.'
    ),
}
MONO_SPECS = {
    'calibration': Spec('', str, "With arms: the camera's YAML file, in place of camera_info."),
}
STEREO_SPECS = {
    'left_calibration': Spec('', str, "The left eye's YAML file, to use in place of camera_info."),
    'right_calibration': Spec('', str, "The right eye's."),
    'max_skew': Spec(
        MAX_SKEW, float, "Seconds by which a pair's stamps may differ.", limits=(0.0, 1.0)
    ),
    'max_wait': Spec(
        NodeSettings.max_wait,
        float,
        'Seconds that a left frame waits for its right one.',
        limits=(0.0, 3600.0),
    ),
}


def _check_ids(settings: NodeSettings, classes: Sequence[str]) -> None:
    check_renaming(settings.rename, classes)
    check_arms(settings.arms, classes)
    if both := [name for name in settings.arms if name in settings.rename.values()]:
        raise SurgtoolError(f'rename: {both[0]} is in arms, and so is named by its motion alone')
    if settings.registration and not settings.arms:
        raise SurgtoolError('registration needs arms, as in arms:=[PSM1,PSM2]')


class Parameters:
    """Declares the parameters on a node, and keeps `settings` in step with them.

    `settings` is replaced as a whole, so any thread may read it.
    """

    def __init__(self, node: Node, specs: dict[str, Spec]) -> None:
        self._node = node
        self._specs = specs
        self._classes: Sequence[str] | None = None
        self._showing_default = False
        values = {}
        for name, spec in specs.items():
            try:
                value = node.declare_parameter(name, spec.default, spec.descriptor()).value
            except ParameterException as error:
                raise SurgtoolError(f'{name}: {error.args[0]}') from error
            values[name] = None if value is None else spec.check(name, value)
        self.settings = NodeSettings(**values)  # type: ignore[arg-type]
        node.add_on_set_parameters_callback(self._on_set)

    def bind(self, classes: Sequence[str], threshold: float) -> None:
        """Fit the parameters to a model that has loaded, and hold those that it was built with."""
        _check_ids(self.settings, classes)
        self._classes = classes
        if self.settings.threshold is None:
            # Show the threshold in force, though the next model may bring another.
            self._showing_default = True
            self._node.set_parameters([Parameter('threshold', value=float(threshold))])
            self._showing_default = False

    def unbind(self) -> None:
        self._classes = None

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            if not self._showing_default:
                self.settings = self._changed(parameters)
        except SurgtoolError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _changed(self, parameters: list[Parameter]) -> NodeSettings:
        specs = self._specs
        changes = {
            p.name: specs[p.name].check(p.name, p.value) for p in parameters if p.name in specs
        }
        settings = replace(self.settings, **changes)
        if self._classes is not None:
            _check_ids(settings, self._classes)
            for name, value in changes.items():
                if not specs[name].live and value != getattr(self.settings, name):
                    raise SurgtoolError(f'{name} can be set only while the node is unconfigured')
        return settings
