// Runs before a udf's source, and takes away all that could make two runs differ.
(() => {
  "use strict";
  const refuse = (what, lacks) => function () {
    throw new Error(`${what} is not available: a udf has no ${lacks}`);
  };

  Math.random = refuse("Math.random()", "randomness");
  for (const [lacks, ...names] of [
    ["clock", "performance", "setTimeout", "setInterval", "setImmediate"],
    ["files or network", "require", "fetch"],
  ]) {
    for (const name of names) {
      Object.defineProperty(globalThis, name, { get: refuse(name, lacks), configurable: true });
    }
  }

  // The real constructor must stay out of reach, also of a replaced Reflect.construct.
  const { construct } = Reflect;
  const refuseNow = refuse("new Date() without arguments", "clock");
  Date.now = refuse("Date.now()", "clock");
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    __proto__: null,
    apply: refuse("Date()", "clock"),
    construct: (real, parts, target) => parts.length ? construct(real, parts, target) : refuseNow(),
  });
})();
