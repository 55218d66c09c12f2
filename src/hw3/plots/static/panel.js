// One table's answer: a plot, its caption and legend, and the ranking beside it.
import { createHtml, createSvg, setAttributes } from "./dom.js";
import { formatLabel } from "./labels.js";
import { Plot, createMarker, measureBounds } from "./plot.js";
import { formatCount } from "./query.js";
import { EMPTY_SCENE, buildScene, formatCosine, placeOnMap } from "./scenes.js";
import { formatWord } from "./table.js";
import { clamp } from "./vectors.js";

const listPoints = ({ markers, guides }) => [
  ...markers.map(({ point }) => point),
  ...guides.flatMap(({ points }) => points),
];

/** Return the bounds of a sample of the map's points in all frames. */
function measureMap(table, name) {
  const frames = [...Array(table.lastFrame + 1).keys()];
  const sample = table.words.slice(0, Math.ceil(5000 / frames.length));
  return measureBounds(
    frames.flatMap((frame) => {
      const points = table.getMapPoints(name, frame);
      return sample.map((_, index) => [points[2 * index], points[2 * index + 1]]);
    }),
  );
}

export class Panel {
  /** `onSelect` receives the words that were clicked, and `onMove` the new camera. */
  constructor({ onSelect, onMove }) {
    this.onSelect = onSelect;
    this.plot = new Plot({ onSelect, onMove });
    this.title = createHtml("div", { class: "title" });
    this.caption = createHtml("div", { class: "caption" });
    this.heading = createHtml("b");
    this.list = createHtml("ol", { onscroll: () => (this.isScrolled = true) });
    this.header = createHtml("div", { class: "header" }, this.heading, "cosine");
    this.ranking = createHtml("div", { class: "ranking" }, this.header, this.list);
    const figure = createHtml(
      "div",
      { class: "figure" },
      this.title,
      this.plot.element,
      this.caption,
    );
    this.element = createHtml("section", { class: "panel" }, figure, this.ranking);
  }

  /** Show `query` on the map `mapName`, or by itself. `progress` runs from 0 to 1 in a playback. */
  show({ title, table, query, mapName, progress, camera }) {
    const frame = Math.round(progress * table.lastFrame);
    const buildFrame = (index) => {
      const scene = query ? buildScene(query, table, index) : EMPTY_SCENE;
      return mapName ? placeOnMap(scene, table, mapName, index) : scene;
    };
    const scene = buildFrame(frame);
    // The first and last frames count too, so that the scale is constant during playback.
    const others = table.lastFrame ? [0, table.lastFrame].map(buildFrame) : [];
    const points = [scene, ...others].flatMap(listPoints);
    const focus = measureBounds(points.length ? points : [[0, 0]]);
    const bounds = mapName ? (table.mapBounds[mapName] ??= measureMap(table, mapName)) : focus;
    const isZoomed = mapName && points.length && !table.lastFrame;
    const fit = Math.min(bounds.width / focus.width, bounds.height / focus.height);
    const { x, y } = isZoomed ? focus : bounds;
    this.plot.show(
      scene,
      table,
      bounds,
      camera ?? { x, y, zoom: isZoomed ? clamp(0.7 * fit, 1, 14) : 1 },
    );

    this.title.textContent = title;
    const legend = scene.legend.map((name, group) =>
      createHtml(
        "span",
        { class: "legend" },
        createSvg("svg", { viewBox: "-10 -10 20 20" }, createMarker(group)),
        formatLabel(name),
      ),
    );
    this.caption.replaceChildren(...legend, createHtml("span", {}, scene.caption));
    this.showRanking(scene.ranking);
  }

  createRow(index) {
    const onclick = () => {
      const { word, pair = [word] } = this.rows[index];
      this.onSelect(...pair);
    };
    const cells = ["rank", "name", "value"].map((name) => createHtml("span", { class: name }));
    return createHtml("li", {}, createHtml("button", { type: "button", onclick }, ...cells));
  }

  /** Update the rows in place: each is a CSS container, whose first layout is slow. */
  showRanking(ranking) {
    const hadFocus = this.list.contains(document.activeElement);
    const items = this.list.children;
    this.rows = ranking?.rows ?? [];
    this.header.hidden = !ranking;
    this.heading.textContent = formatWord(ranking?.title ?? "");
    while (items.length > this.rows.length) this.list.lastChild.remove();
    this.rows.forEach(({ rank, word, text = word, value, group }, index) => {
      const button = (items[index] ?? this.list.appendChild(this.createRow(index))).firstChild;
      setAttributes(button, {
        class: group === undefined ? "" : `highlight group-${group}`,
        style: `--bar: ${100 * Math.abs(value)}%; --bar-angle: ${value < 0 ? -90 : 90}deg`,
        title: formatWord(text),
      });
      [rank ? formatCount(rank) : "", formatWord(text), formatCosine(value)].forEach(
        (content, column) => (button.children[column].textContent = content),
      );
    });
    if (this.isScrolled) [this.list.scrollTop, this.isScrolled] = [0, false];
    if (hadFocus) items[0]?.firstChild.focus();
  }
}
