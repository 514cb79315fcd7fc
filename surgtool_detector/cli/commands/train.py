"""`surgtool train`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from surgtool_detector.cli.options import ClassMap, Crop, Device, Out, Topic


def train(
    labels: Annotated[list[Path], typer.Argument(help='One or more sets of labels.')],
    out: Out,
    val: Annotated[
        list[Path] | None, Option(help='Labels to validate on. [default: a fifth of LABELS]')
    ] = None,
    preset: Annotated[str | None, Option(help='fast, large or paper. [default: fast]')] = None,
    epochs: Annotated[
        list[int] | None, Option(min=1, help="Passes over LABELS. [default: the recipe's]")
    ] = None,
    start_from: Annotated[
        str | None,
        Option('--from', metavar='WEIGHTS', help='Fine-tune this file or shipped model.'),
    ] = None,
    full: Annotated[
        bool, Option('--full', help='With --from: train as long and hard as for a new model.')
    ] = False,
    resume: Annotated[bool, Option('--resume', help='Carry on the run in --out.')] = False,
    batch: Annotated[
        list[int] | None, Option(min=2, help='Frames at once, in each process. [default: 16]')
    ] = None,
    learning_rate: Annotated[
        list[float] | None,
        Option(min=0, help="The optimiser's. [default: the recipe's]"),
    ] = None,
    quick: Annotated[
        bool, Option('--quick', help='For the paper preset: settings that need far fewer steps.')
    ] = False,
    width: Annotated[
        float | None, Option(min=0.01, max=4, help='A factor on the channel counts. [default: 1]')
    ] = None,
    generated: Annotated[
        float | None,
        Option(min=0, max=0.9, help="The share of generated scenes. [default: the recipe's]"),
    ] = None,
    ground: Annotated[
        list[Path] | None, Option(help='Labels of other frames, to cut bare tissue from.')
    ] = None,
    negatives: Annotated[
        list[Path] | None, Option(help='Pictures with no instrument to find: a source, or labels.')
    ] = None,
    masks: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help='A folder of instrument masks, to paste with.'),
    ] = None,
    pasted: Annotated[
        float | None,
        Option(min=0, max=0.9, help='The share of pasted scenes. [default: 0.3 with --masks]'),
    ] = None,
    weight: Annotated[
        list[float] | None,
        Option(help="Each of LABELS' share of the frames shown. [default: by size]"),
    ] = None,
    views: Annotated[
        int | None,
        Option(min=1, help='Repeat this many augmented views, to spare a frozen encoder on a CPU.'),
    ] = None,
    mirror: Annotated[
        list[str] | None,
        Option(help='What a flip does to the classes: A=B, same, or none. [default: sides swap]'),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(min=0, max=1, help="The model's default lowest score. [default: chosen on --val]"),
    ] = None,
    calibrate: Annotated[
        bool, Option(help='Choose the threshold, the scale of sigmas and the checkpoint on --val.')
    ] = True,
    encoder: Annotated[
        str, Option(help='pretrained (a download), its .safetensors file, or none.')
    ] = 'pretrained',
    class_map: ClassMap = None,
    topic: Topic = None,
    crop: Crop = None,
    seed: Annotated[int, Option(min=0, help='Seeds the weights, order and augmentation.')] = 0,
    device: Device = 'auto',
    workers: Annotated[
        int | None, Option(min=0, help='Processes that augment. [default: by the cores]')
    ] = None,
) -> None:
    """Train or fine-tune a model, and write OUT/model.safetensors.

    The paper preset trains in two stages, or three with --quick: repeat --epochs, --batch or
    --learning-rate to give each its own.
    """
    from surgtool_detector.data.labels import parse_class_map
    from surgtool_detector.training import run
    from surgtool_detector.training.config import TrainConfig

    config = TrainConfig(
        labels=labels,
        out=out,
        val=val or (),
        rename=parse_class_map(class_map or []),
        topic=topic,
        crop=crop,
        preset=preset,
        width=width,
        start_from=start_from,
        full=full,
        encoder=encoder,
        epochs=epochs or (),
        batch=batch or (),
        learning_rates=learning_rate or (),
        quick=quick,
        generated=generated,
        background=ground or (),
        negatives=negatives or (),
        masks=masks,
        pasted=pasted,
        weights=weight or (),
        views=views,
        mirror=mirror or (),
        threshold=threshold,
        calibrate=calibrate,
        seed=seed,
        device=device,
        workers=workers,
        resume=resume,
    )
    outcome = run.train(config, _print_entry)
    if outcome is None:
        return
    if outcome.before:
        print(f'Before, on {outcome.validation_frames} held-out frames: {_figures(outcome.before)}')
    if outcome.after:
        print(f'After, on {outcome.validation_frames} held-out frames: {_figures(outcome.after)}')
    else:
        print('With under 5 frames and no --val, none is held out: the model is untested.')
    for one, other in outcome.info.mirrored:
        print(f'{one} and {other} were trained as mirror images of each other (see --mirror).')
    if not outcome.info.has_tips:
        print('This model publishes no tips: that takes labels with tips, and the fast preset.')
    if outcome.before and (outcome.after['ap'] or 0) <= (outcome.before['ap'] or 0):
        print('The new model is no better than the one it started from: keep using that one.')
    print(f'Wrote {outcome.model}')


def _print_entry(entry: dict[str, Any]) -> None:
    losses = ' '.join(f'{name} {value:.3f}' for name, value in entry['losses'].items())
    figures = f' | {_figures(entry["validation"])}' if entry['validation'] else ''
    print(f'epoch {entry["epoch"]:.0f}/{entry["epochs"]}: {losses}{figures}', flush=True)


def _figures(figures: dict[str, Any]) -> str:
    names = {'ap50': 'AP50', 'ap': 'AP50:95', 'precision': 'precision', 'recall': 'recall'}
    names |= {key: key.replace('_', ' ') for key in ('tips_hit', 'tips_off') if key in figures}
    parts = [f'{text} {100 * (figures[key] or 0):.1f}' for key, text in names.items()]
    if figures['tip_error'] is not None:
        parts.append(f'tip error {figures["tip_error"]:.1f} px')
    return ', '.join(parts)
