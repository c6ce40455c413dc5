// Runs before a worker's source. Its value takes the host's functions, and gives the reader of its exports.
(send, print) => {
  "use strict";
  for (const [lacks, ...names] of [
    ["timers: give a query a stream of ticks as its MASTER", "setTimeout", "setInterval", "setImmediate"],
    ["files or network", "require", "fetch"],
  ]) {
    const get = (name) => () => {
      throw new Error(`${name} is not available: a worker has no ${lacks}`);
    };
    names.forEach((name) => Object.defineProperty(globalThis, name, { get: get(name), configurable: true }));
  }

  const { stringify } = JSON;
  globalThis.emit = (stream, record) => {
    if (typeof stream !== "string" || typeof record !== "object" || record === null) {
      throw new TypeError('write emit("stream", { column: value })');
    }
    const refusal = send(stream.toWellFormed(), stringify(record) ?? "");
    if (refusal) throw new Error(refusal);
  };

  const show = (value) => {
    try {
      return typeof value === "object" && !(value instanceof Error) ? stringify(value) : String(value);
    } catch {
      return "[not JSON]";
    }
  };
  const log = (...values) => print(values.map(show).join(" ").slice(0, 1000).toWellFormed());
  globalThis.console = { log, info: log, debug: log, warn: log, error: log };

  const HOOKS = ["init", "start", "onResult", "stop"];
  const EXAMPLE = '{ create: "CREATE STREAM alarm (message string)", rate: 0.1 }';
  return (exports) => {
    const { queries, streams = [] } = exports;
    const isPlain = typeof queries === "object" && queries !== null && !Array.isArray(queries);
    if (!isPlain || !Object.values(queries).every((sql) => typeof sql === "string")) {
      throw 'it must export its queries by id: export const queries = { hot: "SELECT ..." }';
    }
    const isStream = (it) => typeof it?.create === "string" && Number.isFinite(it.rate) && it.rate >= 0;
    if (!Array.isArray(streams) || !Array.from(streams).every(isStream)) {
      throw `\`streams\` must list each output with its events a second: [${EXAMPLE}]`;
    }
    for (const hook of HOOKS) {
      if (typeof exports[hook] !== "function" && (hook === "onResult" || hook in exports)) {
        throw `it must export ${hook} as a function: export function ${hook}(${hook === "onResult" ? "row, queryId" : ""}) {}`;
      }
    }
    const strays = Object.keys(exports).filter((name) => !["queries", "streams", ...HOOKS].includes(name));
    return stringify({ queries: Object.entries(queries), streams: streams.map((it) => [it.create, it.rate]), strays });
  };
};
