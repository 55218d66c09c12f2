// A table of word vectors, as `encode_table` sends it. Its lookups mirror hw3.embeddings.
import { normalize, sumVectors } from "./vectors.js";

const STOP_WORD = /^(?:the|an?|and|or|nor|but|if|of|in|on|at|to|by|for|with|is|than)$/i;
const NEGATION = "\\b(?:did|does|is|are|was|were|has|had|could|would|should|must|need)n";
const BARE_NEGATION = new RegExp(`${NEGATION}\\b(?!['’])`, "g");
const JOINS = [
  [" ", " "],
  [" ", "_"],
  [" ", "-"],
  ["-", "_"],
  ["-", ""],
];
/** Spelling suggestions come from this many of the first words. */
const SUGGESTION_VOCABULARY_SIZE = 30000;

/** Return `text` as people write it: prime_minister with a space, and didn as didn't. */
export function formatWord(text) {
  return text.replace(/(?<=[\p{L}\p{N}_])_(?=[\p{L}\p{N}_])/gu, " ").replace(BARE_NEGATION, "$&'t");
}

function listSpellings(word) {
  const lower = word.toLowerCase();
  const title = lower.replace(/(?<!\p{L})\p{L}/gu, (letter) => letter.toUpperCase());
  const plain = lower.normalize("NFD").replace(/[\u0300-\u036f]/g, "");
  const negation = plain.replace(new RegExp(`(${NEGATION})'t`, "g"), "$1");
  const forms = [word, lower, title, plain, negation];
  return forms.flatMap((form) => JOINS.map((join) => form.replaceAll(...join)));
}

/** Return whether one insertion, deletion, substitution or transposition turns `a` into `b`. */
function isOneEditApart(a, b) {
  if (Math.abs(a.length - b.length) > 1) return false;
  let i = 0;
  while (i < a.length && a[i] === b[i]) i++;
  const hasEqualTails = (skipA, skipB) => a.slice(i + skipA) === b.slice(i + skipB);
  const isTransposed = a[i] === b[i + 1] && a[i + 1] === b[i] && hasEqualTails(2, 2);
  return isTransposed || hasEqualTails(1, 1) || hasEqualTails(1, 0) || hasEqualTails(0, 1);
}

/** `data` is a DataView in a notebook, and a base64 string in a page. */
function decodeArray(ArrayType, data) {
  if (typeof data !== "string") {
    return new ArrayType(data.buffer.slice(data.byteOffset, data.byteOffset + data.byteLength));
  }
  if (Uint8Array.fromBase64) return new ArrayType(Uint8Array.fromBase64(data).buffer);
  const binary = atob(data);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new ArrayType(bytes.buffer);
}

/** Return the dot product of `unit` and the row of `vectors` at `offset`. Unrolled for speed. */
function dotRow(vectors, offset, unit) {
  let a = 0;
  let b = 0;
  let i = 0;
  for (const end = unit.length - 3; i < end; i += 4, offset += 4) {
    a += vectors[offset] * unit[i] + vectors[offset + 1] * unit[i + 1];
    b += vectors[offset + 2] * unit[i + 2] + vectors[offset + 3] * unit[i + 3];
  }
  for (; i < unit.length; i++, offset++) a += vectors[offset] * unit[i];
  return a + b;
}

function computeRowNorm(vectors, offset, dim) {
  let squares = 0;
  for (let i = offset; i < offset + dim; i++) squares += vectors[i] * vectors[i];
  return Math.sqrt(squares || 1);
}

export class Table {
  /** `names` is a Set of names of several words. */
  constructor(encoded, names) {
    const { words, dim, variance, losses } = encoded;
    Object.assign(this, { words, dim, variance, losses, names, maps: {}, mapBounds: {} });
    this.indices = new Map();
    words.forEach((word, index) => this.indices.set(word, index));
    this.isHidden = new Uint8Array(words.length);
    for (const index of encoded.hidden) this.isHidden[index] = 1;
    this.vectors = decodeArray(Int8Array, encoded.vectors);
    this.clusters = decodeArray(Uint8Array, encoded.clusters);
    /** Each row's norm in each frame, or 0 until it is first needed. */
    this.norms = new Float32Array(this.vectors.length / dim);
    this.lastFrame = this.vectors.length / (words.length * dim) - 1;
    this.addMaps(encoded);
  }

  addMaps(encoded) {
    for (const name of ["pca", "tsne"]) {
      if (encoded[name]) this.maps[name] ??= decodeArray(Float32Array, encoded[name]);
    }
  }

  /** Return the interleaved x and y of every word. */
  getMapPoints(name, frame) {
    const size = 2 * this.words.length;
    return this.maps[name].subarray(frame * size, (frame + 1) * size);
  }

  findSpelling(word) {
    if (this.indices.has(word)) return word;
    return listSpellings(word).find((spelling) => this.indices.has(spelling));
  }

  /** Return the index of a word, or those of a name's main words. Return null if any is unknown. */
  getPartIndices(name) {
    const pieces = name.trim().split(/\s+/);
    const main = pieces.filter((piece) => !STOP_WORD.test(piece));
    const parts = this.findSpelling(name) ? [name] : main.length ? main : pieces;
    const indices = parts.map((part) => this.indices.get(this.findSpelling(part)));
    return indices.includes(undefined) ? null : indices;
  }

  getUnitVector(name, frame) {
    const parts = this.getPartIndices(name).map((index) => {
      const start = (frame * this.words.length + index) * this.dim;
      return normalize(this.vectors.subarray(start, start + this.dim));
    });
    return normalize(sumVectors(parts, () => 1));
  }

  /** Return every word's cosine to `direction`, with -Infinity for hidden and `excluded` words. */
  computeCosines(direction, frame, excluded) {
    const { dim, isHidden, vectors, norms } = this;
    const unit = normalize(direction);
    const cosines = new Float32Array(this.words.length);
    for (let index = 0, row = frame * cosines.length; index < cosines.length; index++, row++) {
      const norm = (norms[row] ||= computeRowNorm(vectors, row * dim, dim));
      cosines[index] = isHidden[index] ? -Infinity : dotRow(vectors, row * dim, unit) / norm;
    }
    for (const index of excluded.flatMap((name) => this.getPartIndices(name))) {
      cosines[index] = -Infinity;
    }
    return cosines;
  }

  /** Return {rank, word, value} for the `count` highest `cosines`. */
  rankWords(cosines, count) {
    const best = [];
    for (let index = 0, threshold = -Infinity; index < cosines.length; index++) {
      if (!(cosines[index] > threshold)) continue;
      best.splice(best.findLastIndex((other) => cosines[other] >= cosines[index]) + 1, 0, index);
      if (best.length > count) best.pop();
      if (best.length === count) threshold = cosines[best.at(-1)];
    }
    return best.map((index, i) => ({
      rank: i + 1,
      word: this.words[index],
      value: cosines[index],
    }));
  }

  /** Return the first `count` visible words, among the first `limit`, that satisfy `predicate`. */
  filterWords(predicate, count, limit = Infinity) {
    const matches = [];
    const end = Math.min(limit, this.words.length);
    for (let index = 0; index < end && matches.length < count; index++) {
      if (!this.isHidden[index] && predicate(this.words[index])) matches.push(this.words[index]);
    }
    return matches;
  }

  listCompletions(prefix) {
    const lower = prefix.toLowerCase();
    const isLonger = (word) => word.length > prefix.length;
    return this.filterWords((w) => isLonger(w) && (w.startsWith(lower) || w.startsWith(prefix)), 4);
  }

  listCorrections(typed) {
    const isClose = (word) => typed.length > 2 && isOneEditApart(typed.toLowerCase(), word);
    return this.filterWords(isClose, 3, SUGGESTION_VOCABULARY_SIZE);
  }
}
