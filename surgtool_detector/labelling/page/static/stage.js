// The picture: zooming, panning, and drawing and dragging the shapes on it.

import {BONES, POINTS, colourOf, handles, setPoint} from './skeleton.js';

const REACH = 10; // Screen pixels within which a handle is caught.
const MIN_BOX = 2; // Pixels of the picture.
const MAX_SCALE = 24;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

function shape(parent, tag, attributes, text = '') {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

export class Stage {
  /** The frame's image once it has loaded, and null until then. */
  image = null;
  scale = 1;
  #origin = [0, 0];
  #isFitted = true;
  /** While a button is down: what moving does, and a copy of the instruments that it changes. */
  #drag = null;

  constructor(editor, svg, picture) {
    Object.assign(this, {editor, svg, picture});
    svg.onpointerdown = event => this.#press(event);
    svg.onpointermove = event => this.#move(event);
    svg.onpointerup = () => this.#release();
    svg.onpointercancel = () => this.cancel();
    svg.oncontextmenu = event => event.preventDefault();
    svg.onwheel = event => {
      event.preventDefault();
      this.zoom(Math.exp(-clamp(event.deltaY, -120, 120) / 400), this.#cursor(event));
    };
    new ResizeObserver(() => this.#isFitted && this.fit()).observe(picture.parentElement);
  }

  get isDragging() {
    return Boolean(this.#drag);
  }

  get size() {
    return [this.image.naturalWidth, this.image.naturalHeight];
  }

  show(image) {
    this.image = image;
    this.#drag = null;
    this.picture.replaceChildren(...(image ? [image] : []));
    this.fit();
  }

  /** Fill the stage with a box of the picture, or with all of it. */
  fit(box) {
    if (this.image) {
      const [x1, y1, x2, y2] = box ?? [0, 0, ...this.size];
      const {width, height} = this.svg.getBoundingClientRect();
      const room = box ? 0.6 : 0.98;
      this.scale = Math.min(room * Math.min(width / (x2 - x1), height / (y2 - y1)), MAX_SCALE);
      this.#origin = [(width - (x1 + x2) * this.scale) / 2, (height - (y1 + y2) * this.scale) / 2];
    }
    this.#isFitted = !box;
    this.editor.render();
  }

  /** Zoom to a box, or back out. */
  toggleZoom(box) {
    this.fit(this.#isFitted ? box : undefined);
  }

  zoom(factor, about = [this.svg.clientWidth / 2, this.svg.clientHeight / 2]) {
    const scale = clamp(this.scale * factor, 0.05, MAX_SCALE);
    this.#origin = this.#origin.map((v, i) => about[i] + ((v - about[i]) * scale) / this.scale);
    this.scale = scale;
    this.#isFitted = false;
    this.editor.render();
  }

  cancel() {
    this.#drag = null;
    this.editor.render();
  }

  inside(place) {
    return place.map((v, i) => clamp(v, 0, this.size[i]));
  }

  render() {
    // A drag must not write over labels that have come from another tab meanwhile.
    if (this.#drag?.original && this.#drag.original !== this.editor.frame.instruments) this.#drag = null;
    const [x, y] = this.#origin;
    this.picture.style.transform = `translate(${x}px, ${y}px) scale(${this.scale})`;
    this.svg.replaceChildren();
    if (!this.image) return;
    const instruments = this.#drag?.instruments ?? this.editor.frame.instruments;
    instruments.forEach((each, index) => this.#draw(each, index === this.editor.selected));
  }

  #draw({name, box, points}, isSelected) {
    const group = shape(this.svg, 'g', {class: isSelected ? 'selected' : ''});
    group.style.setProperty('--colour', colourOf(name, this.editor.classes));
    const [x1, y1, x2, y2] = this.#onScreen(box);
    shape(group, 'path', {class: 'box', d: `M${x1} ${y1}H${x2}V${y2}H${x1}Z`});
    shape(group, 'text', {x: Math.max(x1, 4), y: Math.max(y1 - 8, 14)}, name);
    for (const [x, y] of isSelected ? [[x1, y1], [x2, y1], [x1, y2], [x2, y2]] : []) {
      shape(group, 'rect', {class: 'corner', x: x - 3, y: y - 3, width: 6, height: 6});
    }
    for (const ends of BONES.filter(bone => bone.every(end => points[end]))) {
      shape(group, 'path', {class: 'bone', d: `M${ends.map(end => this.#onScreen(points[end])).join('L')}`});
    }
    for (const point of handles(points).filter(each => points[each])) {
      const [cx, cy] = this.#onScreen(points[point]);
      const state = isSelected && point === this.editor.point ? 'selected' : '';
      shape(group, 'circle', {class: state, 'data-point': point, cx, cy, r: 5});
      const place = {x: cx + 8, y: point === 'jaw2' ? cy + 17 : cy - 8};
      if (isSelected) shape(group, 'text', place, Object.keys(POINTS).indexOf(point) + 1);
    }
  }

  #onScreen(values) {
    return values.map((v, i) => v * this.scale + this.#origin[i % 2]);
  }

  #inPicture(cursor) {
    return cursor.map((v, i) => (v - this.#origin[i]) / this.scale);
  }

  #cursor({clientX, clientY}) {
    const {left, top} = this.svg.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  /** What is under the cursor: a point, else sides of a box, else the smallest box round it. */
  #hit(cursor) {
    const hits = this.editor.frame.instruments.flatMap(({box, points}, index) => {
      const isSelected = index === this.editor.selected;
      const found = handles(points)
        .filter(point => points[point])
        .map(point => ({index, point, rank: distance(cursor, this.#onScreen(points[point]))}))
        .filter(({rank}) => rank <= REACH);
      for (const hit of found) if (isSelected && hit.point === this.editor.point) hit.rank -= 2;
      const edges = this.#onScreen(box);
      const gaps = edges.map((edge, side) => (cursor[side % 2] - edge) * (side < 2 ? 1 : -1));
      if (gaps.every(gap => gap > -REACH / 2)) {
        const sides = [0, 1, 2, 3].filter(s => gaps[s] < REACH / 2 && gaps[s] <= gaps[(s + 2) % 4]);
        const area = (box[2] - box[0]) * (box[3] - box[1]);
        found.push({index, sides, rank: sides.length ? 2 * REACH - isSelected : 3 * REACH + area});
      }
      return found;
    });
    return hits.sort((a, b) => a.rank - b.rank)[0];
  }

  #press(event) {
    if (!this.image || this.#drag) return;
    document.activeElement.blur();
    this.svg.setPointerCapture(event.pointerId);
    const {editor} = this;
    const cursor = this.#cursor(event);
    const from = this.#inPicture(cursor);
    const instruments = structuredClone(editor.frame.instruments);
    const hit = this.#hit(cursor);
    let move;
    if (event.button !== 0 || !(hit || editor.mode)) {
      const origin = this.#origin;
      this.#drag = {cursor, move: (_, now) => (this.#origin = origin.map((v, i) => v + now[i] - cursor[i]))};
      return;
    } else if (editor.mode === 'box') {
      const box = [...this.inside(from), ...this.inside(from)];
      editor.selected = instruments.push(editor.newInstrument(box)) - 1;
      move = to => this.#resize(box, [...this.inside(from), ...this.inside(to)]);
    } else if (editor.mode === 'point') {
      move = to => this.#place(instruments, to);
      move(from);
    } else {
      editor.select(hit.index, hit.point);
      const {box, points} = editor.instrument;
      const shifted = (values, to) => values.map((v, i) => v + to[i % 2] - from[i % 2]);
      move = to => {
        if (hit.point) return this.#place(instruments, shifted(points[hit.point], to));
        const moves = side => !hit.sides.length || hit.sides.includes(side);
        this.#resize(instruments[hit.index].box, shifted(box, to).map((v, s) => (moves(s) ? v : box[s])));
      };
    }
    this.#drag = {cursor, move, instruments, original: editor.frame.instruments};
    editor.render();
  }

  #place(instruments, place) {
    const {selected, point, instrument} = this.editor;
    instruments[selected] = structuredClone(instrument); // So that the box grows only to the last place.
    setPoint(instruments[selected], point, this.inside(place));
  }

  /** Set a box from two corners, unless that would leave nothing of it. */
  #resize(box, corners) {
    const [[xa, ya], [xb, yb]] = [this.inside(corners.slice(0, 2)), this.inside(corners.slice(2))];
    if (Math.abs(xa - xb) < MIN_BOX || Math.abs(ya - yb) < MIN_BOX) return;
    box.splice(0, 4, Math.min(xa, xb), Math.min(ya, yb), Math.max(xa, xb), Math.max(ya, yb));
  }

  #move(event) {
    if (!this.image) return;
    const cursor = this.#cursor(event);
    const drag = this.#drag;
    if (!drag) {
      this.svg.style.cursor = this.editor.mode ? 'crosshair' : this.#pointer(this.#hit(cursor));
    } else if ((drag.hasMoved ||= distance(cursor, drag.cursor) > 2)) {
      drag.move(this.#inPicture(cursor), cursor);
      this.render();
    }
  }

  #pointer(hit) {
    if (!hit) return 'grab';
    if (hit.point) return 'crosshair';
    const compass = [1, 3, 0, 2].filter(side => hit.sides.includes(side)).map(side => 'wnes'[side]);
    return compass.length ? `${compass.join('')}-resize` : 'move';
  }

  #release() {
    const instruments = this.#drag?.instruments;
    this.#drag = null;
    const isWhole = instruments?.every(({box}) => box[2] > box[0] && box[3] > box[1]);
    if (isWhole) this.editor.finishDrag(instruments);
    else this.editor.render();
  }
}
