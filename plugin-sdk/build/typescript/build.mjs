/** `node build.mjs OUT_DIR [--schema]`, in a project's folder, leaves `built.wasm` and perhaps `schema.json` there. */

import { realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";

import { componentize } from "./component.mjs";
import { BuildError } from "./error.mjs";
import { checkedProject } from "./project.mjs";
import { parentSchema } from "./schema.mjs";

try {
  const [folder, flag, ...others] = process.argv.slice(2);
  if (!folder || (flag ?? "--schema") !== "--schema" || others.length > 0) {
    throw new BuildError("usage: node build.mjs OUT_DIR [--schema]");
  }
  const project = checkedProject(process.cwd());
  const schema = flag && parentSchema(project);
  componentize(project, realpathSync(folder));
  if (schema) writeFileSync(join(folder, "schema.json"), JSON.stringify(schema));
} catch (error) {
  if (!(error instanceof BuildError)) throw error;
  process.stderr.write(`${error.message.trimEnd()}\n`);
  process.exitCode = 1;
}
