"""How long the labelling page takes from Enter to the next frame, with 40 frames and with 4,000.

    scripts/run python benchmarks/label_page.py

It needs `chromium` on the path. The frames are a generated scene of 1920 x 1080 pixels.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import Page, sync_playwright

from surgtool_detector.data.labels import table_writer
from surgtool_detector.synthetic import Scene

FLAGS = ['--disable-gpu', '--disable-quic', '--disable-background-networking']
FLAGS += ['--no-first-run', '--disable-component-update', '--disable-sync']
PRESSES, PAUSE_MS = 30, 500
# From the key's event until the browser has painted the next image, and until it is saved.
WATCH = """() => addEventListener('keydown', ({timeStamp}) => {
  const old = document.querySelector('#picture img');
  const after = isDone => new Promise(resolve => {
    const check = () => isDone() ? setTimeout(() => resolve(performance.now() - timeStamp))
                                 : requestAnimationFrame(check);
    requestAnimationFrame(check);
  });
  window.times = Promise.all([
    after(() => (document.querySelector('#picture img') ?? old) !== old),
    after(() => document.querySelector('#saved').textContent === '✓ Saved'),
  ]);
}, true)"""


def fill(folder: Path, count: int) -> None:
    rgb, instruments = Scene(0, (1920, 1080)).frame(0)
    cv2.imwrite(str(folder / 'scene.png'), rgb[..., ::-1])
    with table_writer(folder / 'labels.csv') as write:
        for index in range(count):
            os.link(folder / 'scene.png', folder / f'{index}.png')
            write(folder / f'{index}.png', 0, instruments)


def measure(page: Page, folder: Path) -> np.ndarray:
    """Milliseconds until shown and until saved, for each press."""
    command = [sys.executable, '-m', 'surgtool_detector', 'label', str(folder), '--no-browser']
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().split()[1])
            page.wait_for_selector('#picture img')
            page.evaluate(WATCH)
            times = []
            for _ in range(PRESSES):
                page.wait_for_timeout(PAUSE_MS)
                page.keyboard.press('Enter')
                times.append(page.evaluate('times'))
            return np.array(times)
        finally:
            server.terminate()


def main() -> None:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which('chromium'), args=FLAGS)
        for count in (40, 4000):
            with tempfile.TemporaryDirectory() as folder:
                fill(Path(folder), count)
                page = browser.new_page(viewport={'width': 1366, 'height': 768})
                times = measure(page, Path(folder))
            for name, column in zip(('shown', 'saved'), times.T, strict=True):
                median, most = np.median(column), column.max()
                print(f'{count} frames: {name} after {median:.0f} ms, at most {most:.0f}')


if __name__ == '__main__':
    main()
