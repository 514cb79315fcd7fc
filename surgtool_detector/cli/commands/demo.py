"""`surgtool demo`."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surgtool_detector.cli.options import (
    Arms,
    Crop,
    Device,
    Out,
    PoseTable,
    Threshold,
    Topic,
    Weights,
)
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection

if TYPE_CHECKING:
    from surgtool_detector.ros.tools.demo import Reply
    from surgtool_detector.synthetic.robot import RobotScene

_SEED, _MOVE_AT = 2, 12.0


def demo(
    source: Annotated[
        Path | None,
        typer.Argument(
            help='A video, an image, a folder or a rosbag. [default: a generated robot]'
        ),
    ] = None,
    out: Out = Path('runs/demo'),
    topic: Topic = None,
    crop: Crop = None,
    kinematics: PoseTable = None,
    arms: Arms = None,
    calibration: Annotated[
        Path | None, typer.Option(help="With the robot's poses: the camera's YAML file.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0, help="The generated scene's length.")] = 24.0,
    weights: Weights = None,
    device: Device = 'auto',
    threshold: Threshold = None,
) -> None:
    """Play a source into the real node over ROS, and save what comes back as a video."""
    from surgtool_detector.ros.dependencies import require_ros

    require_ros()
    from surgtool_detector.data.kinematics import open_with_poses
    from surgtool_detector.data.sources import check_crop
    from surgtool_detector.model.info import read_info, weights_path
    from surgtool_detector.ros.tools.demo import draw, listen
    from surgtool_detector.ros.tools.harness import running_detector
    from surgtool_detector.ros.tools.program import ending_on_sigterm
    from surgtool_detector.synthetic.robot import CameraMove, RobotScene

    info, video = read_info(weights_path(weights)), out / 'annotated.mp4'
    if source and source.resolve() == video.resolve():
        raise SurgtoolError(f'{source} would be overwritten; give another --out')
    # No controller listens here, so a slow machine shows its latency instead of nothing.
    parameters: dict[str, object] = {
        'weights': weights,
        'device': device,
        'threshold': threshold,
        'crop': crop,
        'max_age': 0,
    }
    if not source and (kinematics or arms or calibration):
        raise SurgtoolError('the generated robot has its own poses and lens: give a SOURCE')
    with ending_on_sigterm():
        scene = None if source else RobotScene(_SEED, move=CameraMove(_MOVE_AT))
        if scene:  # Saved first, since drawing it live would take the node's processor.
            scene.write(folder := out / 'scene', seconds)
            kinematics, calibration = folder / 'kinematics.csv', folder / 'left.yaml'
            print(f'A robot with two arms is in {folder}. At {_MOVE_AT:g} s its endoscope moves')
        opened, poses = open_with_poses(source or folder / 'left.mp4', topic, kinematics, arms)
        check_crop(opened.path, topic, crop)
        parameters |= {'arms': poses and poses.arms, 'calibration': calibration}
        out.mkdir(parents=True, exist_ok=True)
        print('Starting the node; the first time, it compiles the model', flush=True)
        with running_detector(parameters) as harness:
            print(harness.detector.output.strip(), flush=True)
            heard = listen(harness, opened, info, _tell, poses)
            if all(each.latency_ms is None for each in heard):
                raise SurgtoolError(f'no frame was answered: {harness.detector.last_words}')
        _sum_up(heard, len(info.classes))
        if scene:
            _compare(heard, scene)
        draw(opened, heard, info.classes, video)
    print(f'Annotated video: {video}')


def _tell(heard: Sequence[Reply]) -> None:
    answered = [each for each in heard if each.latency_ms is not None]
    line = f'frame {heard[-1].index:5}  {len(answered):2}/{len(heard)} answered'
    if answered:
        found = map(_describe, sorted(answered[-1].detections, key=lambda d: d.id))
        line += f'  {answered[-1].latency_ms:5.1f} ms  {"   ".join(found) or "no instrument"}'
    details = [news for each in heard for news in each.news]
    details += answered[-1].describe_poses() if answered else []
    print(line, *details, sep='\n             ', flush=True)


def _compare(heard: Sequence[Reply], scene: RobotScene) -> None:
    for arm in scene.arms:
        errors = [
            math.dist(each.poses[arm].xyz, scene.skeleton(arm, each.index / scene.fps).hinge)
            for each in heard
            if arm in each.poses
        ]
        off = f', a median of {1e3 * statistics.median(errors):.1f} mm off' if errors else ''
        print(f'/instruments/poses/{arm}: {len(errors)} of {len(heard)} frames{off}')


def _describe(d: Detection) -> str:
    words = [f'{d.id} {d.score:.2f}']
    if d.tool != 'unknown':
        words.append(d.tool)
    if d.tip:
        words.append('tip ({:3.0f}, {:3.0f})'.format(*d.tip))
    if d.opening is not None:
        words.append(f'open {math.degrees(d.opening):2.0f} deg')
    return ' '.join(words)


def _sum_up(heard: Sequence[Reply], classes: int) -> None:
    from surgtool_detector.evaluation.metrics import latency_percentiles

    latencies = [each.latency_ms for each in heard if each.latency_ms is not None]
    heatmaps = sum(len(each.heatmaps) == classes for each in heard)
    for topic, count in (('detections', len(latencies)), ('heatmaps/*', heatmaps)):
        print(f'/instruments/{topic}: {count} of {len(heard)} frames ({count / len(heard):.1%})')
    if len(heard) > 1:
        rate = (len(heard) - 1) * 1e9 / (heard[-1].stamp - heard[0].stamp)
        print(f'Rate: {rate:.1f} Hz in, {rate * len(latencies) / len(heard):.1f} Hz out')
    if spread := latency_percentiles(latencies):
        print('Latency, camera to subscriber: p50 {p50:.1f} ms, p95 {p95:.1f} ms'.format(**spread))
