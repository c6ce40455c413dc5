// Runs before any source of a user. Its value holds the helpers that realm.rs calls.
(() => {
  "use strict";
  const { parse, rawJSON } = JSON;
  const toBigInt = BigInt;
  Object.defineProperty(BigInt.prototype, "toJSON", {
    value() { return rawJSON(`${this}`); },
    writable: true,
    configurable: true,
  });
  const keepExact = (key, value, { source }) => {
    if (typeof value !== "number" || Number.isSafeInteger(value)) return value;
    if (/^-?\d+$/.test(source)) return toBigInt(source);
    // QuickJS loses the digits of a key that occurs twice.
    if (!source && Number.isInteger(value)) throw new Error(`"${key}" is under a repeated key`);
    return value;
  };

  return {
    parseExactly: (text) => parse(text, keepExact),
    describe(thrown) {
      const plain = typeof thrown === "object" && !(thrown instanceof Error);
      const text = plain ? JSON.stringify(thrown) : String(thrown);
      const line = /\b(?:udf|worker):(\d+)/.exec(thrown?.stack)?.[1];
      return ((line ? `line ${line}: ` : "") + text.slice(0, 1000)).toWellFormed();
    },
  };
})();
