/**
 * Fails a call that leaves work behind, since its output may lack what that work adds.
 * The engine reports no unhandled rejection, so the build hands over each value that the author's code discards.
 */

type Callback = (...values: unknown[]) => unknown;
type Start = (callback: Callback, delay?: number, ...values: unknown[]) => unknown;
type Timers = Record<"setTimeout" | "setInterval", Start> & Record<"clearTimeout" | "clearInterval", Callback>;

const IDLE_MILLISECONDS = 100;

/** Wraps the timers of `global`, and adds the two functions that the build's `discards.mjs` calls. */
export function supervise(global: object): (hook: () => unknown) => Promise<unknown> {
  const { setTimeout, setInterval, clearTimeout, clearInterval } = global as Timers;
  // Each error is made when the work starts, so that its stack has the author's line.
  const timers = new Map<unknown, Error>();
  const promises = new Map<unknown, Error>();
  let fail: ((error: unknown) => void) | undefined;

  function discard(value: unknown): void {
    if (!fail || !(value instanceof Promise)) return;
    promises.set(value, new Error("the hook has returned before a promise that nothing awaits"));
    value.then(() => promises.delete(value), fail);
  }

  function discarding(callback: unknown): unknown {
    if (typeof callback !== "function") return callback;
    return function (this: unknown, ...values: unknown[]) {
      const result: unknown = callback.apply(this, values);
      discard(result);
      return result;
    };
  }

  function starting(start: Start, repeats: boolean): Start {
    return (callback, delay, ...values) => {
      const id = start(() => {
        if (!repeats) timers.delete(id);
        try {
          discard(callback(...values));
        } catch (error) {
          fail?.(error);
        }
      }, delay);
      timers.set(id, new Error("the hook has returned before a timer; await it, or clear it"));
      return id;
    };
  }

  const clearing = (clear: Callback) => (id: unknown) => {
    timers.delete(id);
    clear(id);
  };

  Object.assign(global, {
    setTimeout: starting(setTimeout, false),
    setInterval: starting(setInterval, true),
    clearTimeout: clearing(clearTimeout),
    clearInterval: clearing(clearInterval),
    trimtabDiscard: discard,
    trimtabDiscarding: discarding,
  });

  return async (hook) => {
    let watch: unknown;
    // The second look gives the engine's own tasks, such as those of a stream, their turn.
    const watchIdle = (wasIdle: boolean) => {
      watch = setTimeout(() => {
        if (wasIdle && timers.size === 0) fail?.(new Error("the hook awaits a promise that nothing will resolve"));
        else watchIdle(timers.size === 0);
      }, IDLE_MILLISECONDS);
    };
    try {
      const result = await new Promise((resolve, reject) => {
        fail = reject;
        const returned = hook();
        if (returned instanceof Promise) watchIdle(false);
        Promise.resolve(returned).then(resolve, reject);
      });
      const [unfinished] = [...promises.values(), ...timers.values()];
      if (unfinished) throw unfinished;
      return result;
    } finally {
      if (watch !== undefined) clearTimeout(watch);
      for (const id of timers.keys()) clearTimeout(id);
    }
  };
}
