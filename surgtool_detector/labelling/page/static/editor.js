// Which frame, instrument and point are being worked on, and all that can be done to them.

import {renderPanel} from './panel.js';
import {handles, setPoint} from './skeleton.js';
import {Stage} from './stage.js';
import {Store} from './store.js';

const SIDES = ['left', 'right'];
const PRELOADED = 3;

export class Editor {
  store = new Store(frame => this.#changed(frame));
  frame = null;
  selected = 0;
  point = null;
  /** What the next press on the picture makes: 'box', 'point', or nothing new. */
  mode = null;
  classes = SIDES;
  imageFailed = false;
  #images = new Map();

  constructor(svg, picture) {
    this.stage = new Stage(this, svg, picture);
  }

  get index() {
    return this.store.frames.indexOf(this.frame);
  }

  get instrument() {
    return this.frame?.instruments[this.selected];
  }

  render() {
    if (this.frame && !this.stage.isDragging) {
      this.selected = Math.max(0, Math.min(this.selected, this.frame.instruments.length - 1));
      if (!this.instrument || !handles(this.instrument.points).includes(this.point)) this.point = null;
      if (this.mode === 'point' && !this.point) this.mode = null;
    }
    this.stage.render();
    renderPanel(this);
  }

  show(frame) {
    if (!frame) return;
    if (frame !== this.frame) document.activeElement.blur(); // A name being typed is for the last one.
    Object.assign(this, {frame, selected: 0, point: null, mode: null, imageFailed: false});
    const image = this.#image(frame.name);
    this.stage.show(image.complete && image.naturalWidth ? image : null);
    requestAnimationFrame(() => setTimeout(() => this.#preload())); // Once it is painted.
  }

  step(by) {
    this.show(this.#beside(by));
  }

  /** Accept the frame, if it can be seen, and go to the next that is pending. */
  accept() {
    if (!this.stage.image) return;
    this.store.edit(this.frame, frame => (frame.accepted = true));
    this.show(this.#pending()[0]);
  }

  withdraw() {
    this.store.edit(this.frame, frame => (frame.accepted = false));
  }

  select(index, point = null) {
    Object.assign(this, {selected: index, point, mode: null});
    this.render();
  }

  /** Have the next press place a point, or with none draw a box. */
  arm(point = null) {
    Object.assign(this, {point, mode: point ? 'point' : 'box'});
    this.render();
  }

  newInstrument(box) {
    const isFree = side => this.frame.instruments.every(each => each.name !== side);
    const nearer = Number(box[0] > this.stage.size[0] / 2);
    const name = [SIDES[nearer], SIDES[1 - nearer]].find(isFree) ?? SIDES[nearer];
    return {name, id: '', tool: 'unknown', box, points: {}, cells: {}};
  }

  finishDrag(instruments) {
    this.#edit(() => (this.frame.instruments = instruments));
  }

  /** Place the point, hide it (null) or clear it (undefined). */
  setPoint(place) {
    if (this.point) this.#edit(() => setPoint(this.instrument, this.point, place));
  }

  toggleHidden() {
    this.setPoint(this.instrument?.points[this.point] === null ? undefined : null);
  }

  nudge(dx, dy) {
    const place = this.stage.image && this.instrument?.points[this.point];
    if (place) this.setPoint(this.stage.inside([place[0] + dx, place[1] + dy]));
  }

  rename(name) {
    if (!name || !this.instrument || name === this.instrument.name) return this.render();
    this.#change({name, id: ''}); // The id named the old class.
  }

  swapSide() {
    if (this.instrument) this.rename(SIDES[Number(this.instrument.name === SIDES[0])]);
  }

  setTool(tool) {
    this.#change({tool});
  }

  nextTool() {
    const {tools} = this.store;
    if (this.instrument) this.setTool(tools[(tools.indexOf(this.instrument.tool) + 1) % tools.length]);
  }

  remove() {
    this.point = null;
    this.store.edit(this.frame, frame => frame.instruments.splice(this.selected, 1));
  }

  #change(fields) {
    this.store.edit(this.frame, () => Object.assign(this.instrument, fields));
  }

  /** Make a change. While points are being placed, go on to the next one that is unlabelled. */
  #edit(change) {
    this.store.edit(this.frame, () => {
      change();
      if (!this.mode) return;
      const names = handles(this.instrument.points).filter(name => name !== 'tip');
      const later = names.slice(names.indexOf(this.point) + 1);
      const next = this.point !== 'tip' && later.find(name => !(name in this.instrument.points));
      Object.assign(this, next ? {point: next, mode: 'point'} : {mode: null});
    });
  }

  #beside(by) {
    return this.store.frames[this.index + by];
  }

  /** The other frames that are pending, from this one on and then from the start. */
  #pending() {
    const {frames} = this.store;
    return [...frames.slice(this.index + 1), ...frames.slice(0, this.index)].filter(f => !f.accepted);
  }

  /** Hold the images of the frames that may be shown next, and no others. */
  #preload() {
    const near = [this.frame, ...this.#pending().slice(0, PRELOADED), this.#beside(1), this.#beside(-1)];
    this.#images = new Map(near.filter(Boolean).map(({name}) => [name, this.#image(name)]));
  }

  #image(name) {
    if (this.#images.has(name)) return this.#images.get(name);
    const image = new Image();
    this.#images.set(name, image);
    image.alt = name;
    image.onload = () => this.frame.name === name && this.stage.show(image);
    image.onerror = () => {
      this.#images.delete(name);
      this.imageFailed ||= this.frame.name === name;
      this.render();
    };
    image.src = `image?${new URLSearchParams({name})}`;
    return image;
  }

  #changed(frame) {
    const {frames, failure} = this.store;
    const names = new Set(this.classes);
    for (const each of frames) for (const {name} of each.instruments) names.add(name);
    this.classes = [...names];
    if (frame && frame !== this.frame) this.show(frame);
    else if (frame) this.stage.cancel();
    else if (this.index < 0) this.show(frames.find(each => !each.accepted) ?? frames[0]);
    else if (this.imageFailed && !failure) this.show(this.frame);
    this.render();
  }
}
