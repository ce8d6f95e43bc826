//! ConversionReviews.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Request, Response, StatusCode};
use hyper::body::{Body, Incoming};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use trimtab_plugins::Converter;

use super::{PATIENCE, read_body};
use crate::server::responses::{plain, respond};
use crate::supervisor::Supervisor;

/// A review holds a whole list, or a page of one.
const MAX_BODY_MIB: usize = 64;
/// For all reviews at once. Each takes at least one.
pub const BUDGET_MIB: usize = 128;
/// After this long the API server has given up.
const DEADLINE: Duration = Duration::from_secs(30);
const PARALLEL_CALLS: usize = 8;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'j> {
    api_version: String,
    #[serde(borrow)]
    request: Asked<'j>,
}

#[derive(Deserialize)]
struct Asked<'j> {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    api_version: String,
    #[serde(borrow)]
    objects: Vec<&'j RawValue>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answered {
    api_version: String,
    kind: &'static str,
    response: Answer,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    uid: String,
    result: Value,
    converted_objects: Vec<Box<RawValue>>,
}

/// It takes no turn from the admission hooks, which may be waiting for a read that needs a conversion.
pub async fn serve(
    supervisor: &Supervisor,
    budget: &Semaphore,
    reconciler: &str,
    request: Request<Incoming>,
) -> Response<String> {
    let Some(converter) = supervisor.converter(reconciler).await else {
        return plain(StatusCode::NOT_FOUND, "there is no such hook");
    };
    let bytes = request.body().size_hint().upper().and_then(|bytes| usize::try_from(bytes).ok());
    let mib = bytes.unwrap_or(usize::MAX).div_ceil(1 << 20).clamp(1, MAX_BODY_MIB);
    let Ok(_room) = tokio::time::timeout(PATIENCE, budget.acquire_many(mib as u32)).await else {
        return plain(StatusCode::TOO_MANY_REQUESTS, "too many requests");
    };
    match read_body(request, MAX_BODY_MIB << 20).await {
        Ok(request) => answer(converter, request.body()).await,
        Err(refusal) => refusal,
    }
}

async fn answer(converter: Result<Converter, String>, body: &Bytes) -> Response<String> {
    let Ok(Review { api_version, request }) = serde_json::from_slice(body) else {
        return plain(StatusCode::BAD_REQUEST, "the body must be a ConversionReview");
    };
    let converted = match converter {
        Ok(converter) => tokio::time::timeout(DEADLINE, convert_all(&converter, &request))
            .await
            .unwrap_or_else(|_| Err(format!("the conversion took more than {DEADLINE:?}; list in smaller pages"))),
        Err(why) => Err(why),
    };
    let (result, converted_objects) = match converted {
        Ok(objects) => (json!({"status": "Success"}), objects),
        Err(message) => (json!({"status": "Failure", "message": message}), Vec::new()),
    };
    let response = Answer { uid: request.uid, result, converted_objects };
    let body = serde_json::to_string(&Answered { api_version, kind: "ConversionReview", response });
    respond(StatusCode::OK, "application/json", body.unwrap_or_default())
}

/// Each object gets an instance of its own, so that none affects another, and the limits fit a list of any length.
async fn convert_all(converter: &Converter, request: &Asked<'_>) -> Result<Vec<Box<RawValue>>, String> {
    let convert = |index: usize| async move {
        // A brief call never waits, and other tasks share this thread.
        tokio::task::yield_now().await;
        converter.convert(request.objects[index], &request.api_version).await
    };
    let mut results = stream::iter(0..request.objects.len()).map(convert).buffered(PARALLEL_CALLS);
    let (mut objects, mut bytes) = (Vec::new(), 0);
    while let Some(object) = results.try_next().await? {
        bytes += object.get().len();
        if bytes > BUDGET_MIB << 20 {
            return Err(format!("the converted objects take more than {BUDGET_MIB}Mi; list in smaller pages"));
        }
        objects.push(object);
    }
    Ok(objects)
}
