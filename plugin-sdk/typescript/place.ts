/** Finds the author's line in the stack of an exception. */

/** A function's name, and its line and column in the bundle. */
const FRAME = /^(?:async\*)?(.*)@entry\.js:(\d+):(\d+)$/gm;

/** Where each stretch of the bundle starts, in order, with its `file:line`, or `""` if it is not the author's. */
type Stretch = [line: number, column: number, place: string];

/** The innermost frame in the project. `places` is JSON from the build, which a call that works never reads. */
export function placeOf(error: unknown, places: string): string | undefined {
  // An error from the bindings fails `instanceof Error`.
  if (typeof error !== "object" || error === null || !("stack" in error)) return undefined;
  const stretches = JSON.parse(places) as Stretch[];
  for (const frame of String(error.stack).matchAll(FRAME)) {
    // The stack starts in the constructor of an author's own class of errors.
    if (classesOf(error).includes(frame[1])) continue;
    const [line, column] = [Number(frame[2]), Number(frame[3])];
    const place = stretches.findLast((start) => start[0] < line || (start[0] === line && start[1] <= column))?.[2];
    if (place) return place;
  }
  return undefined;
}

function classesOf(object: object): unknown[] {
  const prototype = Object.getPrototypeOf(object) as object | null;
  return prototype ? [prototype.constructor.name, ...classesOf(prototype)] : [];
}
