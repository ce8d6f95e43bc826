import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after } from "node:test";
import { fileURLToPath } from "node:url";

const SDK = fileURLToPath(new URL("../../../plugin-sdk", import.meta.url));

/** A project from the template, which lasts as long as the test file. The result writes files to it, and gives its folder. */
export function project(): (files: Record<string, string>) => string {
  const folder = mkdtempSync(join(tmpdir(), "trimtab-"));
  after(() => rmSync(folder, { recursive: true }));
  cpSync(join(SDK, "templates/typescript"), folder, { recursive: true });
  cpSync(join(SDK, "typescript"), join(folder, "sdk"), { recursive: true });
  mkdirSync(join(folder, "node_modules/@trimtab"), { recursive: true });
  symlinkSync("../../sdk", join(folder, "node_modules/@trimtab/sdk"));
  return (files) => {
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), text);
    }
    return folder;
  };
}
