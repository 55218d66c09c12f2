// Parse a query by the rules in grammar.json, as query.py does.
import grammar from "./grammar.json" with { type: "json" };
import { formatWord } from "./table.js";

/** A query that cannot be answered. Its message is shown to the user. */
export class QueryError extends Error {}

const compilePattern = (pattern, flags = "") => new RegExp(pattern, `i${flags}`);
const isOperator = (token) => token.length === 1 && grammar.operators.includes(token);
const getOwn = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);
/** Insert thousands separators. `toLocaleString` would load locale data, which delays startup. */
export const formatCount = (count) => String(count).replace(/\B(?=(?:\d{3})+$)/g, ",");

function createQuery(kind, fields) {
  const defaults = { plus: [], minus: [], expected: "", groups: new Map(), arrows: [], view: "" };
  return { kind, ...defaults, resultCount: grammar.resultCount.default, ...fields };
}

/** Return every distinct word and name in `query`. */
export function listWords({ plus, minus, expected, groups }) {
  return [...new Set([...plus, ...minus, expected, ...[...groups.values()].flat()])].filter(
    Boolean,
  );
}

export function parseQuery(text, table) {
  if (text.length > grammar.maxLength) {
    throw new QueryError(`a query can have at most ${formatCount(grammar.maxLength)} characters`);
  }
  const view = text.trim().toLowerCase().replace(/[ _]/g, "-");
  if (getOwn(grammar.views, view)) {
    const { pairs, roles } = grammar.views[view];
    const { arrows } = parseQuery(pairs, table);
    const groups = new Map(roles.map((role, i) => [role, arrows.map((pair) => pair[i])]));
    return createQuery("words", { groups, arrows, view });
  }
  if (table.indices.has(text.trim())) return createQuery("neighbours", { plus: [text.trim()] });

  text = text.normalize("NFKC").trim().replace(/\s+/g, " ");
  const { pattern, max } = grammar.resultCount;
  const top = text.match(compilePattern(pattern));
  const query = buildQuery(...tokenize(top ? text.replace(top[0], "") : text, table));
  if (top) {
    query.resultCount = Number(top[1]);
    if (query.groups.size || query.resultCount < 1 || query.resultCount > max) {
      throw new QueryError(`top takes 1 to ${max} results of a word, a sum or an axis`);
    }
  }
  if (query.groups.size > grammar.maxGroups) {
    throw new QueryError(`a plot can show at most ${grammar.maxGroups} groups`);
  }
  return query;
}

/** Return one symbol for each token, and the tokens. A known name is one token. */
function tokenize(text, table) {
  for (const [pattern, replacement] of grammar.rewrites) {
    text = text.trim().replace(compilePattern(pattern, "g"), replacement);
  }
  const maySplit = compilePattern(grammar.hyphenIsMinus).test(text);
  const isWhole = (piece) => piece[0] === '"' || table.getPartIndices(normalizeWord(piece, table));
  const pieces = (text.match(compilePattern(grammar.token, "g")) ?? [])
    .flatMap((piece) => (maySplit && !isWhole(piece) ? piece.split(/(-)/) : [piece]))
    .filter((piece) => stripPunctuation(piece).trim());
  const tokens = [];
  for (let index = 0; index < pieces.length;) {
    const span = pieces.slice(index, index + grammar.maxNameLength);
    while (span.length > 1 && !isName(span, table)) span.pop();
    tokens.push(span.join(" "));
    index += span.length;
  }

  const keywords = Object.entries(grammar.keywords);
  const symbols = tokens.map((token, index) => {
    const adjacent = [tokens[index - 1] ?? ",", tokens[index + 1] ?? ","];
    if (isOperator(token)) return token;
    if (adjacent.includes(":") || adjacent.every(isOperator)) return "w";
    return keywords.find(([, words]) => words.includes(token.toLowerCase()))?.[0] ?? "w";
  });
  return [symbols.join(""), tokens.map((token) => normalizeWord(token, table))];
}

const stripQuotes = (token) => token.replace(/^"+|(?<!")"+$/g, "");

function stripPunctuation(token) {
  return stripQuotes(token).replace(compilePattern(grammar.punctuation, "g"), "");
}

function isName(pieces, { indices, names }) {
  const name = stripPunctuation(pieces.join(" "));
  return (
    indices.has(name) || indices.has(name.replaceAll(" ", "_")) || names.has(name.toLowerCase())
  );
}

function normalizeWord(token, table) {
  let word = stripPunctuation(token);
  if (table.indices.has(stripQuotes(token).toLowerCase())) word = stripQuotes(token);
  else word = getOwn(grammar.abbreviations, word.toLowerCase()) ?? word;
  return table.findSpelling(word) ?? word;
}

function buildQuery(symbols, tokens) {
  const [kind] =
    grammar.forms.find(([, form]) => compilePattern(`^(?:${form})$`).test(symbols)) ?? [];
  if (!kind)
    throw new QueryError(grammar.errors.find(([form]) => compilePattern(form).test(symbols))[1]);
  const findWords = (pattern) =>
    [...symbols.matchAll(pattern)].map((match) => tokens[match.index + match[0].length - 1]);

  if (kind === "sum") {
    const [expected = ""] = findWords(/=w/g);
    return createQuery(kind, { plus: findWords(/(^|\+)w/g), minus: findWords(/-w/g), expected });
  }
  if (kind === "analogy") {
    const [a, b, c, expected = ""] = findWords(/w/g);
    return createQuery("sum", { plus: [b, c], minus: [a], expected });
  }
  if (kind === "axis") {
    const groups = buildGroups(symbols.slice(4), tokens.slice(4));
    return createQuery(kind, { plus: [tokens[2]], minus: [tokens[0]], groups });
  }
  const heads = findWords(/:w/g);
  const arrows = findWords(/w(?=:)/g).map((tail, index) => [tail, heads[index]]);
  const query = createQuery(kind, { groups: buildGroups(symbols, tokens), arrows });
  return listWords(query).length > 1
    ? query
    : createQuery("neighbours", { plus: listWords(query) });
}

function buildGroups(symbols, tokens) {
  const groups = new Map();
  [...symbols.matchAll(/(?:([w?]+)=)?([^;]+)/dg)].forEach(({ indices: [, label, list] }, index) => {
    const name = label ? tokens.slice(...label).join(" ") : `group ${index + 1}`;
    const words = tokens.slice(...list).filter((_, offset) => symbols[list[0] + offset] === "w");
    groups.set(name, [...(groups.get(name) ?? []), ...words]);
  });
  return groups;
}

/** Return the text that follows "Read as". */
export function describeQuery(query) {
  const { kind, plus, minus, expected, groups, arrows, view } = query;
  const words = listWords(query);
  let text;
  if (view) text = `the ready view ${view}`;
  else if (kind === "neighbours") text = `the neighbours of ${words[0]}`;
  else if (kind === "sum") text = formatSum(query) + (expected && `, expecting ${expected}`);
  else if (kind === "axis") text = `the axis from ${minus[0]} to ${plus[0]}`;
  else if (words.length === 2) text = `the similarity of ${words[0]} and ${words[1]}`;
  else if (groups.size > 1) {
    const items = [...groups].map(([name, group]) => `${name} (${formatList(group, 6)})`);
    text = `${groups.size} groups: ${formatList(items, 4)}`;
  } else {
    const paired = new Set(arrows.flat());
    const items = [
      ...arrows.map((pair) => pair.join(" → ")),
      ...words.filter((w) => !paired.has(w)),
    ];
    text = `${formatCount(words.length)} words: ${formatList(items, 12)}`;
  }
  return formatWord(text);
}

function formatSum({ plus, minus }) {
  const added = plus.slice(1).map((word) => `+ ${word}`);
  return [...plus.slice(0, 1), ...minus.map((word) => `− ${word}`), ...added].join(" ");
}

export function formatList(items, limit) {
  const remainder = items.length > limit ? ` and ${formatCount(items.length - limit)} more` : "";
  return items.slice(0, limit).join(", ") + remainder;
}
