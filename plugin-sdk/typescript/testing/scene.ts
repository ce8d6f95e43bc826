import { type Context, context } from "../context.ts";
import { INSTRUCTION } from "../dependent.ts";
import { ABSENT, type External, type Observed, session } from "../external.ts";
import { type AdmissionRequest, admissionRequest, creation, mergePatch } from "../hooks.ts";
import { observation, outcome, progress, verdict, withParent } from "../hooks.ts";
import { parse, stringify } from "../json.ts";
import type { KubeObject } from "../object.ts";
import type * as wire from "../wire.ts";
import { type Effects, FakeHost, type Setting } from "./host.ts";

type Hook<Input> = (cx: Context, input: Input) => unknown;

/** An output, as the host would get it. */
export class Returned {
  /** In their order, with their instructions as annotations. */
  readonly objects: KubeObject[];
  /** Why it waits, if it does. */
  readonly wait: string | undefined;

  constructor({ tag, val }: wire.Outcome) {
    this.objects = tag === "objects" ? val.map(parse<KubeObject>) : [];
    this.wait = tag === "wait" ? val : undefined;
  }

  /** The first of this kind and name. Throws if there is none. */
  object<T = KubeObject>(kind: string, name: string): T {
    const found = this.objects.find((object) => object.kind === kind && object.metadata.name === name);
    if (!found) throw new Error(`the output has no ${kind}/${name}`);
    return found as T;
  }

  get patches(): KubeObject[] {
    return this.#flagged("patch");
  }

  /** The names of the pods. */
  get evictions(): string[] {
    return this.#flagged("evict").map((pod) => pod.metadata.name);
  }

  #flagged(instruction: string): KubeObject[] {
    return this.objects.filter((object) => object.metadata.annotations?.[INSTRUCTION + instruction] === "true");
  }
}

/** A parent and its surroundings. Each call rejects with whatever the hook throws. */
export class Scene {
  readonly #parent: object;
  readonly #setting: Setting;
  #host: FakeHost;

  constructor(parent: object, setting: Setting = {}) {
    this.#parent = parent;
    this.#setting = setting;
    this.#host = new FakeHost(parent, setting);
  }

  /** Those of the last call, also if it failed. */
  get effects(): Effects {
    return this.#host.effects;
  }

  async reconcile<P>(hook: Hook<P>): Promise<Returned> {
    return new Returned(outcome(await this.#withParent(hook)));
  }

  async finalize<P>(hook: Hook<P>): Promise<Returned | "done"> {
    const result = progress(await this.#withParent(hook));
    return result.tag === "done" ? "done" : new Returned(result.val);
  }

  /** The request is by default the parent's creation. */
  async validate<R>(hook: Hook<R>, request: Partial<AdmissionRequest<object>> = {}): Promise<void> {
    verdict(await this.#admit(hook, request));
  }

  /** Gives the merge patch. */
  async mutate<R>(hook: Hook<R>, request: Partial<AdmissionRequest<object>> = {}): Promise<Record<string, unknown>> {
    return parse(mergePatch(await this.#admit(hook, request)));
  }

  /** The hooks of an external resource, with the parent as their target. */
  external<Spec, Status, Identity>(hooks: External<Spec, Status, Identity>) {
    const start = () => session(this.#start());
    const target = <T>() => parse<T>(stringify(this.#parent));
    return {
      async observe(): Promise<Observed<Spec, Status | null> | typeof ABSENT> {
        const json = observation(await hooks.observe(start(), target()));
        return json === undefined ? ABSENT : parse(json);
      },
      create: async () => parse<Status | null>(creation(await hooks.create(start(), target()))),
      update: async (observed: Spec) => hooks.update(start(), target(), observed),
      delete: async () => hooks.delete(start(), target()),
    };
  }

  #admit<R>(hook: Hook<R>, request: object): unknown {
    const json = stringify({ operation: "CREATE", userInfo: { username: "tester" }, ...request });
    const host = this.#start();
    return hook(context(host, host.requests), admissionRequest(host, json) as R);
  }

  #withParent<P>(hook: Hook<P>): unknown {
    const host = this.#start();
    return withParent(hook, context(host, host.requests), host);
  }

  #start(): FakeHost {
    this.#host = new FakeHost(this.#parent, this.#setting);
    return this.#host;
  }
}
