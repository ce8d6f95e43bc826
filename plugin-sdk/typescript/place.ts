/** Finds the author's line in the stack of an exception. */

/** The name under which the engine knows the bundle. */
const FRAME = /[@/]entry\.js:(\d+):(\d+)$/gm;

/** Where each stretch of the bundle starts, in order, with its `file:line`, or `""` if it is not the author's. */
type Stretch = [line: number, column: number, place: string];

/** The innermost frame in the project. `places` is JSON from the build, which a call that works never reads. */
export function placeOf(error: unknown, places: string): string | undefined {
  if (!(error instanceof Error)) return undefined;
  const stretches = JSON.parse(places) as Stretch[];
  for (const frame of String(error.stack).matchAll(FRAME)) {
    const [line, column] = [Number(frame[1]), Number(frame[2])];
    const place = stretches.findLast((start) => start[0] < line || (start[0] === line && start[1] <= column))?.[2];
    if (place) return place;
  }
  return undefined;
}
