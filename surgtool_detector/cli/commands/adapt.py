"""`surgtool adapt`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from surgtool_detector.cli.options import Crop, Device, Out, Topic


def adapt(
    sources: Annotated[list[Path], typer.Argument(help='Videos, folders of images or rosbags.')],
    out: Out,
    count: Annotated[int, Option(min=1, max=20_000, help='How many frames to label.')] = 200,
    teacher: Annotated[str, Option(metavar='NAME|FILE', help='The model that labels.')] = 'large',
    start_from: Annotated[
        str, Option('--from', metavar='NAME|FILE', help='The model to fine-tune.')
    ] = 'default',
    epochs: Annotated[
        int | None, Option(min=1, help="Passes over the frames. [default: the recipe's]")
    ] = None,
    labels_only: Annotated[
        bool, Option('--labels-only', help='Write the labels, and train nothing.')
    ] = False,
    topic: Topic = None,
    crop: Crop = None,
    device: Device = 'auto',
) -> None:
    """Adapt a model to the rig in some recordings, with no labels: write OUT/model.safetensors."""
    from surgtool_detector.data.sources import open_source
    from surgtool_detector.inference.predictor import Predictor
    from surgtool_detector.labelling import adapting
    from surgtool_detector.model.info import read_info, weights_path

    read_info(weights_path(start_from))  # A wrong name should not cost the time of labelling.
    opened = [open_source(path, topic, crop=crop) for path in sources]
    taught = adapting.label_recordings(Predictor(teacher, device), opened, out, count)
    print(f'Labelled {taught.steady} frames in {out / adapting.STEADY}')
    if not labels_only:
        outcome = adapting.fine_tune(start_from, out, epochs, device)
        for when, metrics in (('Before', outcome.before), ('After', outcome.after)):
            if metrics:
                frames = f'{outcome.validation_frames} held-out frames'
                print(f'{when}, on {frames}, it agreed with the teacher on {_agreement(metrics)}')
        print(f'Wrote {outcome.model}')
    if taught.doubtful:
        folder = shlex.quote(str(out / adapting.DOUBTFUL))
        print(f'To correct {taught.doubtful} frames that were in doubt: surgtool label {folder}')


def _agreement(metrics: dict[str, Any]) -> str:
    tips = '' if metrics.get('tips_hit') is None else f' and {metrics["tips_hit"]:.0%} of the tips'
    return f'{metrics["recall"]:.0%} of the instruments{tips}'
