import type { Context, Output, Parent } from "@trimtab/sdk";

interface Spec {
  /** Whom to greet. */
  who: string;
}

interface Status {
  greeting: string;
}

/** Returns all the objects that should exist for one parent. */
export function reconcile(cx: Context<Status>, parent: Parent<Spec, Status>): Output {
  const greeting = `Hello, ${parent.spec.who}!`;
  cx.setStatus({ greeting });
  return [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: parent.metadata.name }, data: { greeting } }];
}
