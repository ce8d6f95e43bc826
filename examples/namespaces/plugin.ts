import type { Condition, Context, IntOrString, Kind, KubeObject, Output, Parent } from "@trimtab/sdk";
import { Failure, condition, copyOf, held } from "@trimtab/sdk";

interface Member {
  kind: "User" | "Group";
  /** @minLength 1 */
  name: string;
}

interface Spec {
  /** Who may edit what is in the namespace. */
  members?: Member[];
  /**
   * The hard limits of the ResourceQuota.
   * @default {"pods": "50"}
   */
  quota: Record<string, IntOrString>;
}

interface Status {
  namespace: string;
  conditions: Condition[];
}

const RBAC = "rbac.authorization.k8s.io";
const SECRET: Kind = ["v1", "Secret"];
const PULL_SECRET = { name: "pull-secret", namespace: "platform" };

/** Nothing comes in, and only questions to the cluster's DNS go out. */
const DEFAULT_DENY = {
  podSelector: {},
  policyTypes: ["Ingress", "Egress"],
  egress: [
    {
      to: [{ namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "kube-system" } } }],
      ports: ["UDP", "TCP"].map((protocol) => ({ protocol, port: 53 })),
    },
  ],
};

export function reconcile(cx: Context<Status>, { metadata, spec }: Parent<Spec, Status>): Output {
  // The name follows from the Team's own, so no edit can move a team away from its data.
  const namespace = `team-${metadata.name}`;
  if (namespace.length > 63 || namespace.includes(".")) {
    throw new Failure("InvalidName", "a Team's name must have at most 58 characters, and no dot", { terminal: true });
  }
  const inside = (apiVersion: string, kind: string, name: string, fields: object): KubeObject => {
    return { apiVersion, kind, metadata: { name, namespace }, ...fields };
  };

  const source = cx.get(SECRET, PULL_SECRET.name, PULL_SECRET.namespace);
  const about = `the Secret ${PULL_SECRET.namespace}/${PULL_SECRET.name}`;
  const found = source
    ? condition("PullSecretFound", true, "Found", `${about} exists`)
    : condition("PullSecretFound", false, "NotFound", `${about} does not exist`);
  cx.setStatus({ namespace, conditions: [found] });

  const subjects = spec.members?.map(({ kind, name }) => ({ apiGroup: RBAC, kind, name }));
  const contents = [
    inside("v1", "ResourceQuota", "team", { spec: { hard: spec.quota } }),
    inside("networking.k8s.io/v1", "NetworkPolicy", "default-deny", { spec: DEFAULT_DENY }),
    inside(`${RBAC}/v1`, "RoleBinding", "members", {
      roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: "edit" },
      subjects: subjects ?? [],
    }),
    // Waiting for the source would also hold up the removal of a member.
    source ? copyOf(source, { namespace }) : held(SECRET, PULL_SECRET.name, namespace),
  ];
  // If the namespace is someone else's, the host writes nothing into it.
  return [{ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } }, ...contents];
}
