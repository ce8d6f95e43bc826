//! What an operator may do, in plain words.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};
use trimtab_cluster::Snapshot;
use trimtab_plan::{
    AdoptionPolicy, DeletionPolicy, DependentKind, GroupKind, ImmutablePolicy, OWN_NAMESPACE, Object, text,
};
use trimtab_spec::{Endpoint, Port, Reconciler, Role, Spec};

use crate::manifests::grants::is_rbac;
use crate::server::webhooks::CHECK_PATH;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Read,
    Write,
    Delete,
    Reach,
    Intercept,
}

#[derive(Default, Serialize)]
pub struct Powers(BTreeSet<(Verb, String)>);

/// Those of the Reconcilers, CRDs and webhook configurations among `objects`. `kinds` tells which have namespaces.
pub fn powers(objects: &[Value], kinds: &Snapshot) -> Powers {
    let mut powers = Powers::default();
    for object in objects {
        if object["kind"] == "Reconciler" {
            let read = Reconciler::from_object(object, &object["spec"]);
            read.iter().for_each(|reconciler| powers.add_spec(&reconciler.spec, kinds));
        }
        for webhook in object["webhooks"].items() {
            let client = &webhook["clientConfig"];
            if !client["url"].as_str().unwrap_or(client["service"]["path"].text()).ends_with(CHECK_PATH) {
                let does = if object["kind"] == "MutatingWebhookConfiguration" { "change" } else { "refuse" };
                let resource = webhook["rules"][0]["resources"][0].text();
                powers.add(
                    Verb::Intercept,
                    format!("each write to {resource}, to {does} it; they fail while no host runs"),
                );
            }
        }
        if object["spec"]["conversion"]["strategy"] == "Webhook" {
            let plural = object["spec"]["names"]["plural"].text();
            powers.add(Verb::Intercept, format!("reads and writes of {plural}, to convert them between versions"));
        }
    }
    powers
}

impl Powers {
    fn add(&mut self, verb: Verb, what: String) {
        self.0.insert((verb, what));
    }

    fn add_spec(&mut self, spec: &Spec, kinds: &Snapshot) {
        let place = |api_version: &str, kind: &str, globs: Option<&Vec<String>>| {
            let is_namespaced = kinds.is_namespaced(&json!({"apiVersion": api_version, "kind": kind}));
            let name = |glob: &String| match glob.as_str() {
                OWN_NAMESPACE => "its parent's namespace".to_owned(),
                "*" => "every namespace".to_owned(),
                glob => glob.to_owned(),
            };
            let names = Vec::from_iter(globs.unwrap_or(&vec![OWN_NAMESPACE.into()]).iter().map(name)).join(", ");
            let kind = GroupKind::new(api_version, kind);
            if is_namespaced { format!("{kind} in {names}") } else { format!("{kind} of the whole cluster") }
        };
        let (resource, everywhere) = (&spec.resource, vec!["*".into()]);
        let parents = place(&resource.api_version, &resource.kind, resource.namespaces.as_ref().or(Some(&everywhere)));
        self.add(Verb::Read, format!("its parents: {parents}"));
        for entry in &spec.references {
            let mut objects = place(&entry.api_version, &entry.kind, entry.namespaces.as_ref());
            objects = if entry.name_field_path.is_some() {
                format!("{objects}, if the parent names it")
            } else {
                format!("any {objects}")
            };
            if !entry.writable.is_empty() && !spec.observe {
                self.add(Verb::Write, format!("{} of {objects}", paths(&entry.writable)));
            }
            if entry.evictable && !spec.observe {
                self.add(Verb::Delete, format!("{objects}, by eviction"));
            }
            self.add(Verb::Read, objects);
        }
        spec.endpoints().iter().for_each(|endpoint| self.add_endpoint(endpoint));
        if spec.observe {
            return;
        }
        let status = Vec::from_iter((resource.role() == Role::Controller).then(|| "the status".to_owned()));
        let writable = resource.writable.as_ref().unwrap_or(&status);
        if !writable.is_empty() {
            self.add(Verb::Write, format!("{} of its parents", paths(writable)));
        }
        for entry in &spec.dependents {
            let (objects, kind) = (
                place(&entry.api_version, &entry.kind, entry.namespaces.as_ref()),
                DependentKind::new(entry.clone(), None),
            );
            let grants = if is_rbac(&kind.kind) { ", and so grant rights that the host has" } else { "" };
            self.add(Verb::Write, format!("its own {objects}{grants}"));
            match entry.adoption_policy {
                AdoptionPolicy::Never => {}
                AdoptionPolicy::IfAnnotated => {
                    self.add(Verb::Write, format!("{objects} that you annotate for adoption"))
                }
                AdoptionPolicy::IfUnowned => {
                    self.add(Verb::Write, format!("any {objects} that no one owns, which becomes its own"))
                }
            }
            if kind.deletion_policy != DeletionPolicy::Retain || entry.on_immutable == ImmutablePolicy::Recreate {
                self.add(Verb::Delete, format!("its own {objects}"));
            }
        }
    }

    fn add_endpoint(&mut self, endpoint: &Endpoint) {
        let auth = &endpoint.auth;
        let token =
            auth.bearer_token.iter().map(|key| format!("{} of the Secret {}/{}", key.key, key.namespace, key.name));
        let aws = auth.aws_sig_v4.iter().map(|scope| format!("the host's AWS credentials for {}", scope.service));
        let of_parent = auth.parent_secret.iter().map(|_| "a Secret that the parent names".to_owned());
        let with = String::from_iter(token.chain(aws).chain(of_parent).map(|what| format!(", with {what}")));
        let port = |port: Option<Port>, of| port.map(|port| format!("port {} of its own {of}", port.port));
        let commands =
            endpoint.commands.iter().flatten().map(|one| format!("its own pods, to run `{}`", one.command.join(" ")));
        let places = [endpoint.url.clone(), port(endpoint.pods, "pods"), port(endpoint.services, "Services")];
        places.into_iter().flatten().chain(commands).for_each(|place| self.add(Verb::Reach, format!("{place}{with}")));
    }

    pub fn exceed(&self, earlier: &Self) -> bool {
        !self.0.is_subset(&earlier.0)
    }

    /// With `earlier`, only what differs.
    pub fn text(&self, earlier: Option<&Self>) -> String {
        let none = &Self::default();
        let lines = |heading: &str, one: &Self, other: &Self| {
            // Never cut, since the end of an entry may matter most.
            let line = |(verb, what): &(Verb, String)| {
                format!("  {:9} {}\n", format!("{verb:?}").to_lowercase(), text::line(what, usize::MAX))
            };
            let lines = String::from_iter(one.0.difference(&other.0).map(line));
            if lines.is_empty() { lines } else { format!("{heading}\n{lines}") }
        };
        match earlier {
            None => lines("It may:", self, none),
            Some(earlier) if earlier.0 == self.0 => "What it may do stays the same.\n".into(),
            Some(earlier) => lines("It may now also:", self, earlier) + &lines("It may no longer:", earlier, self),
        }
    }
}

fn paths(paths: &[String]) -> String {
    if paths.iter().any(|path| path == "*") { "every field".into() } else { paths.join(", ") }
}
