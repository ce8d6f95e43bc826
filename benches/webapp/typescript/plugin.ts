/** The webapp plugin, for the time of a call. */

import type { Context, Output, Parent } from "@trimtab/sdk";

type WebApp = Parent<{ image: string; replicas?: number; port: number; configMapRef?: string }>;

export async function reconcile(cx: Context, { metadata: { name, namespace }, spec }: WebApp): Promise<Output> {
  const labels = { "app.kubernetes.io/name": name };
  let annotations, envFrom;
  if (spec.configMapRef) {
    const [config] = cx.references(["v1", "ConfigMap"]);
    if (!config) return { wait: `ConfigMap/${spec.configMapRef} does not exist` };
    const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(JSON.stringify([config.data, config.binaryData])));
    annotations = { "examples.trimtab.dev/config": [...new Uint8Array(digest)].map((byte) => byte.toString(16).padStart(2, "0")).join("") };
    envFrom = [{ configMapRef: { name: spec.configMapRef } }];
  }
  cx.setStatus({ url: `http://${name}.${namespace}` });
  const containers = [{ name: "app", image: spec.image, ports: [{ containerPort: spec.port }], envFrom }];
  const template = { metadata: { labels, annotations }, spec: { containers } };
  const metadata = { name, labels };
  return [
    { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: { replicas: spec.replicas, selector: { matchLabels: labels }, template } },
    { apiVersion: "v1", kind: "Service", metadata, spec: { selector: labels, ports: [{ name: "http", port: 80, targetPort: spec.port }] } },
  ];
}
