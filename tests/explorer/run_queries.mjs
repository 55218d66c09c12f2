// Read {table, names, queries} from standard input, and print the front end's result for each query.
import { json } from "node:stream/consumers";
import { answerQuery } from "../../src/hw3/plots/static/answer.js";
import { QueryError, describeQuery, parseQuery } from "../../src/hw3/plots/static/query.js";
import { buildScene } from "../../src/hw3/plots/static/scenes.js";
import { Table } from "../../src/hw3/plots/static/table.js";

const input = await json(process.stdin);
const table = new Table(input.table, new Set(input.names));

function parseOrDescribeError(text) {
  try {
    const query = parseQuery(text, table);
    const { resultCount, ...fields } = query;
    return {
      ...fields,
      groups: [...query.groups],
      result_count: resultCount,
      reading: describeQuery(query),
    };
  } catch (error) {
    if (error instanceof QueryError) return { error: error.message };
    throw error;
  }
}

console.log(
  JSON.stringify(
    input.queries.map((text) => {
      const { query, notes, missing } = answerQuery(text, table);
      return {
        parsed: parseOrDescribeError(text),
        notes,
        scene: query ? buildScene(query, table, table.lastFrame) : null,
        completions: table.listCompletions(text),
        corrections: missing.flatMap((word) => table.listCorrections(word)),
      };
    }),
  ),
);
