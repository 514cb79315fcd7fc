"""`surgtool benchmark`."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from surgtool_detector.cli.options import Device, Weights
from surgtool_detector.core.errors import SurgtoolError

Row = dict[str, Any]


def benchmark(
    weights: Weights = None,
    device: Device = 'auto',
    seconds: Annotated[float, typer.Option(min=0.1, help='The length of each run.')] = 4.0,
    size: Annotated[
        list[str] | None, typer.Option(help='640x480, 720p or 1080p. [default: each]')
    ] = None,
    ros: Annotated[bool, typer.Option(help='Time the node over ROS too, if there is one.')] = True,
    as_json: Annotated[bool, typer.Option('--json', help='Print one JSON object.')] = False,
) -> None:
    """Time this machine: the model alone, and from camera to subscriber over ROS."""
    from surgtool_detector.evaluation.timing import SIZES
    from surgtool_detector.ros.dependencies import require_ros

    if unknown := set(size or ()) - SIZES.keys():
        raise SurgtoolError(f'--size is one of {", ".join(SIZES)}, not {min(unknown)}')
    sizes = {name: SIZES[name] for name in size or SIZES}
    figures = _model_alone(weights, device, sizes, seconds)
    if not as_json:
        _print(f'The model alone, on {figures["device"]}', figures['model'])
    if ros:
        try:
            require_ros()
        except SurgtoolError as error:
            typer.echo(f'Not timed over ROS: {error}', err=True)
        else:
            figures |= _over_ros(weights, device, sizes, seconds)
    if as_json:
        print(json.dumps(figures, indent=2))
    elif 'ros' in figures:
        _print('Camera to subscriber, over ROS', figures['ros'])
        held = (
            f'{name} {f"{hz} Hz" if hz else "under 30 Hz"}'
            for name, hz in figures['held_hz'].items()
        )
        print(f'Highest rate held, with under 1% lost: {", ".join(held)}')


def _model_alone(weights: str | None, device: str, sizes: Row, seconds: float) -> Row:
    from surgtool_detector.core.progress import progress
    from surgtool_detector.evaluation.timing import sample_frames, time_calls
    from surgtool_detector.inference.detector import Detector

    detector, rows = Detector(weights, device), []
    for name, size in progress(sizes.items(), 'Timing the model', len(sizes)):
        detector.reset()
        times = time_calls(detector, sample_frames(size), seconds)
        rows.append({'size': name, **_spread(times), 'hz': round(1e3 * len(times) / sum(times))})
    return {'device': detector.device, 'model': rows}


def _over_ros(weights: str | None, device: str, sizes: Row, seconds: float) -> Row:
    from surgtool_detector.core.progress import progress
    from surgtool_detector.evaluation.timing import sample_frames
    from surgtool_detector.ros.tools.benchmark import LatencyMeter
    from surgtool_detector.ros.tools.harness import running_detector
    from surgtool_detector.ros.tools.program import ending_on_sigterm

    rows, held = [], {}
    with ending_on_sigterm(), running_detector({'weights': weights, 'device': device}) as harness:
        meter = LatencyMeter(harness)
        for name, size in progress(sizes.items(), 'Timing over ROS', len(sizes)):
            runs = list(meter.climb(sample_frames(size), seconds))
            held[name] = max((run.rate for run in runs if run.held), default=None)
            rows += [
                {
                    'size': name,
                    'hz': run.rate,
                    'camera_hz': round(run.camera_rate, 1),
                    **_spread(run.latencies.values()),
                    'lost_percent': round(100 * run.lost, 1),
                }
                for run in runs
            ]
    return {'ros': rows, 'held_hz': held}


def _spread(milliseconds: Iterable[float]) -> Row:
    from surgtool_detector.evaluation.metrics import latency_percentiles

    spread = latency_percentiles(list(milliseconds))
    return {f'{p}_ms': spread and round(spread[p], 2) for p in ('p50', 'p95', 'p99')}


def _print(title: str, rows: list[Row]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    headings = (
        key.replace('_', ' ').replace('hz', 'Hz').replace('percent', '%') for key in rows[0]
    )
    table = Table(*(Column(heading, justify='right') for heading in headings), title=title)
    for row in rows:
        table.add_row(*('-' if value is None else str(value) for value in row.values()))
    Console().print(table)
