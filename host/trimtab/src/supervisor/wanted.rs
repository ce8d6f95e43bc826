//! The desired state of a Reconciler, from a file or from the cluster.

use std::sync::Arc;

use serde_json::{Value, json};
use trimtab_cluster::Territory;
use trimtab_plan::{GroupKind, Object, annotations};
use trimtab_spec::{Reconciler, scope};

#[derive(Clone, PartialEq)]
pub enum Wanted {
    FromFile(Arc<Reconciler>),
    /// The object with only `request` left in its status, so that the host's own status writes are not seen as changes.
    FromCluster(Arc<Value>),
    Removed,
    /// It no longer matches `--selector`, so another host may go on with it.
    Elsewhere,
}

impl Wanted {
    /// What a host must claim to run it, while the `accepted` spec may still run too.
    pub fn territory(&self, name: &str, accepted: Option<&Reconciler>) -> Territory {
        let of = |Reconciler { spec, .. }: &Reconciler| Territory {
            reconciler: name.into(),
            kind: spec.resource.group_kind().to_string(),
            namespaces: scope(spec, None).unwrap_or_default(),
        };
        match self {
            Self::FromFile(wanted) => accepted.map(of).into_iter().fold(of(wanted), Territory::join),
            // There is only one status, whatever the spec says.
            _ => Territory { reconciler: name.into(), ..Territory::default() },
        }
    }

    /// `None` if it has ended or is not valid.
    pub fn reconciler(&self) -> Option<Arc<Reconciler>> {
        match self {
            Self::FromFile(reconciler) => Some(reconciler.clone()),
            Self::FromCluster(object) => Reconciler::from_object(object, &object["spec"]).ok().map(Arc::new),
            Self::Removed | Self::Elsewhere => None,
        }
    }

    /// Even if the rest is not valid.
    pub fn parent_kind(&self) -> Option<GroupKind> {
        match self {
            Self::FromFile(reconciler) => Some(reconciler.spec.resource.group_kind()),
            Self::FromCluster(object) => Some(GroupKind::of(&object["spec"]["resource"])),
            Self::Removed | Self::Elsewhere => None,
        }
    }

    pub fn is_paused(&self) -> bool {
        match self {
            Self::FromFile(reconciler) => {
                annotations::is_paused(&json!({"metadata": {"annotations": reconciler.metadata.annotations}}))
            }
            Self::FromCluster(object) => annotations::is_paused(object),
            Self::Removed | Self::Elsewhere => false,
        }
    }

    pub fn is_end(&self) -> bool {
        match self {
            Self::FromCluster(object) => object.is_terminating(),
            Self::FromFile(_) => false,
            Self::Removed | Self::Elsewhere => true,
        }
    }
}
