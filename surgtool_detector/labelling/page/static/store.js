// The frames, their history, and saving. An edit stays here until the server has written it.

const RETRY_MS = 1000;
const content = ({accepted, instruments}) => structuredClone({accepted, instruments});

export class Store {
  frames = [];
  /** Frames whose latest edit is not written yet. */
  unsaved = new Set();
  undos = [];
  redos = [];
  /** Why saving fails, while it does. */
  failure = '';
  notice = '';
  #serverNotice = '';
  #isStale = false;
  #isBusy = false;
  #retry;

  /** `changed(frame)` is called after every change, with a frame if that one should be shown. */
  constructor(changed) {
    this.changed = changed;
  }

  /** Apply `change(frame)` as one step of the history. */
  edit(frame, change) {
    const before = content(frame);
    change(frame);
    if (JSON.stringify(before) !== JSON.stringify(content(frame))) {
      this.undos.push({frame, ...before});
      this.redos = [];
      this.#save(frame);
    }
    this.changed();
  }

  undo = () => this.#travel(this.undos, this.redos);
  redo = () => this.#travel(this.redos, this.undos);

  /** Fetch what other tabs and programs have changed. */
  refresh() {
    this.#isStale = true;
    this.#sync();
  }

  #travel(from, to) {
    const step = from.pop();
    if (!step) return;
    to.push({frame: step.frame, ...content(step.frame)});
    Object.assign(step.frame, content(step));
    this.#save(step.frame);
    this.changed(step.frame);
  }

  #save(frame) {
    this.unsaved.add(frame);
    this.#sync();
  }

  /** One request at a time, so that no answer overtakes a later edit. */
  async #sync() {
    if (this.#isBusy) return;
    this.#isBusy = true;
    clearTimeout(this.#retry);
    try {
      for (const frame of this.unsaved) await this.#put(frame);
      if (this.#isStale) await this.#get();
      this.failure = '';
    } catch (error) {
      this.failure = error.message;
    }
    this.#isBusy = false;
    if (this.unsaved.size || this.#isStale) {
      this.#retry = setTimeout(() => this.#sync(), this.failure ? RETRY_MS : 0);
    }
    this.changed();
  }

  async #put(frame) {
    const body = JSON.stringify(frame);
    const headers = {'Content-Type': 'application/json'};
    const [status, answer] = await this.#ask({method: 'PUT', headers, body}).catch(error => {
      this.unsaved.delete(frame); // To the back of the queue, where it holds up no other frame.
      this.unsaved.add(frame);
      throw error;
    });
    if (status === 409) {
      this.undos.push({frame, ...content(frame)});
      this.unsaved.delete(frame);
      Object.assign(frame, answer.frame);
      this.notice = `${frame.name} was changed elsewhere, and that version is shown. Undo brings yours back.`;
      this.#isStale = true;
      this.changed(frame);
      return;
    }
    if (body === JSON.stringify(frame)) this.unsaved.delete(frame);
    frame.version = answer.frame.version;
  }

  async #get() {
    const [, {frames, folder, tools}] = await this.#ask();
    const known = new Map(this.frames.map(frame => [frame.name, frame]));
    this.frames = frames.map(theirs => {
      const ours = known.get(theirs.name) ?? theirs;
      const isCurrent = this.unsaved.has(ours) || ours.version === theirs.version;
      return isCurrent ? ours : Object.assign(ours, theirs);
    });
    Object.assign(this, {folder, tools});
    this.#isStale = false;
  }

  async #ask(options) {
    const response = await fetch('frames', options).catch(() => {
      throw new Error('surgtool label is not running');
    });
    const answer = await response.json().catch(() => ({error: response.statusText}));
    if (answer.error) throw new Error(answer.error);
    if (answer.notice !== this.#serverNotice) this.notice = this.#serverNotice = answer.notice;
    return [response.status, answer];
  }
}
