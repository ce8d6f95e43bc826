//! Reads the common parts of an object.

use serde_json::Value;

/// Accessors that answer with an empty value where the JSON has another shape.
pub trait Object {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn members(&self) -> impl Iterator<Item = (&String, &Value)>;
    fn metadata(&self) -> &Value;

    fn uid(&self) -> &str {
        self.metadata()["uid"].text()
    }

    fn resource_version(&self) -> &str {
        self.metadata()["resourceVersion"].text()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.metadata()["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata()["annotations"][key].as_str()
    }

    /// Whether the annotation is `"true"`, in any case.
    fn flag(&self, key: &str) -> bool {
        self.annotation(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    fn is_terminating(&self) -> bool {
        !self.metadata()["deletionTimestamp"].is_null()
    }

    fn has_finalizer(&self, name: &str) -> bool {
        self.metadata()["finalizers"].items().iter().any(|finalizer| finalizer == name)
    }
}

impl Object for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn members(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn metadata(&self) -> &Value {
        &self["metadata"]
    }
}
