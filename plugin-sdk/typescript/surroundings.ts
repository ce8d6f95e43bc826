import { fromHost } from "./bytes.ts";
import { Failure } from "./failure.ts";
import { parse } from "./json.ts";
import type * as wire from "./wire.ts";

/** What a `Context` and a `Session` both have. */
export interface Surroundings {
  /** The Reconciler's `plugin.config`. */
  config<T = Record<string, unknown>>(): T;
  /** A file of the Reconciler's `plugin.assets`. A folder is a tar archive. */
  asset(name: string): Uint8Array;
  /** Writes a line to the host's log, as `console.log` does too. */
  log(message: string, level?: wire.Level): void;
}

export function surroundings(host: wire.Surroundings): Surroundings {
  return {
    config: () => parse(host.config()),
    asset(name) {
      const found = host.asset(name);
      if (!found) throw new Failure("InvalidConfig", `plugin.assets has no ${name}`, { terminal: true });
      return fromHost(found);
    },
    log: (message, level = "info") => host.log(level, message),
  };
}
