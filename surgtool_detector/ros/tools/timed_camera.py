"""The camera's process in a timing run: `python -m` this, with FRAMES.npy RATE COUNT.

It plays from memory, so that decoding takes no processor from the node.
"""

import itertools
import sys

import numpy as np

from surgtool_detector.ros.tools.player import Player, paced
from surgtool_detector.ros.tools.program import ending_on_sigterm
from surgtool_detector.ros.tools.session import background_node

WARM_UP_SECONDS = 0.7
"""Lets the node connect and meet the new size, as it has in any run longer than this."""


def main(path: str, rate: float, count: int) -> None:
    """Each frame's `frame_id` is its number, which is negative during the warm-up."""
    with ending_on_sigterm(), background_node('surgtool_camera') as node:
        player = Player(node, 'image')
        messages = itertools.cycle([player.message(frame) for frame in np.load(path)])
        player.wait_until_heard(30)
        stamps = [
            player.send(next(messages), str(number))
            for number in paced(range(-round(WARM_UP_SECONDS * rate), count), rate)
        ]
        player.flush()
    print(stamps[-1] - stamps[-count])


if __name__ == '__main__':
    main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
