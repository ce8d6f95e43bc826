//! What a reconcile would do to a resource outside the cluster. It calls only `observe`.

use serde_json::json;
use trimtab_plan::external::{Claim, Decision, Lifecycle, Progress, Step};
use trimtab_plan::{GroupKind, ObjectId, Problem, Reason, UserRules, marks};

use super::Hooks;
use crate::controller::reads::View;
use crate::controller::{Intent, PreviewedObject};

impl Hooks<'_> {
    pub async fn preview(&self, view: &View, users: &UserRules) -> Result<PreviewedObject, Problem> {
        let (revision, mut parent) = (&view.revision, view.parent.object.clone());
        let lifecycle = Lifecycle::new(&revision.policy, self.description, &parent, users)?;
        let claim = |parent: &_| Claim::of(parent, None);
        let mut observed = self.observe(&parent, claim(&parent).as_ref(), None).await?;
        let progress = Progress { created: false, now: super::now() };
        if lifecycle.decide(&parent, claim(&parent).as_ref(), observed.as_ref(), progress).step == Step::Disclaim {
            parent["metadata"]["annotations"][marks::CLAIM].take();
            observed = self.observe(&parent, None, None).await?;
        }
        let decide = |parent: &_| lifecycle.decide(parent, claim(parent).as_ref(), observed.as_ref(), progress);
        let mut decision = decide(&parent);
        // A run stores twice at most before it turns to the resource: the claim, then what is initialised late.
        for _ in 0..2 {
            if let Step::Store(claim, spec) = &decision.step {
                let metadata =
                    json!({"finalizers": revision.finalizers, "annotations": {marks::CLAIM: json!(claim).to_string()}});
                json_patch::merge(&mut parent["metadata"], &metadata);
                parent["spec"] = spec.clone();
                decision = decide(&parent);
            }
        }
        let Decision { step, findings } = decision;
        let intent = match step {
            Step::Rest | Step::Store(..) | Step::Disclaim => Intent::Nothing,
            Step::Create(..) => Intent::Create,
            Step::Update(_) => Intent::Update,
            Step::Await(_) => Intent::Blocked(Reason::Waiting.because("it is being created")),
            Step::Stop(problem) => Intent::Blocked(problem),
        };
        Ok(PreviewedObject {
            body: None,
            assumed: false,
            id: ObjectId { kind: GroupKind::new("", "External"), ..view.parent.id.clone() },
            intent,
            findings,
        })
    }
}
