//! HTTP requests that are bounded in size and time.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use reqwest::{Client, RequestBuilder, Response, StatusCode, redirect};
use trimtab_cluster::ApiError;

use crate::http_client::{self, cause};

const DEADLINE: Duration = Duration::from_secs(300);
const SILENCE: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 5;

/// The source is unreachable, so the module that it last offered may still be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Outage(String);

pub fn is_outage(error: &anyhow::Error) -> bool {
    error.is::<Outage>() || matches!(error.downcast_ref(), Some(ApiError::Unavailable(_)))
}

pub fn client() -> Result<Client> {
    static CLIENT: OnceLock<Result<Client, String>> = OnceLock::new();
    let build = || {
        let redirects = redirect::Policy::custom(|attempt| match attempt.previous() {
            previous if previous.len() > MAX_REDIRECTS => attempt.error("too many redirects"),
            [.., last] if last.scheme() == "https" && attempt.url().scheme() != "https" => {
                attempt.error("a redirect drops TLS")
            }
            _ => attempt.follow(),
        });
        http_client::build(http_client::client().redirect(redirects).connect_timeout(SILENCE / 2).timeout(DEADLINE))
            .map_err(|error| error.to_string())
    };
    CLIENT.get_or_init(build).clone().map_err(|error| anyhow!(error))
}

pub async fn get(url: reqwest::Url, limit: u64) -> Result<Vec<u8>> {
    body(send(client()?.get(url)).await?, limit).await
}

/// Returns the response, whatever its status.
pub async fn send(request: RequestBuilder) -> Result<Response> {
    let (client, request) = request.build_split();
    let request = request.map_err(|error| anyhow!("{}", cause(&error)))?;
    let patience = if request.body().is_some() { DEADLINE } else { SILENCE };
    in_time(patience, client.execute(request)).await
}

pub fn successful(response: Response) -> Result<Response> {
    let status = response.status();
    let told = format!("{} answers {status}", response.url().host_str().unwrap_or_default());
    match status {
        _ if status.is_success() => Ok(response),
        _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => Err(Outage(told).into()),
        _ => bail!("{told}"),
    }
}

pub async fn body(response: Response, limit: u64) -> Result<Vec<u8>> {
    let mut response = successful(response)?;
    let mut body = Vec::new();
    let announced = response.content_length().unwrap_or(0);
    loop {
        ensure!(announced.max(body.len() as u64) <= limit, "the download is larger than {}Mi", limit >> 20);
        match in_time(SILENCE, response.chunk()).await? {
            Some(chunk) => body.extend_from_slice(&chunk),
            None => return Ok(body),
        }
    }
}

async fn in_time<T>(patience: Duration, step: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
    let result =
        tokio::time::timeout(patience, step).await.map_err(|_| Outage(format!("no answer for {patience:?}")))?;
    Ok(result.map_err(|error| Outage(cause(&error.without_url())))?)
}
