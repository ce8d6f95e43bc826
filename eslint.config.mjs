import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [{ ignores: ["target", "fuzz"] }, js.configs.recommended, ...typescript.configs.strict];
