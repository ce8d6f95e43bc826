import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  { ignores: ["target", "fuzz", "**/.trimtab", "**/.venv", "examples/*/sdk"] },
  js.configs.recommended,
  ...typescript.configs.strict,
];
