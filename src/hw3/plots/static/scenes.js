// Compute what to draw for a query. A scene is plain data, in its own coordinates:
//   markers  {word, point, group, isMajor, isHollow}     links  {from, to, style}, between words
//   guides   {points, text, anchor}, a polyline with a label at its last point
//   ranking  {title, rows: {rank, word, value, group, text}}
//   maxStretch, the largest ratio between the scales of x and y
import grammar from "./grammar.json" with { type: "json" };
import { formatCount, listWords } from "./query.js";
import { formatWord } from "./table.js";
import { clamp, dot, fitPlane, normalize, subtract, sumVectors } from "./vectors.js";

/** The key of the marker at the exact sum. No query can contain it. */
const SUM_KEY = "\n";
export const EMPTY_SCENE = {
  markers: [],
  links: [],
  guides: [],
  legend: [],
  caption: "",
  maxStretch: 1,
};

const formatPercent = (share) => `${Math.round(100 * share)}%`;
export const formatCosine = (value) =>
  value
    .toFixed(2)
    .replace(/^-(0\.00)/, "$1")
    .replace("-", "−");
const toCartesian = (radius, angle) => [radius * Math.cos(angle), radius * Math.sin(angle)];
const sampleArc = (radius, start, end) =>
  Array.from({ length: 97 }, (_, i) => toCartesian(radius, start + ((end - start) * i) / 96));

/** Return the scene of `query` in one frame of `table`. */
export function buildScene(query, table, frame) {
  const isAngle = query.kind === "words" && listWords(query).length === 2;
  const builders = {
    neighbours: buildNeighbours,
    sum: buildSum,
    axis: buildAxis,
    words: buildWords,
  };
  const getVector = (word, index = frame) => table.getUnitVector(word, index);
  const build = isAngle ? buildAngle : builders[query.kind];
  return { ...EMPTY_SCENE, ...build(query, { table, frame, getVector }) };
}

/** Return `scene` with its markers at their positions on the map `name`. */
export function placeOnMap(scene, table, name, frame) {
  const points = table.getMapPoints(name, frame);
  const markers = scene.markers
    .filter(({ isHollow }) => !isHollow)
    .map((marker) => {
      const parts = table
        .getPartIndices(marker.word)
        .map((i) => [points[2 * i], points[2 * i + 1]]);
      return { ...marker, stemStart: undefined, point: sumVectors(parts, () => 1 / parts.length) };
    });
  const size = `${formatCount(table.words.length)} words in ${table.dim} dimensions`;
  const caption =
    name === "pca"
      ? `PCA of ${size}: ${formatPercent(table.variance)} of the variance.`
      : `t-SNE of ${size}: long distances mean little.`;
  const suffix = markers.length ? "" : " Colours are k-means clusters.";
  return { ...scene, markers, points, guides: [], maxStretch: 1.7, caption: caption + suffix };
}

/** Rank the words by cosine to `direction`. Include `extra` even if it ranks lower. */
function rankByCosine({ table, frame, getVector }, direction, excluded, count, extra) {
  const cosines = table.computeCosines(direction, frame, excluded);
  const rows = table.rankWords(cosines, count);
  if (extra && !excluded.includes(extra) && !rows.some(({ word }) => word === extra)) {
    const value = dot(normalize(direction), getVector(extra));
    const rank = cosines.reduce((total, cosine) => total + (cosine > value + 1e-6), 1);
    rows.push({ rank, word: extra, value });
  }
  return rows.map((row) => (row.word === extra ? { ...row, group: 2 } : row));
}

/** A dot's distance from the centre is 1 - cosine. PCA gives the order around the circle. */
function buildNeighbours({ plus: [word], resultCount }, context) {
  const { getVector } = context;
  const rows = rankByCosine(context, getVector(word), [word], resultCount);
  const { project } = fitPlane([word, ...rows.map((row) => row.word)].map((w) => getVector(w)));
  const getAngle = (row) => Math.atan2(...project(getVector(row.word)));
  const markers = rows
    .map((row) => ({ ...row, angle: getAngle(row) }))
    .sort((a, b) => a.angle - b.angle)
    .map((row, index) => ({
      ...row,
      group: 0,
      point: toCartesian(1 - row.value, (2 * Math.PI * index) / rows.length),
    }))
    .sort((a, b) => a.rank - b.rank);
  const outerRadius = 1 - (rows.at(-1)?.value ?? 0);
  const step = outerRadius > 0.9 ? 0.5 : outerRadius > 0.35 ? 0.2 : outerRadius > 0.15 ? 0.1 : 0.02;
  const start = Math.PI / 2 + Math.PI / resultCount;
  const guides = Array.from({ length: Math.floor(outerRadius / step + 0.4) }, (_, i) => ({
    points: sampleArc((i + 1) * step, start, start + 2 * Math.PI),
    text: formatCosine(1 - (i + 1) * step),
  }));
  return {
    markers: [{ word, point: [0, 0], group: 1, isMajor: true }, ...markers],
    links: rows.map((row) => ({ from: word, to: row.word, style: "spoke" })),
    guides,
    ranking: { title: `Nearest to ${word}`, rows },
    caption: "The nearer to the centre, the higher the cosine.",
  };
}

function buildSum(query, context) {
  const { plus, minus, expected, resultCount } = query;
  const { table, frame, getVector } = context;
  const given = [...minus, ...plus];
  const getSum = (index) =>
    sumVectors(
      given.map((word) => getVector(word, index)),
      (i) => (i < minus.length ? -1 : 1),
    );
  const rows = rankByCosine(context, getSum(frame), given, resultCount, expected);
  const answer = rows[0]?.word;
  if (answer) rows[0].group = 1;
  // The plane is fitted to the last frame, so that it is fixed during playback.
  const [finalAnswer] =
    frame === table.lastFrame
      ? rows
      : table.rankWords(table.computeCosines(getSum(table.lastFrame), table.lastFrame, given), 1);
  const listPlotted = (best) => [...new Set([...given, best, expected])].filter(Boolean);
  const plane = fitPlane(listPlotted(finalAnswer?.word).map((w) => getVector(w, table.lastFrame)));
  const markers = listPlotted(answer).map((word) => ({
    word,
    point: plane.project(getVector(word)),
    group: word === answer ? 1 : given.includes(word) ? 0 : 2,
    isMajor: word === answer,
  }));
  const scene = { markers, ranking: { title: "Nearest to the sum", rows } };
  scene.caption = describePlane(plane, context);
  if (plus.length === 2 && minus.length === 1) {
    markers.push({ word: SUM_KEY, point: plane.project(getSum(frame)), isHollow: true });
    scene.caption += " The ring is the exact sum.";
    scene.links = [
      { from: minus[0], to: plus[0], style: "arrow" },
      { from: plus[1], to: SUM_KEY, style: "arrow dashed" },
      { from: plus[1], to: answer, style: "arrow" },
    ];
  }
  return scene;
}

function describePlane({ variance }, { table }) {
  const when = table.lastFrame ? " after training" : "";
  return `PCA of these words${when}: ${formatPercent(variance)} of the variance.`;
}

/** Return each listed word's group index, and the legend if there are several groups. */
function indexGroups(groups) {
  const entries = [...groups.values()].flatMap((words, index) =>
    words.map((word) => [word, index]),
  );
  return [new Map(entries), groups.size > 1 ? [...groups.keys()] : []];
}

const rankRows = (rows) =>
  rows.sort((a, b) => b.value - a.value).map((row, index) => ({ ...row, rank: index + 1 }));

function buildAxis({ plus: [end], minus: [start], groups, resultCount }, context) {
  const axis = normalize(subtract(context.getVector(end), context.getVector(start)));
  const findExtremes = (sign) => {
    const cosines = context.table.computeCosines(
      axis.map((value) => sign * value),
      context.frame,
      [start, end],
    );
    return context.table.rankWords(
      cosines.subarray(0, grammar.axisVocabularySize),
      Math.ceil(resultCount / 2),
    );
  };
  const [groupOf, legend] = indexGroups(
    groups.size ? groups : new Map([["", [1, -1].flatMap(findExtremes).map(({ word }) => word)]]),
  );
  const rows = rankRows(
    [...groupOf.keys()].map((word) => ({ word, value: dot(axis, context.getVector(word)) })),
  );
  const limit = 1.15 * Math.max(0.08, ...rows.map(({ value }) => Math.abs(value)));
  const step = limit > 0.7 ? 0.5 : limit > 0.3 ? 0.2 : limit > 0.15 ? 0.1 : 0.05;
  const bottom = -rows.length - 1;
  const ticks = [-2, -1, 0, 1, 2].map((i) => i * step).filter((tick) => Math.abs(tick) < limit);
  return {
    markers: rows.map(({ word, value, rank }) => ({
      word,
      point: [value, -rank],
      group: groupOf.get(word),
      stemStart: [0, -rank],
    })),
    guides: [
      ...ticks.map((tick) => ({
        points: [
          [tick, 0],
          [tick, bottom],
        ],
        text: formatCosine(tick),
      })),
      {
        points: [
          [0, 0.2],
          [-limit, 0.2],
        ],
        text: `← ${formatWord(start)}`,
        anchor: "start",
      },
      {
        points: [
          [0, 0.2],
          [limit, 0.2],
        ],
        text: `${formatWord(end)} →`,
        anchor: "end",
      },
    ],
    legend,
    maxStretch: Infinity,
    ranking: {
      title: `Toward ${end}`,
      // The extremes come from both ends of the vocabulary, so a row's index is not its rank.
      rows: groups.size ? rows : rows.map(({ rank, ...row }) => row),
    },
    caption: formatWord(`Each word's cosine to ${end} − ${start}.`),
  };
}

function buildAngle(query, context) {
  const [a, b] = listWords(query);
  const cosine = clamp(dot(context.getVector(a), context.getVector(b)), -1, 1);
  const angle = Math.acos(cosine);
  const text = `${Math.round((angle * 180) / Math.PI)}°, cosine ${formatCosine(cosine)}`;
  return {
    markers: [
      { word: a, point: [1, 0], group: 0, isMajor: true },
      { word: b, point: toCartesian(1, angle), group: 2, isMajor: true },
      { word: SUM_KEY, point: [0, 0], isHollow: true },
    ],
    links: [a, b].map((word) => ({ from: SUM_KEY, to: word, style: "arrow" })),
    guides: [{ points: sampleArc(0.3, 0, angle) }, { points: [[0, -0.14]], text, anchor: "start" }],
    ranking: {
      title: `Nearest to ${a}`,
      rows: rankByCosine(context, context.getVector(a), [a], 10, b),
    },
    caption: `The true angle in ${context.table.dim} dimensions. Unrelated words are near 90°.`,
  };
}

function buildWords({ groups, arrows, resultCount }, context) {
  const { table, getVector } = context;
  const [groupOf, legend] = indexGroups(groups);
  if (!legend.length) for (const [, head] of arrows) groupOf.set(head, 1);
  const words = [...groupOf.keys()];
  const vectors = words.map((word) => getVector(word));
  const plane = fitPlane(words.map((word) => getVector(word, table.lastFrame)));
  return {
    markers: words.map((word, i) => ({
      word,
      point: plane.project(vectors[i]),
      group: groupOf.get(word),
    })),
    links: arrows.map(([from, to]) => ({ from, to, style: "arrow" })),
    legend,
    ranking:
      arrows.length > 1 ? rankArrows(arrows, getVector) : rankPairs(words, vectors, resultCount),
    caption: describePlane(plane, context),
  };
}

/** Rank the arrows by their cosine to the sum of the other arrows. */
function rankArrows(arrows, getVector) {
  const offsets = arrows.map(([tail, head]) =>
    normalize(subtract(getVector(head), getVector(tail))),
  );
  const total = sumVectors(offsets, () => 1);
  const rows = arrows.map((pair, i) => ({
    pair,
    text: pair.join(" → "),
    value: dot(offsets[i], normalize(subtract(total, offsets[i]))),
  }));
  return { title: "Parallel to the others", rows: rankRows(rows) };
}

/** Rank all pairs of `words` by cosine, and keep the first `count`. */
function rankPairs(words, vectors, count) {
  const pairs = words.flatMap((_, j) =>
    vectors.slice(0, j).map((vector, i) => ({ i, j, value: dot(vector, vectors[j]) })),
  );
  const threshold = Float64Array.from(pairs, ({ value }) => value)
    .sort()
    .at(-Math.min(count, pairs.length));
  const rows = pairs
    .filter(({ value }) => value >= threshold)
    .map(({ i, j, value }) => ({
      pair: [words[i], words[j]],
      text: `${words[i]}, ${words[j]}`,
      value,
    }));
  return { title: "Closest pairs", rows: rankRows(rows).slice(0, count) };
}
