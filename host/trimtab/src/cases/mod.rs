//! The cases of `trimtab test`: a folder with an `input.yaml`, perhaps a `case.yaml`, and an `expected.yaml`.

mod answers;
mod case;
mod comparison;
mod golden;
mod ready;
mod recording;
mod steps;
mod user;

use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::Value;
use trimtab_controller::{Plugin, Preview};
use trimtab_plugins::{Loader, Origin};
use trimtab_sandbox::{Determinism, FIXED_TIME};
use trimtab_spec::Reconciler;

use self::answers::Answers;
pub use self::case::Case;
pub use self::comparison::is_same;
pub use self::golden::{Ordered, title};
pub use self::recording::{Recording, record};
use self::steps::Player;
use crate::offline::{self, Inputs, Operator, Server};

pub const INPUT: &str = "input.yaml";
pub const CASE: &str = "case.yaml";
pub const EXPECTED: &str = "expected.yaml";

#[derive(Default)]
pub struct Played {
    /// For `expected.yaml`.
    pub documents: Vec<Value>,
    /// For a case with steps, each parent's last of each step.
    pub previews: Vec<Preview>,
}

/// Without a `case`, queries go to the Reconciler's endpoints.
pub async fn play(
    case: Option<&Case>,
    reconcilers: Vec<Reconciler>,
    objects: Vec<Value>,
    crds: Vec<Value>,
) -> Result<Played> {
    let reconcilers = case.map_or(Ok(reconcilers.clone()), |case| case.adapt(reconcilers))?;
    let server = server(case, &reconcilers, objects, crds)?;
    let loader = Loader::new(server.cluster(), Origin::File)?;
    play_on(server, case, &loader, &offline::load(&loader, reconcilers).await?, Arc::default()).await
}

fn server(case: Option<&Case>, reconcilers: &[Reconciler], objects: Vec<Value>, crds: Vec<Value>) -> Result<Server> {
    let served = case.and_then(|case| case.server.clone()).unwrap_or_default();
    let lacking =
        served.lacks.iter().flat_map(|(api_version, kinds)| kinds.iter().map(|kind| (&**api_version, &**kind)));
    let mut inputs = Inputs::new(reconcilers, objects, crds, "default", &Vec::from_iter(lacking))?;
    (inputs.snapshot.version, inputs.snapshot.served) = (served.version, served.kinds);
    Ok(Server::new(inputs, case.and_then(|case| case.now).map_or(Timestamp::UNIX_EPOCH + FIXED_TIME, |now| now.0)))
}

async fn play_on(
    server: Server,
    case: Option<&Case>,
    loader: &Loader,
    operators: &[Operator],
    answers: Arc<Answers>,
) -> Result<Played> {
    answers.add(case.map_or(&[], |case| &case.answers));
    if let Some(steps) = case.and_then(|case| case.steps.as_deref()) {
        return Player { server, loader, operators, answers }.play(steps).await;
    }
    ensure!(
        case.is_some() || operators.iter().all(|one| one.module.external().is_none()),
        "its plugin must observe a service, so it needs a {CASE} with answers"
    );
    loader.set_determinism(Determinism::Fixed { now: server.now().as_duration().try_into()?, seed: 0 });
    let prepare = |module: trimtab_plugins::Module| {
        answers.begin_reconcile();
        if case.is_some() { module.tapped(&(answers.clone() as _)) } else { module }
    };
    let rendered = offline::preview(&server.cluster(), operators, prepare).await?;
    answers.take_actions()?;
    let previews = Vec::from_iter(rendered.into_iter().filter(|one| one.is_selected).map(|one| one.preview));
    ensure!(!previews.is_empty(), "the inputs have no parent that the Reconciler selects");
    Ok(Played { documents: previews.iter().map(golden::previewed).collect(), previews })
}
