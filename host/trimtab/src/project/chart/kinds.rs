//! The kinds that a chart's templates can give or look up, whatever the values. It reads their text, and runs nothing.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;
use trimtab_cluster::Snapshot;
use trimtab_plan::{GroupKind, OWN_NAMESPACE, Object};
use trimtab_spec::{is_api_version, is_dns_label};

use super::files::ChartFiles;

/// What else a kind may be that a template computes, by a field of its object.
const ALTERNATIVES: [(&str, &[&str]); 3] = [
    ("containers:", &["Deployment", "StatefulSet", "DaemonSet"]),
    ("rules:", &["Role", "ClusterRole"]),
    ("roleRef:", &["RoleBinding", "ClusterRoleBinding"]),
];
const SCALED: &str = "yieldTo: [kube-controller-manager, keda*], ignorable: [spec.replicas]";
const INJECTED: &str = "yieldTo: [cert-manager*, cainjector, kube-webhook-certgen]";

/// The API version of each kind.
type Versions = BTreeMap<GroupKind, String>;

pub struct Kinds {
    dependents: Versions,
    references: Versions,
    /// The namespaces that the templates name for a kind, besides the release's.
    elsewhere: BTreeMap<String, BTreeSet<String>>,
    /// What could not be worked out.
    pub notes: Vec<String>,
    built_in: Snapshot,
    values: Value,
    /// The text of each named template.
    helpers: BTreeMap<String, String>,
}

impl Kinds {
    fn new(values: Value) -> Result<Self> {
        let (dependents, references, elsewhere, notes, helpers) = Default::default();
        Ok(Self {
            dependents,
            references,
            elsewhere,
            notes,
            built_in: Snapshot::new(Vec::new(), &[])?,
            values,
            helpers,
        })
    }

    pub fn of(chart: &ChartFiles) -> Result<Self> {
        let mut kinds = Self::new(chart.document("values.yaml").unwrap_or_default())?;
        // For what the plugin keeps of a release, and for Helm's record of one.
        for list in [&mut kinds.dependents, &mut kinds.references] {
            list.insert(GroupKind::new("v1", "Secret"), "v1".into());
        }
        for (_, text) in chart.texts_in("templates") {
            let helpers = text.split("define \"").skip(1).filter_map(|helper| helper.split_once('"'));
            kinds.helpers.extend(helpers.map(|(name, text)| (name.to_owned(), text.to_owned())));
        }
        for (path, text) in chart.texts_in("templates").chain(chart.texts_in("crds")) {
            let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').lines());
            for document in lines.split(|line| line.starts_with("---")).filter(|_| !path.ends_with("NOTES.txt")) {
                kinds.add_document(path, document);
            }
            kinds.add_lookups(&text);
        }
        Ok(kinds)
    }

    /// Adds the default values that a field names, and what the helpers that it names can print.
    fn expanded(&self, written: &str) -> String {
        let expand = |word: &str| match word.strip_prefix(".Values") {
            Some(path) => self.values.pointer(&path.replace('.', "/")).map_or("", Object::text),
            None => self.helpers.get(word).map_or("", |text| text),
        };
        words(written).fold(written.to_owned(), |text, word| format!("{text} {}", expand(word)))
    }

    fn add_document(&mut self, path: &str, lines: &[&str]) {
        let fields = Vec::from_iter(lines.iter().filter_map(|line| field(line)));
        let is_test = |(_, key, value): &(_, &str, &str)| {
            *key == "helm.sh/hook" && value.split(',').all(|event| event.contains("test"))
        };
        let is_object = |(depth, key, value): &&(usize, &str, &str)| {
            *key == "kind"
                && !value.ends_with("List")
                && fields.iter().any(|other| (other.0, other.1) == (*depth, "metadata"))
        };
        let top = fields.iter().filter(is_object).map(|(depth, ..)| *depth).min();
        let at_top = |wanted| fields.iter().filter(move |one| (Some(one.0), one.1) == (top, wanted)).map(|one| one.2);
        if fields.iter().any(is_test) {
            return;
        }
        let versions = String::from_iter(at_top("apiVersion").map(|written| self.expanded(written) + " "));
        let versions = Vec::from_iter(words(&versions).filter(|word| is_version(word)));
        let metadata = fields.iter().skip_while(|one| (Some(one.0), one.1) != (top, "metadata")).skip(1);
        let metadata = metadata.take_while(|one| Some(one.0) > top || one.1.contains("{{"));
        let namespaces =
            metadata.filter(|one| one.1 == "namespace").filter_map(|(.., written)| match is_dns_label(written) {
                true => Some(*written),
                false => words(&self.expanded(written)).any(|word| word == "kube-system").then_some("kube-system"),
            });
        let namespaces = BTreeSet::from_iter(namespaces.map(str::to_owned));
        for written in at_top("kind") {
            let is_computed = written.contains("{{");
            let named =
                words(written).filter(|word| word.starts_with(char::is_uppercase) && !word.contains(['.', '/']));
            let has = |field: &str| is_computed && lines.iter().any(|line| line.trim_start().starts_with(field));
            let likely = ALTERNATIVES.iter().filter(|(field, _)| has(field)).flat_map(|(_, kinds)| *kinds).copied();
            let (named, likely) = (Vec::from_iter(named), Vec::from_iter(likely));
            let all = if named.is_empty() { likely } else { named };
            for kind in all.iter().filter(|_| !namespaces.is_empty()) {
                self.elsewhere.entry((*kind).to_owned()).or_default().extend(namespaces.iter().cloned());
            }
            let is_lost = |kind: &&str| !self.add_dependent(kind, &versions);
            if all.is_empty() || all.into_iter().filter(is_lost).count() > 0 {
                self.notes.push(format!(
                    "{path} has `kind: {written}`, whose kind or version is computed; add it to dependents"
                ));
            }
        }
    }

    /// Returns whether it could tell the group.
    fn add_dependent(&mut self, kind: &str, versions: &[&str]) -> bool {
        let custom = Vec::from_iter(versions.iter().filter(|version| !GroupKind::new(version, kind).is_built_in()));
        let built_in =
            self.built_in.api_version_of(kind).filter(|_| custom.is_empty() || custom.len() < versions.len());
        for version in custom.iter().map(|version| **version).chain(built_in) {
            self.dependents.entry(GroupKind::new(version, kind)).or_insert(version.into());
        }
        // Kubernetes has removed that one.
        built_in.is_some() || !versions.is_empty() || kind == "PodSecurityPolicy"
    }

    fn add_lookups(&mut self, text: &str) {
        for call in text.split("lookup ").skip(1) {
            if let ["", version, space, kind, _] = Vec::from_iter(call.trim_start().splitn(5, '"'))[..]
                && is_version(version)
                && space.trim().is_empty()
                && words(kind).eq([kind])
            {
                self.references.insert(GroupKind::new(version, kind), version.into());
            }
        }
    }

    pub fn to_yaml(&self) -> String {
        let entry = |(kind, version): (&GroupKind, &String), has_rules: bool| {
            let mut rules = match &*kind.kind {
                "Deployment" | "StatefulSet" if has_rules => format!(", {SCALED}"),
                "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" | "APIService" if has_rules => {
                    format!(", {INJECTED}")
                }
                _ => String::new(),
            };
            if let Some(others) = self.elsewhere.get(&kind.kind).filter(|_| has_rules) {
                rules += &format!(
                    ", namespaces: [\"{OWN_NAMESPACE}\"{}]",
                    String::from_iter(others.iter().map(|name| format!(", {name:?}")))
                );
            }
            format!("  - {{apiVersion: {version}, kind: {}{rules}}}\n", kind.kind)
        };
        format!(
            "  dependents: # the only kinds that the chart may give\n{}  references: # the only kinds that it may look up\n{}",
            String::from_iter(self.dependents.iter().map(|one| entry(one, true))),
            String::from_iter(self.references.iter().map(|one| entry(one, false)))
        )
    }
}

/// The depth, key and value of a line of YAML. An item of a list is as deep as its first key.
fn field(line: &str) -> Option<(usize, &str, &str)> {
    let rest = line.trim_start_matches([' ', '-']);
    let (key, value) = rest.split_once(':')?;
    let value = value.split(" #").next().unwrap_or_default();
    Some((line.len() - rest.len(), key.trim_matches(['"', '\'']), value.trim().trim_matches(['"', '\''])))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !(letter.is_ascii_alphanumeric() || "./-".contains(letter)))
        .filter(|word| !word.is_empty())
}

fn is_version(word: &str) -> bool {
    let version = word.rsplit('/').next().unwrap_or_default();
    is_api_version(word)
        && version.strip_prefix('v').is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_of_a_template_shows_its_kinds() {
        for (template, wanted) in [
            ("apiVersion: apps/v1\nkind: Deployment\nmetadata:\nspec:\n  ref:\n    kind: Pod", "apps/v1 Deployment"),
            (
                "apiVersion: {{ include \"x.apiVersion\" . }}\nkind: \"Ingress\" # new\nmetadata:",
                "networking.k8s.io/v1 Ingress",
            ),
            ("apiVersion: extensions/v1beta1\nkind: Ingress\nmetadata:", "networking.k8s.io/v1 Ingress"),
            ("apiVersion: {{ default \"a.io/v1\" .Values.V }}\nkind: Service\nmetadata:", "a.io/v1 Service"),
            ("apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: Service\n  metadata:", "v1 Service"),
            (
                "kind: {{ .Values.kind }}\nmetadata:\n  containers:",
                "apps/v1 DaemonSet, apps/v1 Deployment, apps/v1 StatefulSet",
            ),
            ("kind: {{ if .X }}Pod{{ else }}Job{{ end }}\nmetadata:", "batch/v1 Job, v1 Pod"),
            ("apiVersion: v1\nkind: Pod\nmetadata:\n  annotations:\n    \"helm.sh/hook\": test", ""),
            ("apiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata:", ""),
            ("apiVersion: {{ .Values.version }}\nkind: Route\nmetadata:", "a note"),
            (
                "apiVersion: {{ .Values.a.group }}\nkind: Route\nmetadata:\n  namespace: {{ .Values.a.home }}",
                "b.io/v2 Route, kube-system",
            ),
            ("kind: Pod\nmetadata:\n  namespace: {{ .Release.Namespace }}\nspec:\n  namespace: other", "v1 Pod"),
        ] {
            let mut kinds = Kinds::new(serde_json::json!({"a": {"group": "b.io/v2", "home": "kube-system"}})).unwrap();
            kinds.add_document("a.yaml", &Vec::from_iter(template.lines()));
            let mut found =
                Vec::from_iter(kinds.dependents.iter().map(|(kind, version)| format!("{version} {}", kind.kind)));
            found.extend(kinds.notes.iter().map(|_| "a note".to_owned()));
            found.extend(kinds.elsewhere.into_values().flatten());
            found.sort();
            assert_eq!(found.join(", "), wanted, "{template}");
        }
    }
}
