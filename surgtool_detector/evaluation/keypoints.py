"""The metrics of the skeleton: which points were published, and how far off they lie."""

from typing import Any

import numpy as np

from surgtool_detector.core.records import KEYPOINTS, REGION_90, Floats
from surgtool_detector.evaluation.matching import Indices, Matches

TOLERANCES = {'tip': 0.025, 'jaw1': 0.025, 'jaw2': 0.025, 'hinge': 0.0375, 'wrist': 0.0375}
"""The largest error that counts as a hit, as a fraction of the picture's width."""

TIP, _WRIST, _SHAFT = map(KEYPOINTS.index, ('tip', 'wrist', 'shaft'))
_JAWS = [KEYPOINTS.index('jaw1'), KEYPOINTS.index('jaw2')]


class KeypointErrors:
    """Each label's points against those of the detection that found it.

    Every array is labels x `KEYPOINTS`. Without the frames' widths, no point is a hit or off.
    """

    def __init__(self, matches: Matches) -> None:
        widths = matches.widths
        labels, nothing = matches.labels, np.full((1, len(KEYPOINTS), 3), np.nan)
        truth = labels.keypoints[..., :2]
        detected = np.concatenate([matches.detections.keypoints, nothing])[matches.partner]
        detected[:, _JAWS] = _in_best_order(truth[:, _JAWS], detected[:, _JAWS])
        is_published = ~np.isnan(detected[..., 0])

        self.labelled = ~np.isnan(truth[..., 0])
        """Whether the label says where the point is."""
        self.published = self.labelled & is_published
        self.hidden = labels.hidden & (matches.partner >= 0)[:, None]
        """Whether the instrument was found, and its label says that the point is hidden."""
        self.made_up = self.hidden & is_published

        self.error: Floats = np.linalg.norm(detected[..., :2] - truth, axis=2)
        """In pixels, but for the shaft in degrees. NaN where either side lacks the point."""
        turn = _shaft_angle(detected) - _shaft_angle(truth)
        self.error[:, _SHAFT] = np.abs((turn + 180) % 360 - 180)

        self.has_widths = widths is not None
        width = np.full(len(truth), np.nan) if widths is None else np.array(widths)[labels.frame]
        self.tolerance: Floats = np.outer(width, [TOLERANCES.get(n, np.nan) for n in KEYPOINTS])
        """In pixels."""
        self.hit, self.off = self.error <= self.tolerance, self.error > self.tolerance

        self.has_sigma = self.published & (detected[..., 2] > 0)
        self.has_sigma[:, _SHAFT] = False  # A label may put it anywhere along the shaft.
        self.covered = self.has_sigma & (self.error <= REGION_90 * detected[..., 2])
        self.in_sigmas = self.error[self.has_sigma] / detected[self.has_sigma][:, 2]
        """A flat list of the errors, each over its sigma."""

    def metrics(self, labels: Indices) -> dict[str, Any]:
        """Return each point's metrics for the labels with these indices."""
        covered, with_sigma = self.covered[labels].sum(), self.has_sigma[labels].sum()
        return {
            'sigma_coverage': fraction(int(covered), int(with_sigma)),
            'keypoints': {name: self._point_metrics(labels, name) for name in KEYPOINTS},
        }

    def _point_metrics(self, labels: Indices, name: str) -> dict[str, Any]:
        cells = labels, KEYPOINTS.index(name)
        labelled, published, hits, off, hidden, made_up, with_sigma, covered = (
            int(mask[cells].sum())
            for mask in (
                *(self.labelled, self.published, self.hit, self.off),
                *(self.hidden, self.made_up, self.has_sigma, self.covered),
            )
        )
        judged = self.has_widths and name in TOLERANCES
        return {
            'labelled': labelled,
            'published': published,
            'published_rate': fraction(published, labelled),
            'hits': hits if judged else None,
            'hit_rate': fraction(hits, labelled) if judged else None,
            'off': off if judged else None,
            'off_rate': fraction(off, published) if judged else None,
            'hidden': hidden,
            'made_up': made_up,
            'made_up_rate': fraction(made_up, hidden),
            **error_metrics('error', self.error[cells]),
            'sigma_coverage': fraction(covered, with_sigma),
        }


def error_metrics(name: str, errors: Floats) -> dict[str, Any]:
    """Return the median, the 95th percentile and the count of the errors that are not NaN."""
    measured = errors[~np.isnan(errors)]
    median, p95 = np.percentile(measured, (50, 95)).tolist() if len(measured) else (None, None)
    return {name: median, f'{name}_p95': p95, f'{name}_count': len(measured)}


def fraction(part: int, whole: int) -> float | None:
    """Return `part` over `whole`, or None where there is nothing to measure."""
    return part / whole if whole else None


def _in_best_order(labelled: Floats, detected: Floats) -> Floats:
    """Order N x 2 detected jaws so that most meet a labelled one, then so that they lie closest."""
    swapped = detected[:, ::-1]
    gaps = np.linalg.norm(np.stack([detected, swapped])[..., :2] - labelled, axis=3)
    unmet, total = np.isnan(gaps).sum(axis=2), np.nansum(gaps, axis=2)
    swap = np.where(unmet[0] == unmet[1], total[1] < total[0], unmet[1] < unmet[0])
    return np.where(swap[:, None, None], swapped, detected)


def _shaft_angle(keypoints: Floats) -> Floats:
    """Return the direction from the wrist to the shaft's point, in degrees."""
    along = keypoints[:, _SHAFT] - keypoints[:, _WRIST]
    return np.degrees(np.arctan2(along[:, 1], along[:, 0]))
