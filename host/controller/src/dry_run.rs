//! Runs a reconcile with no controller around it, and returns its preview.

use std::sync::Arc;

use serde_json::Value;
use trimtab_plan::Need;

use crate::bound_spec::BoundSpec;
use crate::memory::ParentMemory;
use crate::plugin::Plugin;
use crate::reconcile::{Reconciling, reconcile};
use crate::reporter::Audience;
use crate::writer::{DryRun, Writer};

use crate::preview::Preview;

/// Without `every_field`, findings and bodies may be left out.
pub async fn dry_run(
    bound: &Arc<BoundSpec>,
    plugin: &dyn Plugin,
    parent: Value,
    need: Need,
    every_field: bool,
) -> Preview {
    let (writer, mut memory) = (DryRun::new(bound), ParentMemory::default());
    let report = reconcile(alone(bound, plugin, &writer, every_field), parent, need.clone(), &mut memory).await;
    Preview::new(report, &need, &writer.into_writes())
}

/// A reconcile whose writes take effect, but of which only the caller is told. The preview lists none of them.
///
/// Of the memory only the write errors are kept, since the rest would make the next one depend on the real time.
pub async fn rehearse(
    bound: &Arc<BoundSpec>,
    plugin: &dyn Plugin,
    writer: &dyn Writer,
    (parent, need): (Value, Need),
    memory: &mut ParentMemory,
) -> Preview {
    let report = reconcile(alone(bound, plugin, writer, true), parent, need.clone(), memory).await;
    *memory = ParentMemory { write_errors: std::mem::take(&mut memory.write_errors), ..ParentMemory::default() };
    Preview::new(report, &need, &[])
}

fn alone<'a>(
    bound: &'a Arc<BoundSpec>,
    plugin: &'a dyn Plugin,
    writer: &'a dyn Writer,
    every_field: bool,
) -> Reconciling<'a> {
    let audience = Audience::Caller { every_field };
    Reconciling {
        bound,
        plugin,
        writer,
        audience,
        interests: None,
        router: None,
        braking: None,
        ticket: None,
        parents_version: 0,
    }
}
