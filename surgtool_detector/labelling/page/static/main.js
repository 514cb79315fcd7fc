// Starts the page, and binds keys and buttons to the editor.

import {Editor} from './editor.js';
import {$, buildPanel, element} from './panel.js';
import {POINTS} from './skeleton.js';

const editor = new Editor($('shapes'), $('picture'));
const {stage, store} = editor;

function brighten() {
  const slider = $('brightness');
  slider.value = slider.value === slider.max ? slider.min : Number(slider.value) + 0.5;
  slider.dispatchEvent(new Event('input'));
}

const BUTTONS = {
  accept: () => editor.accept(),
  previous: () => editor.step(-1),
  next: () => editor.step(1),
  add: () => editor.arm(),
  remove: () => editor.remove(),
  fit: () => stage.fit(),
  undo: store.undo,
  redo: store.redo,
};
const KEYS = {
  enter: BUTTONS.accept,
  u: () => editor.withdraw(),
  arrowleft: BUTTONS.previous,
  arrowright: BUTTONS.next,
  ...Object.fromEntries(Object.keys(POINTS).map((name, i) => [i + 1, () => editor.arm(name)])),
  h: () => editor.toggleHidden(),
  backspace: () => editor.setPoint(undefined),
  'shift+arrowleft': () => editor.nudge(-1, 0),
  'shift+arrowright': () => editor.nudge(1, 0),
  'shift+arrowup': () => editor.nudge(0, -1),
  'shift+arrowdown': () => editor.nudge(0, 1),
  escape: () => editor.select(editor.selected),
  i: () => editor.select((editor.selected + 1) % (editor.frame.instruments.length || 1)),
  s: () => editor.swapSide(),
  t: () => editor.nextTool(),
  n: BUTTONS.add,
  delete: BUTTONS.remove,
  z: () => stage.toggleZoom(editor.instrument?.box),
  '+': () => stage.zoom(1.4),
  '=': () => stage.zoom(1.4),
  '-': () => stage.zoom(1 / 1.4),
  b: brighten,
  'ctrl+z': BUTTONS.undo,
  'ctrl+y': BUTTONS.redo,
  'ctrl+shift+z': BUTTONS.redo,
};
const LEGEND = [
  ['Enter', 'Accept'], ['U', 'Unaccept'], ['← →', 'Frame'], ['1–5', 'Place point'], ['H', 'Hide point'],
  ['Backspace', 'Clear point'], ['Shift+arrows', 'Nudge'], ['I', 'Next instrument'],
  ['S', 'Side'], ['T', 'Tool'], ['N', 'Add'], ['Del', 'Delete'], ['Z', 'Zoom to instrument'],
  ['Wheel', 'Zoom'], ['Right drag', 'Pan'], ['B', 'Brighten'], ['Ctrl+Z', 'Undo'], ['Ctrl+Y', 'Redo'],
];

function keyName({key, ctrlKey, metaKey, shiftKey}) {
  const ctrl = ctrlKey || metaKey;
  // Shift is part of a printed character on many keyboards.
  return (ctrl ? 'ctrl+' : '') + (shiftKey && (ctrl || key.length > 1) ? 'shift+' : '') + key.toLowerCase();
}

document.onkeydown = event => {
  const {target} = event;
  if (!editor.frame || !event.key || event.altKey) return;
  const name = keyName(event);
  if (target.matches('input, select')) {
    if (name === 'enter' || name === 'escape') target.blur();
  } else if (stage.isDragging) {
    if (name === 'escape') stage.cancel();
  } else if (Object.hasOwn(KEYS, name) && !(name === 'enter' && target.matches('button'))) {
    event.preventDefault();
    // A key that is held down must not accept frames unseen.
    if (!event.repeat || /arrow|ctrl/.test(name)) KEYS[name]();
  }
};

// A clicked button takes no focus, so Enter still accepts. A name being typed is applied first.
document.onmousedown = event => {
  if (!event.target.closest('button, canvas')) return;
  event.preventDefault();
  document.activeElement.blur();
};
for (const button of document.querySelectorAll('[data-do]')) {
  button.onclick = () => editor.frame && BUTTONS[button.dataset.do]();
}
for (const [keys, meaning] of LEGEND) {
  $('keys').appendChild(element('span', meaning)).prepend(element('kbd', keys));
}
window.onfocus = () => store.refresh();
window.onbeforeunload = event => {
  if (store.unsaved.size) event.preventDefault();
};
buildPanel(editor);
store.refresh();
