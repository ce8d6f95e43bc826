//! The Reconciler document: its fields, their validation, its status, and the rights that it needs.

mod crd;
mod credentials;
mod external;
mod file;
mod gates;
mod handler;
mod name_path;
mod oci_reference;
mod plugin;
mod public_key;
mod reconciler;
mod rights;
mod rollout;
mod status;
mod units;
mod validate;

pub use crd::{API_VERSION, crd};
pub use external::{AwsScope, Endpoint, External, SecretKey};
pub use file::{read_documents, read_file, read_objects};
pub use gates::Gates;
pub use handler::{Exec, Http, Tls, WhiteboxOptions};
pub use name_path::NamePath;
pub use oci_reference::OciReference;
pub use plugin::{ConfigMapKey, PluginSpec, Source, is_loopback};
pub use public_key::PublicKey;
pub use reconciler::{Canary, ObjectName, Reconciler, Reference, Resource, Role, Spec};
pub use rights::{Right, Rights, scope, stash_place};
pub use status::{Action, Candidate, Condition, Phase, Record, Request, Status};
pub use units::{Period, Size};
pub use validate::{dependents_fault, is_api_version, is_dns_label};
