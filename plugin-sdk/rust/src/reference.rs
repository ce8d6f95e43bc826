use serde::Serialize;
use serde_json::{Value, json};
use trimtab_object::Object;

use crate::{Dependent, Error, Kind, Result};

/// Fields to keep on an object that the parent does not own, within the `writable` of its reference.
///
/// They are withdrawn once the output no longer has them. Patches are applied in the order of the output.
///
/// ```
/// # use trimtab_sdk::{Output, Patch, json};
/// let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db-0", "uid": "1"}});
/// let output = Output::new().with(Patch::of(&pod, json!({"metadata": {"labels": {"role": "primary"}}}))?)?;
/// assert_eq!(output.patches()[0]["metadata"]["labels"]["role"], "primary");
/// # Ok::<(), trimtab_sdk::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Patch(Dependent);

/// The eviction of a pod, which its reference must make `evictable`. It comes after all other writes of the output.
///
/// ```
/// # use trimtab_sdk::{Eviction, Output, json};
/// let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db-0", "uid": "1"}});
/// assert_eq!(Output::new().with(Eviction::of(&pod)?)?.evictions(), ["db-0"]);
/// # Ok::<(), trimtab_sdk::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Eviction(Dependent);

impl Patch {
    /// For an object that the plugin has read, and for no later one of its name.
    pub fn of(object: impl Serialize, fields: impl Serialize) -> Result<Self> {
        Ok(Self(instructed("patch", identified(&serde_json::to_value(object)?, serde_json::to_value(fields)?)?)?))
    }

    /// Holds it, and the patches that follow, until that dependent of the same output is ready.
    pub fn after(self, kind: Kind<'_>, name: &str) -> Self {
        Self(self.0.after(kind, name))
    }
}

impl Eviction {
    /// For a pod that the plugin has read, and for no later one of its name. Only its `metadata` is needed.
    pub fn of(pod: impl Serialize) -> Result<Self> {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": serde_json::to_value(pod)?.metadata()});
        Ok(Self(instructed("evict", identified(&pod, json!({}))?)?))
    }
}

fn identified(object: &Value, mut fields: Value) -> Result<Value> {
    if !fields.is_object() || !(fields.metadata().is_object() || fields.metadata().is_null()) {
        return Err(Error::terminal("InvalidOutput", "the fields of a patch, and their metadata, must be maps"));
    }
    for name in ["apiVersion", "kind"] {
        fields[name] = object[name].clone();
    }
    for name in ["name", "namespace", "uid"] {
        fields["metadata"][name] = object.metadata()[name].clone();
    }
    Ok(fields)
}

fn instructed(name: &str, object: Value) -> Result<Dependent> {
    let mut object = Dependent::new(object)?;
    *object.instruction(name) = "true".into();
    Ok(object)
}
