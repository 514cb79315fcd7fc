"""`surgtool label` as its own process, driven by mouse and keys in Chromium."""

import resource
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from review_folders import ARM, make_folder
from typer.testing import CliRunner

from surgtool_detector.cli.app import app
from surgtool_detector.data.labels import read_labels, read_table
from surgtool_detector.model.info import read_info

playwright = pytest.importorskip('playwright.sync_api')
expect = playwright.expect
expect.set_options(timeout=30_000)
CHROMIUM = shutil.which('chromium')
FLAGS = ['--disable-gpu', '--disable-quic', '--disable-background-networking']
FLAGS += ['--no-first-run', '--disable-component-update', '--disable-sync']
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason='no chromium on PATH')]


class Server:
    def __init__(self, folder):
        self.folder, self.table = folder, folder / 'labels.csv'
        self.start()

    def start(self):
        command = [sys.executable, '-m', 'surgtool_detector', 'label', self.folder, '--no-browser']
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().split()[1]

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def instruments(self):
        """Those of every frame, accepted or not."""
        return [frame.instruments for frame in read_table(self.table, labels=False)]


class Tab:
    def __init__(self, page):
        self.page, self.text = page, page.locator

    def press(self, *keys):
        for key in keys:
            self.page.wait_for_selector('#picture img')
            self.page.keyboard.press(key)

    def drag(self, start, end):
        """From one pixel of the picture to another."""
        box = self.page.wait_for_selector('#picture img').bounding_box()
        scale, mouse = box['width'] / 320, self.page.mouse
        mouse.move(box['x'] + start[0] * scale, box['y'] + start[1] * scale)
        mouse.down()
        mouse.move(box['x'] + end[0] * scale, box['y'] + end[1] * scale, steps=2)
        mouse.up()

    def click(self, *place):
        self.drag(place, place)

    def wait_until_saved(self):
        expect(self.text('#saved')).to_have_text('✓ Saved')


@pytest.fixture(scope='module')
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def server(tmp_path):
    server = Server(make_folder(tmp_path / 'picked'))
    yield server
    server.kill()


@pytest.fixture
def open_tab(browser, server):
    context, faults = browser.new_context(viewport={'width': 1366, 'height': 660}), []
    context.on('weberror', lambda event: faults.append(event.error))
    context.on('request', lambda r: r.url.startswith(server.address) or faults.append(r.url))

    def open_tab():
        page = context.new_page()
        page.goto(server.address)
        page.wait_for_selector('#picture img')
        return Tab(page)

    yield open_tab
    context.close()
    assert not faults


def near(values):
    return pytest.approx(values, abs=0.6)


def test_corrections_outlive_a_killed_server_and_are_trained_on(server, open_tab, tmp_path):
    tab = open_tab()
    tab.press('z', 'b')
    tab.drag((140, 90), (130, 84))
    tab.press('z')
    tab.drag((60, 130), (50, 140))
    tab.press('Enter')

    tab.click(70, 105)
    tab.press('h', 's', 't', '5')
    tab.click(20, 110)
    tab.press('Shift+ArrowDown', 'Delete', 'Control+z', 'Enter')

    tab.press('Delete', 'n')
    tab.drag((280, 200), (200, 150))
    tab.click(205, 160)
    tab.click(205, 180)
    tab.press('h', 'Escape')
    tab.text('#class').fill('PSM3')
    tab.press('Enter', 'Enter')
    tab.wait_until_saved()

    server.kill()
    tab.press('t')
    expect(tab.text('#alert')).to_contain_text('Not saved: surgtool label is not running')
    server.start()
    tab.wait_until_saved()

    tab = open_tab()
    expect(tab.text('#count')).to_have_text('3 of 4 accepted')
    expect(tab.text('#tool')).to_have_value('needle_driver')
    tab.press('ArrowLeft')
    expect(tab.text('#class')).to_have_value('PSM3')
    (first,), (second,), (third,) = (f.instruments for f in read_labels([server.table]).frames)
    assert (*first.keypoints['jaw1'][:2], *first.tip) == near((130, 84, 135, 102))
    assert first.box == near((50, 80, 150, 140))
    assert (second.instrument, second.tool, second.hidden) == ('right', 'needle_driver', {'wrist'})
    assert second.keypoints['shaft'][:2] == near((20, 111))
    assert (third.instrument, third.hidden) == ('PSM3', {'hinge'})
    assert (*third.box, *third.tip) == near((200, 150, 280, 200, 205, 170))

    command = f'train {server.folder} --from default --out {tmp_path}/run --epochs 1 --batch 2'
    CliRunner().invoke(app, [*command.split(), '--workers', '0'], catch_exceptions=False)
    assert read_info(tmp_path / 'run/model.safetensors').classes == ('PSM3', 'left', 'right')


def test_a_second_tab_overwrites_nothing_unasked(server, open_tab):
    one, other = open_tab(), open_tab()
    one.press('s')
    one.wait_until_saved()
    other.press('t')
    expect(other.text('#alert')).to_contain_text('was changed elsewhere')
    expect(other.text('#class')).to_have_value('right')
    assert server.instruments()[0] == (replace(ARM, instrument='right'),)
    other.press('Control+z')
    other.wait_until_saved()
    one.press('ArrowRight', 'Delete')
    one.wait_until_saved()
    assert server.instruments()[:3] == [(replace(ARM, tool='needle_driver'),), (), (ARM,)]


def test_a_name_being_typed_stays_with_its_frame_when_a_conflict_shows_another(server, open_tab):
    tab, held = open_tab(), []
    tab.page.route('**/frames', lambda route: held.append(route), times=1)
    tab.press('t', 'ArrowRight')
    tab.text('#class').press_sequentially('2')
    server.table.write_text(server.table.read_text().replace(',left,', ',right,', 1))
    held[0].continue_()
    expect(tab.text('#alert')).to_contain_text('was changed elsewhere')
    tab.text('#name').click()
    tab.wait_until_saved()
    assert [each.instrument for (each,) in server.instruments()[:2]] == ['right', '2left']


def test_a_full_disk_leaves_the_table_whole_and_the_edits_follow_later(server, open_tab):
    tab, before = open_tab(), server.table.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100, limits[1]))
    tab.press('s', 'Enter', 'Enter')
    expect(tab.text('#alert')).to_contain_text('Not saved: File too large')
    assert server.table.read_bytes() == before
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    tab.wait_until_saved()
    frames = read_labels([server.table]).frames
    assert [frame.instruments[0].instrument for frame in frames] == ['right', 'left']


def test_edits_from_outside_are_merged_and_names_stay_text(server, open_tab):
    tab, name = open_tab(), '<img src=x onerror=alert(1)>'
    (server.folder / 'images/frame_1.png').rename(server.folder / f'images/{name}#?.png')
    edited = server.table.read_text().replace('frame_1.png,0,left', f'{name}#?.png,0,{name}')
    server.table.write_text(edited)
    tab.text('#class').fill('=1+1')
    tab.press('Enter')
    tab.wait_until_saved()
    assert [each.instrument for (each,) in server.instruments()] == ['=1+1', name, 'left', 'left']
    assert ",'=1+1," in server.table.read_text()
    tab = open_tab()
    tab.press('ArrowRight')
    expect(tab.text('#name')).to_have_text(f'images/{name}#?.png')
    expect(tab.text('#tabs')).to_have_text(name)
    expect(tab.text('#shapes text').first).to_have_text(name)
    expect(tab.text('img')).to_have_count(1)
