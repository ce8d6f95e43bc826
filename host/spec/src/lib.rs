//! The Reconciler document: its fields, their validation, its status, and the rights that it needs.

mod crd;
mod credentials;
mod dependent_defaults;
mod external;
mod file;
mod gates;
mod handler;
mod location;
mod name_path;
mod names;
mod oci_reference;
mod plugin;
mod progress;
mod public_key;
mod reconciler;
mod rights;
mod rollout;
mod spec;
mod status;
mod units;
mod validate;
mod yaml;

pub use crd::crd;
pub use dependent_defaults::DependentDefaults;
pub use external::{
    Auth, AwsScope, Endpoint, External, ParentSecret, PodCommand, Port, Protocol, QueryMethod, SecretKey,
};
pub use file::{MAX_FILE_BYTES, check_object, parse_values, read_documents, read_file, read_objects};
pub use gates::Gates;
pub use handler::{Exec, Http, Tls};
pub use location::{ConfigMapKey, HelmChart, Location, Source, Verify, is_loopback};
pub use name_path::NamePath;
pub use names::{ObjectName, is_api_version, is_dns_label};
pub use oci_reference::OciReference;
pub use plugin::{PluginSpec, WhiteboxOptions};
pub use progress::Progress;
pub use public_key::PublicKey;
pub use reconciler::{API_VERSION, PROMOTE, Reconciler};
pub use rights::{Right, Rights, scope, stash_place};
pub use rollout::{Canary, MAX_WAVE, Rollout};
pub use spec::{Reference, Resource, Role, Spec};
pub use status::{Action, Candidate, Condition, HeldDeletions, Phase, Record, Request, Status, TrialResult};
pub use units::{Period, Share, Size};
pub use validate::dependents_fault;
