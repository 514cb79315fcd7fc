"""`surgtool evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from surgtool_detector.cli.commands.predict import Stream
from surgtool_detector.cli.options import ClassMap, Crop, Device, Out, Threshold, Topic


def evaluate(
    labels: Annotated[
        list[Path],
        typer.Argument(help='Label tables, or COCO, YOLO, DeepLabCut or other labels.'),
    ],
    out: Out,
    detections: Annotated[
        Path | None, typer.Option(help='Score this CSV file or rosbag, and run no model.')
    ] = None,
    replay: Annotated[
        bool, typer.Option('--replay', help='Play the sources through the node, over ROS.')
    ] = False,
    threshold: Threshold = None,
    class_map: ClassMap = None,
    any_class: Annotated[
        bool, typer.Option('--any-class', help='Score boxes alone, whatever their classes.')
    ] = False,
    split: Annotated[str, typer.Option(help='The part of a YOLO or VOC data set.')] = 'val',
    stream: Stream = False,
    topic: Topic = None,
    crop: Crop = None,
    detections_topic: Annotated[
        str | None, typer.Option(help='The Detection2DArray topic, where a bag has several.')
    ] = None,
    weights: Annotated[
        list[str] | None,
        typer.Option(
            metavar='NAME|FILE',
            help='default, large, paper, or a .safetensors file. Repeat it to compare models.',
        ),
    ] = None,
    device: Device = 'auto',
) -> None:
    """Score detections against labels, and write metrics.json and report.html."""
    from surgtool_detector.data.labels import parse_class_map
    from surgtool_detector.evaluation import evaluate as evaluation
    from surgtool_detector.evaluation.comparison import compare
    from surgtool_detector.evaluation.report.headlines import summary
    from surgtool_detector.evaluation.report.side_by_side import comparison_summary
    from surgtool_detector.ros.dependencies import require_ros

    if replay:  # The one way of scoring that needs ROS.
        require_ros()
        from surgtool_detector.ros.tools.replay import replay as through_node

    config = evaluation.EvaluationConfig(
        labels=labels,
        out=out,
        detections=detections,
        replay=through_node if replay else None,
        weights=weights[0] if weights else None,
        device=device,
        threshold=threshold,
        topic=topic,
        detections_topic=detections_topic,
        rename=parse_class_map(class_map),
        split=split,
        stream=stream,
        any_class=any_class,
        crop=crop,
    )
    if weights and len(weights) > 1:
        typer.echo(comparison_summary(compare(config, weights)))
    else:
        typer.echo(summary(evaluation.evaluate(config)))
    typer.echo(f'Wrote {out / "metrics.json"} and {out / "report.html"}')
