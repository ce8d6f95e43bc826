//! Answers a plugin's questions about what the API server serves.

use trimtab_contract::{ReadError, ReadErrorReason, Served};

use super::interests::Interest;
use super::read_log::Read;
use super::reads::unavailable;
use super::snapshot::Context;

pub async fn discover(context: &Context, question: &Served) -> Result<Vec<String>, ReadError> {
    context.track(Interest::Served);
    let offer = match context.reads.earlier_offer() {
        Some(offer) => offer,
        None => context.bound.cluster.discovery.catalog.recent().await,
    };
    context.reads.add(Read::Served(offer.clone()));
    let offer = offer.map_err(|error| unavailable(&error))?;
    match question {
        Served::Version => Ok(vec![offer.version.clone()]),
        Served::ApiVersions => Ok(offer.kinds.keys().cloned().collect()),
        Served::Kinds(api_version) => match offer.kinds.get(api_version) {
            Some(None) => Err(ReadErrorReason::Unavailable.because(format!("the API {api_version} does not answer"))),
            kinds => Ok(kinds.into_iter().flatten().flatten().cloned().collect()),
        },
    }
}
