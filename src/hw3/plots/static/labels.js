// Greedy label placement: a label takes the first candidate rectangle that overlaps nothing.
import { formatWord } from "./table.js";

const MAX_LABEL_LENGTH = 32;
export const MIN_FONT_SIZE = 14;
/** The height in pixels of one band of the collision index. */
const BAND_HEIGHT = 32;
const DIRECTIONS = [
  [1, 0],
  [-1, 0],
  [0, -1],
  [0, 1],
  [1, -1],
  [-1, -1],
  [1, 1],
  [-1, 1],
];
/** Distances in pixels from a marker to its label. Beyond the first, a line joins them. */
export const LABEL_DISTANCES = [11, 26, 48, 76, 110];
const textWidths = new Map();
let measuringContext;

export function formatLabel(word) {
  const text = formatWord(word);
  return text.length > MAX_LABEL_LENGTH ? `${text.slice(0, MAX_LABEL_LENGTH - 1)}…` : text;
}

/** Return the width of `text` in a 1-pixel font. */
function measureText(text) {
  if (!textWidths.has(text)) {
    measuringContext ??= Object.assign(document.createElement("canvas").getContext("2d"), {
      font: "600 100px system-ui, sans-serif",
    });
    textWidths.set(text, measuringContext.measureText(text).width / 100);
  }
  return textWidths.get(text);
}

/** Return the width of `word`'s label. Labels have no kerning, so ASCII widths are additive. */
function measureLabel(word) {
  const text = formatLabel(word);
  if (/[^ -~]/.test(text)) return measureText(text);
  let width = 0;
  for (const character of text) width += measureText(character);
  return width;
}

export class LabelLayout {
  constructor(width, height) {
    Object.assign(this, { width, height });
    /** For each horizontal band, the reserved rectangles that intersect it. */
    this.bands = Array.from({ length: Math.floor(height / BAND_HEIGHT) + 1 }, () => []);
  }

  /** Keep labels out of the rectangle with this centre and these half extents. */
  reserve(x, y, halfWidth, halfHeight) {
    const rectangle = { x, y, halfWidth, halfHeight };
    const first = Math.max(0, Math.floor((y - halfHeight) / BAND_HEIGHT));
    const last = Math.min(this.bands.length - 1, (y + halfHeight) / BAND_HEIGHT);
    for (let band = first; band <= last; band++) this.bands[band].push(rectangle);
  }

  reserveLine([x1, y1], [x2, y2]) {
    const count = Math.min(100, Math.ceil(Math.hypot(x2 - x1, y2 - y1) / 16));
    for (let i = 1; i < count; i++)
      this.reserve(x1 + ((x2 - x1) * i) / count, y1 + ((y2 - y1) * i) / count, 1, 1);
  }

  contains(x, y, halfWidth = 0, halfHeight = 0) {
    return (
      x > halfWidth && x < this.width - halfWidth && y > halfHeight && y < this.height - halfHeight
    );
  }

  isFree(x, y, halfWidth, halfHeight) {
    if (!this.contains(x, y, halfWidth, halfHeight)) return false;
    const last = (y + halfHeight) / BAND_HEIGHT;
    for (let band = Math.floor((y - halfHeight) / BAND_HEIGHT); band <= last; band++) {
      for (const other of this.bands[band]) {
        const overlapsX = Math.abs(other.x - x) < other.halfWidth + halfWidth;
        if (overlapsX && Math.abs(other.y - y) < other.halfHeight + halfHeight) return false;
      }
    }
    return true;
  }

  /** Label a marker at [x, y], preferably in the direction `outward`. Return null if there is no room. */
  placeBeside(word, [x, y], fontSize, outward) {
    const [halfWidth, halfHeight] = [(measureLabel(word) * fontSize) / 2 + 2, 0.58 * fontSize];
    const score = ([dx, dy]) =>
      (dx * outward[0] + dy * outward[1]) / Math.hypot(dx, dy) - (dx && dy ? 0.4 : 0);
    const directions = DIRECTIONS.toSorted((a, b) => score(b) - score(a));
    for (const distance of LABEL_DISTANCES) {
      for (const [signX, signY] of directions) {
        const gap = distance / Math.hypot(signX, signY);
        const [dx, dy] = [signX * (gap + halfWidth), signY * (gap + halfHeight)];
        if (!this.isFree(x + dx, y + dy, halfWidth, halfHeight)) continue;
        this.reserve(x + dx, y + dy, halfWidth, halfHeight);
        return {
          word,
          fontSize,
          dx,
          dy,
          halfWidth,
          halfHeight,
          distance,
          corner: [signX * gap, signY * gap],
        };
      }
    }
    return null;
  }

  /** Label a marker at [x, y] on its row: past the stem's tip, or past its start at `startX`. */
  placeOnRow(word, [x, y], maxFontSize, startX) {
    const sign = x < startX ? -1 : 1;
    for (let fontSize = maxFontSize; fontSize >= MIN_FONT_SIZE; fontSize--) {
      const [halfWidth, halfHeight] = [(measureLabel(word) * fontSize) / 2 + 2, 0.58 * fontSize];
      const offset = sign * (LABEL_DISTANCES[0] + halfWidth);
      const dx = [offset, startX - x - offset].find((candidate) =>
        this.isFree(x + candidate, y, halfWidth, halfHeight),
      );
      if (dx === undefined) continue;
      this.reserve(x + dx, y, halfWidth, halfHeight);
      return { word, fontSize, dx, dy: 0, halfWidth, halfHeight };
    }
    return null;
  }

  /** Label a map dot at [x, y] directly above it, with space around. Return null if there is no room. */
  placeAbove(word, [x, y], fontSize, padding) {
    const dy = -0.58 * fontSize - 4;
    if (!this.isFree(x, y + dy, fontSize, fontSize / 2)) return null; // avoids measuring the text
    const [halfWidth, halfHeight] = [(measureLabel(word) * fontSize) / 2, 0.58 * fontSize];
    if (!this.isFree(x, y + dy, halfWidth + 2, halfHeight + 6)) return null;
    this.reserve(x, y + dy, halfWidth + 1.5 * padding, halfHeight + padding);
    return { word, fontSize, dx: 0, dy, halfWidth, halfHeight };
  }
}
