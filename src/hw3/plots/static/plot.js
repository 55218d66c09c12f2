// Draw a scene with pan, zoom and transitions: map dots on a canvas, everything else as SVG.
import { createButton, createHtml, createSvg, setAttributes } from "./dom.js";
import { drawDots } from "./dots.js";
import { attachGestures } from "./gestures.js";
import { LABEL_DISTANCES, LabelLayout, MIN_FONT_SIZE, formatLabel } from "./labels.js";
import { EMPTY_SCENE } from "./scenes.js";
import { clamp } from "./vectors.js";

export const TRANSITION_MS = 400;
const MAX_MARKER_LABELS = 80;
/** A plot narrower than this many pixels has smaller labels. */
const NARROW_WIDTH = 400;
/** Map labels are chosen from this many of the first visible words. */
const MAP_LABEL_CANDIDATES = 1200;
/** The most frequent words are mostly function words, so a large map labels them last. */
const FUNCTION_WORD_COUNT = 150;
/** Each group has a shape as well as a colour. */
const SHAPES = [
  "M-7 0a7 7 0 1 0 14 0a7 7 0 1 0-14 0",
  "M-6.5-6.5h13v13h-13z",
  "M0-9 8.5 6h-17z",
  "M0-9 9 0 0 9-9 0z",
  "M0 9 8.5-6h-17z",
];

export function createMarker(group, attributes = {}) {
  return createSvg("path", {
    d: SHAPES[group % SHAPES.length],
    class: `marker group-${group % 6}`,
    ...attributes,
  });
}

/** Return the centre and the size of the bounding box of `points`. */
export function measureBounds(points) {
  const [[left, right], [bottom, top]] = [0, 1].map((axis) =>
    points.reduce(
      ([min, max], point) => [Math.min(min, point[axis]), Math.max(max, point[axis])],
      [Infinity, -Infinity],
    ),
  );
  return {
    x: (left + right) / 2,
    y: (bottom + top) / 2,
    width: right - left || 1e-3,
    height: top - bottom || 1e-3,
  };
}

function createLink([x1, y1], [x2, y2], style) {
  const length = Math.hypot(x2 - x1, y2 - y1);
  const transform = `translate(${x1} ${y1}) rotate(${(Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI})`;
  const isArrow = style.includes("arrow") && length > 26;
  const link = createSvg(
    "g",
    { class: style, transform },
    createSvg("line", { x2: isArrow ? length - 22 : length }),
  );
  if (isArrow) link.append(createSvg("path", { d: `M${length - 9} 0l-16-7v14z` }));
  return link;
}

/** Return the interleaved `points`, scaled and translated to pixels. */
function transformPoints(points, offsetX, offsetY, scaleX, scaleY) {
  const positions = new Float32Array(points.length);
  for (let i = 0; i < points.length; i += 2) {
    positions[i] = offsetX + points[i] * scaleX;
    positions[i + 1] = offsetY - points[i + 1] * scaleY;
  }
  return positions;
}

/** Move `positions` toward `origin` by `fraction` of the distance, in place. */
function interpolatePositions(positions, origin, fraction) {
  for (let i = 0; i < positions.length; i++) positions[i] += fraction * (origin[i] - positions[i]);
}

/** Return the indices of the words inside the plot, in the order in which they are labelled. */
function listVisible(positions, isHidden, width, height) {
  const wordCount = isHidden.length;
  const visible = new Int32Array(wordCount);
  let visibleCount = 0;
  let index = wordCount > 1000 ? FUNCTION_WORD_COUNT : 0;
  for (let count = 0; count < wordCount; count++) {
    const x = positions[2 * index];
    const y = positions[2 * index + 1];
    if (x > 0 && x < width && y > 0 && y < height && !isHidden[index])
      visible[visibleCount++] = index;
    if (++index === wordCount) index = 0;
  }
  return visible.subarray(0, visibleCount);
}

export class Plot {
  scene = EMPTY_SCENE;
  bounds = { x: 0, y: 0, width: 1, height: 1 };
  camera = { x: 0, y: 0, zoom: 1 };
  /** What is on screen, in CSS pixels. A transition starts from it. */
  drawn = { markers: new Map(), labels: [], visible: [] };

  constructor({ onSelect, onMove }) {
    Object.assign(this, { onSelect, onMove });
    this.canvas = createHtml("canvas");
    this.svg = createSvg("svg");
    this.tooltip = createHtml("div", { class: "tooltip", hidden: "" });
    const help =
      "Plot. Arrow keys pan, + and - zoom, 0 shows all, and Enter selects the central word.";
    this.surface = createHtml(
      "div",
      { class: "surface", tabindex: 0, role: "application", "aria-label": help },
      this.canvas,
      this.svg,
      this.tooltip,
    );
    this.element = createHtml(
      "div",
      { class: "plot" },
      this.surface,
      createHtml(
        "div",
        { class: "zoom" },
        createButton("+", "Zoom in", () => this.zoom(1.5)),
        createButton("−", "Zoom out", () => this.zoom(1 / 1.5)),
        createButton("⌂", "Show all", () => this.resetCamera()),
      ),
    );
    attachGestures(this.surface, this);
    // The size is stored, because reading `clientWidth` in `draw` would force a second layout.
    new ResizeObserver(([{ contentRect }]) => {
      [this.width, this.height] = [contentRect.width, contentRect.height].map(Math.round);
      this.draw();
    }).observe(this.surface);
  }

  /** Move to `scene`. `bounds` fill the plot at zoom 1, and `camera` is {x, y, zoom}. */
  show(scene, table, bounds, camera) {
    const isSameTable = table === this.table;
    const isAnimated = !matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.origin = { markers: this.drawn.markers, positions: isSameTable && this.drawn.positions };
    this.transitionEnd = performance.now() + (isAnimated && isSameTable ? TRANSITION_MS : 0);
    this.isCameraMoving = ["x", "y", "zoom"].some((key) => camera[key] !== this.camera[key]);
    Object.assign(this, { scene, table, bounds, camera });
    this.requestDraw();
  }

  get centre() {
    return [this.width / 2, this.height / 2];
  }

  /** Pixels per unit along x and y. The margins leave room for labels. */
  get scales() {
    const { points, maxStretch } = this.scene;
    const marginX = points ? 40 : Math.min(130, (maxStretch > 1 ? 0.25 : 0.17) * this.width);
    const scaleX = (this.width - 2 * marginX) / this.bounds.width;
    const scaleY = (this.height - (points ? 50 : 96)) / this.bounds.height;
    const limit = maxStretch * Math.min(scaleX, scaleY);
    return [scaleX, scaleY].map((scale) => clamp(scale, 1e-6, Math.abs(limit)) * this.camera.zoom);
  }

  moveCamera(camera) {
    this.camera = camera;
    this.transitionEnd = 0;
    this.requestDraw();
    this.onMove(camera);
  }

  pan(dx, dy) {
    const [{ x, y, zoom }, [scaleX, scaleY]] = [this.camera, this.scales];
    this.moveCamera({ x: x - dx / scaleX, y: y + dy / scaleY, zoom });
  }

  /** Zoom by `factor`, keeping the point under `position` fixed. */
  zoom(factor, position = this.centre) {
    const zoom = clamp(this.camera.zoom * factor, 0.5, 500);
    const shift = 1 - zoom / this.camera.zoom;
    this.camera = { ...this.camera, zoom };
    this.pan(...position.map((value, axis) => (value - this.centre[axis]) * shift));
  }

  resetCamera() {
    this.show(this.scene, this.table, this.bounds, { x: this.bounds.x, y: this.bounds.y, zoom: 1 });
    this.onMove(this.camera);
  }

  /** Return {word, position} of the label under [x, y], or else of the nearest dot within `radius`. */
  findTarget([x, y], radius = 16) {
    const { labels, markers, visible, positions } = this.drawn;
    const label = labels.find(
      ({ position, dx, dy, halfWidth, halfHeight }) =>
        Math.abs(position[0] + dx - x) < halfWidth && Math.abs(position[1] + dy - y) < halfHeight,
    );
    if (label) return label;
    let target;
    for (const { word, isHollow } of this.scene.markers) {
      const position = markers.get(word);
      const distance =
        position && !isHollow ? Math.hypot(position[0] - x, position[1] - y) - 7 : Infinity;
      if (distance < radius) [target, radius] = [{ word, position }, distance];
    }
    for (const index of visible) {
      const [dx, dy] = [positions[2 * index] - x, positions[2 * index + 1] - y];
      if (radius <= 0 || dx * dx + dy * dy >= radius * radius) continue;
      [target, radius] = [
        { word: this.table.words[index], position: [x + dx, y + dy] },
        Math.hypot(dx, dy),
      ];
    }
    return target;
  }

  hover(position) {
    const target = position && this.findTarget(position);
    this.tooltip.hidden = !target;
    if (!target) return;
    this.tooltip.textContent = formatLabel(target.word);
    Object.assign(this.tooltip.style, {
      left: `${target.position[0]}px`,
      top: `${target.position[1]}px`,
    });
  }

  select(position, radius) {
    const target = this.findTarget(position, radius);
    if (target) this.onSelect(target.word);
  }

  requestDraw() {
    this.pendingFrame ??= requestAnimationFrame(() => {
      this.pendingFrame = null;
      this.draw();
    });
  }

  draw() {
    if (!(this.width && this.height && this.table)) return;
    const remaining = clamp((this.transitionEnd - performance.now()) / TRANSITION_MS, 0, 1) ** 2;
    const [{ x, y }, [scaleX, scaleY], [centreX, centreY]] = [
      this.camera,
      this.scales,
      this.centre,
    ];
    const toScreen = (point) => [
      centreX + (point[0] - x) * scaleX,
      centreY - (point[1] - y) * scaleY,
    ];
    const layout = new LabelLayout(this.width, this.height);
    layout.reserve(this.width - 24, this.height - 60, 24, 60); // the zoom buttons
    this.drawn = { markers: new Map(), labels: [], visible: [] };
    const elements = [
      ...this.drawGuides(toScreen, layout),
      ...this.drawMarkers(toScreen, layout, remaining),
    ];
    this.canvas.hidden = !this.scene.points;
    if (this.scene.points) this.drawMap(toScreen, layout, remaining);
    for (const { word, position, dx, dy, fontSize, className, distance, corner } of this.drawn
      .labels) {
      const [left, top] = position.map(Math.round);
      if (distance > LABEL_DISTANCES[0])
        elements.unshift(createLink(position, [left + corner[0], top + corner[1]], "leader"));
      elements.push(
        createSvg(
          "text",
          { x: left + dx, y: top + dy, "font-size": fontSize, class: className },
          formatLabel(word),
        ),
      );
    }
    this.svg.replaceChildren(...elements);
    this.tooltip.hidden = true;
    if (remaining) this.requestDraw();
  }

  *drawGuides(toScreen, layout) {
    for (const { points, text, anchor } of this.scene.guides) {
      yield createSvg("polyline", { class: "guide", points: points.map(toScreen).join(" ") });
      if (!text) continue;
      const [x, y] = toScreen(points.at(-1));
      layout.reserve(x, anchor ? y - 16 : y, anchor ? 100 : 18, 8);
      yield createSvg(
        "text",
        { x, y: anchor ? y - 16 : y, class: anchor ? `heading ${anchor}` : "tick" },
        text,
      );
    }
  }

  *drawMarkers(toScreen, layout, remaining) {
    const { markers, links, points, legend } = this.scene;
    const targets = markers.map(({ point }) => toScreen(point));
    const targetOf = new Map(markers.map(({ word }, index) => [word, targets[index]]));
    const positions = this.drawn.markers;
    markers.forEach(({ word }, index) => {
      const origin = this.origin.markers.get(word) ?? targets[index];
      positions.set(
        word,
        targets[index].map((value, axis) => value + remaining * (origin[axis] - value)),
      );
      if (index < MAX_MARKER_LABELS) layout.reserve(...targets[index], 7, 7);
    });
    for (const { from, to, style } of links) {
      if (!positions.has(from) || !positions.has(to)) continue;
      yield createLink(positions.get(from), positions.get(to), style);
      if (style === "arrow" && links.length < 20)
        layout.reserveLine(targetOf.get(from), targetOf.get(to));
    }
    const area = this.width * this.height;
    const rowHeight = markers[0]?.stemStart ? this.scales[1] / 1.2 : Infinity;
    const idealFontSize = Math.min(rowHeight, 0.15 * Math.sqrt(area / markers.length));
    const maxFontSize = points || this.width < NARROW_WIDTH ? 20 : 26;
    const fontSize = Math.round(clamp(idealFontSize, MIN_FONT_SIZE, maxFontSize));
    for (const [index, { word, group = 0, isMajor, isHollow, stemStart }] of markers.entries()) {
      const position = positions.get(word);
      if (stemStart) yield createLink(toScreen(stemStart), position, `stem group-${group % 6}`);
      const marker = createMarker(group, {
        transform: `translate(${position}) scale(${isMajor ? 1.25 : 1})`,
      });
      yield isHollow ? setAttributes(marker, { class: "hollow" }) : marker;
      if (isHollow || index >= MAX_MARKER_LABELS || !layout.contains(...targets[index])) continue;
      const reference = stemStart ? toScreen(stemStart) : this.centre;
      const outward = targets[index].map((value, axis) => value - reference[axis]);
      const length = Math.hypot(...outward);
      const direction = length > 1 ? outward.map((value) => value / length) : [0, 1];
      const label =
        (stemStart && layout.placeOnRow(word, targets[index], fontSize, reference[0])) ||
        layout.placeBeside(word, targets[index], isMajor ? fontSize + 4 : fontSize, direction);
      if (label)
        this.drawn.labels.push({
          ...label,
          position,
          className: isMajor || legend.length ? `word group-${group % 6}` : "word",
        });
    }
  }

  drawMap(toScreen, layout, remaining) {
    const {
      scene: { points, markers },
      table: { words, isHidden, clusters },
      width,
      height,
    } = this;
    const [[offsetX, offsetY], [scaleX, scaleY]] = [toScreen([0, 0]), this.scales];
    const origin = remaining && this.origin.positions;
    const positions = transformPoints(points, offsetX, offsetY, scaleX, scaleY);
    if (origin) interpolatePositions(positions, origin, remaining);
    const visible = listVisible(positions, isHidden, width, height);
    Object.assign(this.drawn, { positions, visible });

    const pixelRatio = Math.min(devicePixelRatio, 2);
    const size = { width: Math.round(width * pixelRatio), height: Math.round(height * pixelRatio) };
    if (this.image?.width !== size.width || this.image.height !== size.height) {
      Object.assign(this.canvas, size);
      this.image = new ImageData(size.width, size.height);
    }
    drawDots(
      this.canvas.getContext("2d"),
      this.image,
      pixelRatio,
      positions,
      visible,
      !markers.length && clusters,
    );

    // Text is most of a frame's cost, and cannot be read while the camera moves to a new query.
    if (origin && this.isCameraMoving) return;
    const isSmall = words.length <= MAX_MARKER_LABELS;
    for (const index of visible.slice(0, MAP_LABEL_CANDIDATES)) {
      if (this.drawn.markers.has(words[index])) continue;
      const target = toScreen([points[2 * index], points[2 * index + 1]]);
      const label = isSmall
        ? layout.placeBeside(words[index], target, 18, [0, -1])
        : layout.placeAbove(
            words[index],
            target,
            markers.length ? 15 : 17,
            markers.length ? 22 : 10,
          );
      const position = [positions[2 * index], positions[2 * index + 1]];
      if (label)
        this.drawn.labels.push({
          ...label,
          position,
          className: markers.length ? "muted" : "map-word",
        });
    }
  }
}
