// An instrument's points. In `points`, one is [x, y], null if hidden, or absent if unlabelled.

export const POINTS = {
  jaw1: {title: 'Jaw 1', meaning: 'The very end of one jaw. Either may be the first.'},
  jaw2: {title: 'Jaw 2', meaning: 'The very end of the other jaw. Closed jaws share a place.'},
  hinge: {title: 'Hinge', meaning: 'The pin that the jaws pivot on, on the centre line.'},
  wrist: {title: 'Wrist', meaning: 'Where the rigid shaft ends, on the centre line.'},
  shaft: {title: 'Shaft', meaning: 'Anywhere on the shaft’s centre line, well away from the wrist.'},
  tip: {title: 'Tip', meaning: 'Midway between the ends of the jaws. It follows them once they are set.'},
};
export const BONES = [['shaft', 'wrist'], ['wrist', 'hinge'], ['hinge', 'jaw1'], ['hinge', 'jaw2']];
const PALETTE = ['#00c8ff', '#ffc828', '#6eeb6e', '#c88cff', '#ff8c3c', '#5a8cff', '#ff82c8'];

export const colourOf = (name, classes) => PALETTE[classes.indexOf(name) % PALETTE.length];

/** Whether the jaws decide the tip, which then has no handle of its own. */
export const tipFollows = ({jaw1, jaw2}) => jaw1 === null || jaw2 === null || Boolean(jaw1 && jaw2);

/** The points that can be set. */
export const handles = points => Object.keys(POINTS).filter(n => n !== 'tip' || !tipFollows(points));

/** Place a point, hide it (null) or clear it (undefined). The tip and the box keep up. */
export function setPoint({points, box}, name, place) {
  if (name.startsWith('jaw') && tipFollows(points)) delete points.tip;
  if (place === undefined) delete points[name];
  else points[name] = place;
  if (name.startsWith('jaw') && tipFollows(points)) {
    points.tip = points.jaw1 && points.jaw2 ? points.jaw1.map((v, i) => (v + points.jaw2[i]) / 2) : null;
  }
  if (place && name !== 'shaft') {
    place.forEach((v, i) => ([box[i], box[i + 2]] = [Math.min(box[i], v), Math.max(box[i + 2], v)]));
  }
}
