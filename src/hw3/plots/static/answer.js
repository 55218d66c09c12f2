// Turn a query's text into a reading, notes and a query whose words all have vectors.
import {
  QueryError,
  describeQuery,
  formatCount,
  formatList,
  listWords,
  parseQuery,
} from "./query.js";

/** Limit on the words of one plot, which keeps its PCA and its ranking interactive. */
const MAX_WORD_COUNT = 500;

/** Return {reading, notes, missing, query}. `query` is undefined if there is nothing to plot. */
export function answerQuery(text, table) {
  const answer = { reading: "", notes: [], missing: [] };
  if (!text.trim()) return answer;
  try {
    const query = parseQuery(text, table);
    const words = listWords(query);
    if (words.length > MAX_WORD_COUNT) {
      throw new QueryError(`the explorer plots at most ${MAX_WORD_COUNT} words`);
    }
    answer.reading = describeQuery(query);
    for (const name of words) {
      const parts = table.getPartIndices(name)?.map((index) => table.words[index]);
      if (!parts) answer.missing.push(name);
      else if (!table.findSpelling(name)) {
        answer.notes.push(
          `“${name}” has no vector, so the mean of ${parts.join(" and ")} is used.`,
        );
      }
    }
    if (answer.missing.length) {
      const quoted = formatList(
        answer.missing.map((word) => `“${word}”`),
        3,
      );
      const verb = answer.missing.length > 1 ? "are" : "is";
      answer.notes.unshift(
        `${quoted} ${verb} not among these ${formatCount(table.words.length)} words.`,
      );
    }
    answer.query = removeMissingWords(query, new Set(answer.missing));
  } catch (error) {
    if (!(error instanceof QueryError)) throw error;
    answer.notes.push(`No plot: ${error.message}.`);
  }
  return answer;
}

/** Return `query` without the `missing` words, or undefined if that would change its meaning. */
function removeMissingWords(query, missing) {
  const { kind, plus, minus, expected } = query;
  const isKnown = (word) => !missing.has(word);
  if (![...plus, ...minus].every(isKnown)) return undefined;
  if (plus.length && plus.toSorted().join("\n") === minus.toSorted().join("\n")) {
    throw new QueryError(
      kind === "axis" ? "an axis needs 2 different words" : "the words of this sum cancel out",
    );
  }
  const entries = [...query.groups].map(([name, group]) => [name, group.filter(isKnown)]);
  const groups = new Map(entries.filter(([, group]) => group.length));
  const arrows = query.arrows.filter((pair) => pair.every(isKnown));
  const known = { ...query, groups, arrows, expected: isKnown(expected) ? expected : "" };
  const isTooShort =
    kind === "words" ? listWords(known).length < 3 : query.groups.size && !groups.size;
  return missing.size && isTooShort ? undefined : known;
}
