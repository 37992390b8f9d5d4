import { realpathSync } from "node:fs";
import { createRequire } from "node:module";
import process from "node:process";

// The repository has no node_modules of its own: the rules are installed beside eslint.
const js = createRequire(realpathSync(process.argv[1]))("@eslint/js");

export default [
  { ignores: ["**/target/", "examples/**/sdk/", "tests/**/sdk/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: { console: "readonly", TextEncoder: "readonly", URL: "readonly" } },
    rules: {
      eqeqeq: "error",
      "no-unused-vars": ["error", { argsIgnorePattern: "^_" }],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
