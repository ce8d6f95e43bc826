//! What makes an object the same object: group, kind, namespace and name, never the version.

use std::fmt;

use serde_json::{Value, json};

use crate::Object;
use crate::text::any_glob_matches;

/// Among the globs of `namespaces`, it stands for the parent's own.
pub const OWN_NAMESPACE: &str = ".";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { group: api_version.split_once('/').map_or("", |(group, _)| group).to_owned(), kind: kind.to_owned() }
    }

    pub fn of(object: &Value) -> Self {
        Self::new(object["apiVersion"].text(), object["kind"].text())
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    /// A CRD's group has a dot. Some that end in `k8s.io`, such as the Gateway API's, are custom too.
    pub fn is_built_in(&self) -> bool {
        const BUILT_IN: &str = "admissionregistration apiextensions apiregistration authentication authorization \
            certificates coordination discovery events flowcontrol.apiserver internal.apiserver networking node \
            rbac.authorization resource scheduling storage storagemigration";
        let name = self.group.strip_suffix(".k8s.io");
        !self.group.contains('.') || BUILT_IN.split(' ').any(|built_in| Some(built_in) == name)
    }

    /// Namespaces and CRDs, without which other objects cannot be written.
    pub(crate) fn holds_others(&self) -> bool {
        self.is("", "Namespace") || self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// Such a kind is retained, unless its own entry says otherwise.
    pub fn holds_data(&self) -> bool {
        self.holds_others() || self.is("", "PersistentVolumeClaim") || self.is("", "PersistentVolume")
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.kind, self.group)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    pub kind: GroupKind,
    /// Empty at cluster scope.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn of(object: &Value) -> Self {
        let text = |key| object.metadata()[key].text().to_owned();
        Self { kind: GroupKind::of(object), namespace: text("namespace"), name: text("name") }
    }

    /// The value of the parent annotation: `Kind.group/namespace/name`.
    pub fn mark(&self) -> String {
        format!("{}/{}/{}", self.kind, self.namespace, self.name)
    }

    pub fn from_mark(mark: &str) -> Option<Self> {
        let (kind, rest) = mark.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
        let kind = GroupKind { group: group.to_owned(), kind: kind.to_owned() };
        Some(Self { kind, namespace: namespace.to_owned(), name: name.to_owned() })
    }

    /// `Kind/name`, and the namespace where that is not the parent's.
    pub fn shown_to(&self, parent: &ObjectId) -> String {
        if self.namespace.is_empty() || self.namespace == parent.namespace {
            self.to_string()
        } else {
            format!("{self} in {}", self.namespace)
        }
    }

    /// Whether a name or namespace can stand in a URL as one segment.
    pub fn is_valid_segment(text: &str) -> bool {
        (1..=253).contains(&text.len())
            && !matches!(text, "." | "..")
            && !text.contains(|c: char| c == '/' || c == '%' || c.is_control())
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.kind, self.name)
    }
}

/// The object being reconciled.
#[derive(Clone, Debug)]
pub struct Parent {
    pub id: ObjectId,
    pub object: Value,
}

impl Parent {
    pub fn new(object: Value) -> Self {
        Self { id: ObjectId::of(&object), object }
    }

    /// Where its dependents go by default. A Namespace's is itself.
    pub fn own_namespace(&self) -> Option<&str> {
        let namespace = if self.id.kind.is("", "Namespace") { &self.id.name } else { &self.id.namespace };
        Some(namespace.as_str()).filter(|namespace| !namespace.is_empty())
    }

    /// The garbage collector deletes an object whose owner is in another namespace.
    pub fn can_own(&self, dependent: &ObjectId) -> bool {
        self.id.namespace.is_empty() || self.id.namespace == dependent.namespace
    }

    pub(crate) fn reference(&self) -> Value {
        json!({
            "apiVersion": self.object["apiVersion"],
            "kind": self.id.kind.kind,
            "name": self.id.name,
            "uid": self.object.uid(),
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }

    /// Whether a `namespaces` option reaches this namespace.
    pub fn reaches(&self, globs: Option<&[String]>, namespace: &str) -> bool {
        let grants_own = globs.is_none_or(|globs| globs.iter().any(|glob| glob == OWN_NAMESPACE));
        (grants_own && self.own_namespace() == Some(namespace))
            || globs.is_some_and(|globs| any_glob_matches(globs, namespace))
    }
}
