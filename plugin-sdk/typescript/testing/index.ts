/**
 * Calls a plugin under `npm test`, with no WebAssembly and no cluster.
 * The host's checks and field rules play no part here: `trimtab test` covers those.
 */

export { convert } from "./conversion.ts";
export type { Effects, Setting } from "./host.ts";
export type { Peers } from "./peers.ts";
export { type Returned, Scene } from "./scene.ts";
