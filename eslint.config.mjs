import { createRequire } from "node:module";

// scripts/lint installs these under target/.
const require = createRequire(new URL("target/javascript/", import.meta.url));
const { recommended } = require("@eslint/js").configs;

const browser = ["AbortSignal", "Event", "Node", "Text", "addEventListener", "confirm", "dispatchEvent", "document", "fetch", "location", "sessionStorage", "setTimeout"];

export default [
  { ignores: ["target/"] },
  recommended,
  { files: ["examples/**", "bench/**"], languageOptions: { globals: { emit: "readonly", console: "readonly" } } },
  { files: ["console/web/**"], languageOptions: { globals: Object.fromEntries(browser.map((name) => [name, "readonly"])) } },
  { files: ["streams/sandbox/**"], languageOptions: { sourceType: "script" } },
  { files: ["tests/e2e/stacks/**"], languageOptions: { sourceType: "commonjs", globals: { process: "readonly" } } },
  { files: ["eslint.config.mjs"], languageOptions: { globals: { URL: "readonly" } } },
];
