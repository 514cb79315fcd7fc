// All that is round the picture: progress, messages, and the selected instrument's fields.

import {POINTS, colourOf, handles} from './skeleton.js';

export const $ = id => document.getElementById(id);
const BOX_MEANING = 'The box goes round the wrist and jaws, without the shaft.';

export function element(tag, text) {
  return Object.assign(document.createElement(tag), {textContent: text});
}

export function buildPanel(editor) {
  Object.entries(POINTS).forEach(([name, {title}], index) => {
    const row = $('point').content.firstElementChild.cloneNode(true);
    row.dataset.point = name;
    row.querySelector('kbd').textContent = index + 1;
    row.querySelector('.title').textContent = title;
    row.querySelector('.choose').onclick = () => editor.arm(name);
    row.querySelector('.hide').onclick = () => {
      editor.select(editor.selected, name);
      editor.toggleHidden();
    };
    $('points').append(row);
  });
  $('class').onchange = ({target}) => editor.rename(target.value.trim());
  $('tool').onchange = ({target}) => {
    editor.setTool(target.value);
    target.blur();
  };
  $('brightness').oninput = ({target}) => brighten(Number(target.value));
  $('brightness').onpointerup = ({target}) => target.blur();
  $('progress').onclick = ({offsetX, target}) => {
    const {frames} = editor.store;
    editor.show(frames[Math.floor((offsetX / target.clientWidth) * frames.length)]);
  };
  $('alert').onclick = () => {
    editor.store.notice = '';
    editor.render();
  };
}

/** Lift the shadows, and leave bright steel its detail. */
function brighten(gamma) {
  for (const channel of $('gamma').firstElementChild.children) channel.setAttribute('exponent', 1 / gamma);
  $('picture').style.filter = gamma > 1 ? 'url(#gamma)' : '';
}

export function renderPanel(editor) {
  renderSaving(editor.store);
  if (!editor.frame) return;
  const {frame, store, stage} = editor;
  const accepted = store.frames.filter(each => each.accepted).length;
  $('folder').textContent = store.folder;
  $('count').textContent = `${accepted} of ${store.frames.length} accepted`;
  $('place').textContent = `Frame ${editor.index + 1}`;
  $('name').textContent = frame.name;
  $('review').textContent = frame.accepted ? 'Accepted' : 'Pending';
  $('review').classList.toggle('accepted', frame.accepted);
  $('zoom').textContent = `${Math.round(stage.scale * 100)}%`;
  $('accept').disabled = !stage.image;
  document.querySelector('[data-do=undo]').disabled = !store.undos.length;
  document.querySelector('[data-do=redo]').disabled = !store.redos.length;
  say($('hint'), hint(editor, accepted === store.frames.length));
  renderProgress(store.frames, editor.index);
  renderInstruments(editor);
}

function say(paragraph, text) {
  if (paragraph.textContent !== text) paragraph.textContent = text;
  paragraph.hidden = !text;
}

function hint({mode, point, imageFailed}, isDone) {
  if (imageFailed) return 'This picture could not be loaded.';
  if (mode === 'box') return 'Drag a box round the wrist and jaws. Esc cancels.';
  if (mode) return `Click to place: ${POINTS[point].title}. H marks it hidden, Esc stops.`;
  return isDone ? 'Every frame is accepted. The next step is surgtool train on this folder.' : '';
}

function renderSaving({unsaved, failure, notice}) {
  const isAtRisk = Boolean(failure && unsaved.size);
  $('saved').textContent = isAtRisk ? 'Not saved' : unsaved.size ? 'Saving…' : '✓ Saved';
  $('saved').classList.toggle('failed', isAtRisk);
  $('alert').classList.toggle('failed', Boolean(failure));
  const unsavedText = `Not saved: ${failure}. Keep this tab open, and your edits are saved once that is put right.`;
  say($('alert'), isAtRisk ? unsavedText : failure || notice);
}

function renderProgress(frames, current) {
  const canvas = $('progress');
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, 16];
  const context = canvas.getContext('2d');
  const step = canvas.width / frames.length;
  const gap = step > 6 ? 2 : 0;
  // Frames that share a pixel are drawn once.
  for (let x = 0; x < canvas.width - 0.5; x += Math.max(step, 1)) {
    context.fillStyle = frames[Math.round(x / step)]?.accepted ? '#4fcf8b' : '#313c46';
    context.fillRect(x, 4, Math.max(step, 1) - gap, 8);
  }
  context.fillStyle = frames[current]?.accepted ? '#b6f5d2' : '#e6ecf0';
  context.fillRect(current * step, 1, Math.max(step - gap, 2), 14);
}

/** Rebuild a list only when it differs, since that would close it or drop a click on it. */
function fill(parent, items, make) {
  const key = JSON.stringify(items);
  if (parent.dataset.items !== key) parent.replaceChildren(...items.map(make));
  parent.dataset.items = key;
}

function renderInstruments(editor) {
  const {frame, instrument, classes, point} = editor;
  fill($('tabs'), frame.instruments.map(each => each.name), (name, index) => {
    const tab = element('button', name);
    tab.style.setProperty('--colour', colourOf(name, classes));
    tab.onclick = () => editor.select(index);
    return tab;
  });
  [...$('tabs').children].forEach((tab, index) => tab.setAttribute('aria-pressed', index === editor.selected));
  $('none').hidden = frame.instruments.length > 0;
  $('details').hidden = !instrument;
  $('meaning').textContent = POINTS[point]?.meaning ?? BOX_MEANING;
  for (const each of document.querySelectorAll('aside [data-point]')) {
    each.classList.toggle('selected', each.dataset.point === point);
  }
  if (!instrument) return;
  if (document.activeElement !== $('class')) $('class').value = instrument.name;
  fill($('classes'), [...new Set([...classes, 'other'])], name => new Option(name));
  const tools = [...new Set([...editor.store.tools, instrument.tool])];
  fill($('tool'), tools, tool => new Option(tool.replaceAll('_', ' '), tool));
  $('tool').value = instrument.tool;
  for (const row of $('points').children) {
    const place = instrument.points[row.dataset.point];
    row.hidden = !handles(instrument.points).includes(row.dataset.point);
    const state = row.querySelector('.state');
    state.textContent = place === undefined ? 'not placed' : (place?.map(Math.round).join(', ') ?? 'hidden');
    state.classList.toggle('missing', place === undefined);
    row.querySelector('.hide').setAttribute('aria-pressed', place === null);
  }
}
