import { createRequire } from "node:module";

// scripts/lint installs these under target/.
const require = createRequire(new URL("target/javascript/", import.meta.url));
const { recommended } = require("@eslint/js").configs;

export default [
  { ignores: ["target/"] },
  recommended,
  { files: ["examples/**"], languageOptions: { globals: { emit: "readonly", console: "readonly" } } },
  { files: ["sandbox/**"], languageOptions: { sourceType: "script" } },
  { files: ["eslint.config.mjs"], languageOptions: { globals: { URL: "readonly" } } },
];
