//! The few calls of the OCI distribution API that trimtab needs. The `oci-client` crate reads
//! manifests of any size; here every response is bounded, and checked against its digest.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use docker_credential::DockerCredential;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, LINK, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Client, Method, Response, StatusCode, Url};
use serde_json::Value;
use trimtab_contract::{digest, is_digest};
use trimtab_plan::Object;
use trimtab_spec::{OciReference, is_loopback};

use super::cache::ModuleCache;
use super::download::{body, client, is_outage, send, successful};
use super::{credentials, keyring};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const ANY_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                            application/vnd.docker.distribution.manifest.v2+json";
pub const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const MAX_PAGES: usize = 64;

/// One repository of one registry.
pub struct Registry {
    client: Client,
    root: Url,
    reference: OciReference,
    from_secrets: Vec<DockerCredential>,
    authorization: Mutex<Option<String>>,
}

impl Registry {
    pub async fn open(reference: &OciReference, plain_http: bool, pull_secrets: Vec<Value>) -> Result<Self> {
        let client = client()?;
        let host = if reference.registry == "docker.io" { "registry-1.docker.io" } else { &reference.registry };
        let root = |scheme| {
            format!("{scheme}://{host}/v2/{}/", reference.repository)
                .parse::<Url>()
                .context("that is not a registry's address")
        };
        let secure = root("https")?;
        // As with Docker, a registry on loopback may go without TLS.
        let plain = plain_http || (is_loopback(&secure) && send(client.get(secure.join("/v2/")?)).await.is_err());
        let root = if plain { root("http")? } else { secure };
        let from_secrets = keyring::matching(&pull_secrets, reference);
        Ok(Self { client, root, reference: reference.clone(), from_secrets, authorization: Mutex::default() })
    }

    /// A manifest or an index, and its digest. `None` if there is none by that tag or digest.
    pub async fn manifest(&self, version: &str, cache: &ModuleCache) -> Result<Option<(Value, String)>> {
        let path = format!("manifests/{version}");
        let cached = self.current_digest(&path).await?.and_then(|current| cache.manifest(&current));
        let json = if cached.is_some() { cached } else { self.get(&path, MAX_DOCUMENT_BYTES).await? };
        let Some(json) = json else { return Ok(None) };
        let found = digest(&json);
        ensure!(!is_digest(version) || found == version, "the manifest {version} has been altered");
        let manifest = serde_json::from_slice(&json).context("the manifest is not JSON")?;
        cache.keep_manifest(&json);
        Ok(Some((manifest, found)))
    }

    /// Docker Hub counts each GET of a manifest as a pull, and no HEAD. Not every registry answers a HEAD, though.
    async fn current_digest(&self, path: &str) -> Result<Option<String>> {
        let mut response = self.request(Method::HEAD, self.root.join(path)?, None).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            response = successful(response)?;
        }
        let header = response.headers().get("Docker-Content-Digest").filter(|_| response.status().is_success());
        Ok(header.and_then(|header| header.to_str().ok()).map(str::to_owned))
    }

    /// What the referrers API lists for a manifest. Nothing, if the registry lacks that API.
    pub async fn referrers(&self, digest: &str) -> Result<Vec<Value>> {
        let (mut url, mut listed, mut room) =
            (self.root.join(&format!("referrers/{digest}"))?, Vec::new(), MAX_DOCUMENT_BYTES);
        for _ in 0..MAX_PAGES {
            let response = self.request(Method::GET, url, None).await?;
            if response.status() == StatusCode::NOT_IMPLEMENTED {
                break;
            }
            let next = next_page(&response).filter(|next| next.origin() == self.root.origin());
            let page = match body(response, room).await {
                Err(error) if is_outage(&error) => return Err(error),
                // Registries say in many ways that they lack the API.
                page => page.unwrap_or_default(),
            };
            room = room.saturating_sub(page.len() as u64);
            listed.extend_from_slice(serde_json::from_slice::<Value>(&page).unwrap_or_default()["manifests"].items());
            let Some(next) = next else { break };
            url = next;
        }
        Ok(listed)
    }

    pub async fn blob(&self, descriptor: &Value, limit: u64) -> Result<Vec<u8>> {
        let wanted = descriptor["digest"].text();
        ensure!(is_digest(wanted), "the manifest names a layer by something other than SHA-256");
        ensure!(
            descriptor["size"].as_u64().is_some_and(|size| size <= limit),
            "the layer is larger than {}Mi",
            limit >> 20
        );
        let blob = self
            .get(&format!("blobs/{wanted}"), limit)
            .await?
            .with_context(|| format!("the registry lacks the layer {wanted}"))?;
        ensure!(digest(&blob) == wanted, "the layer {wanted} has been altered");
        Ok(blob)
    }

    pub(crate) async fn put_blob(&self, blob: &[u8]) -> Result<()> {
        let started =
            successful(self.request(Method::POST, self.root.join("blobs/uploads/")?, Some(("", &[]))).await?)?;
        let location = started.headers().get(LOCATION).and_then(|location| location.to_str().ok());
        let mut url = started.url().join(location.context("the registry names no place for the upload")?)?;
        url.query_pairs_mut().append_pair("digest", &digest(blob));
        successful(self.request(Method::PUT, url, Some(("application/octet-stream", blob))).await?).map(drop)
    }

    pub(crate) async fn put_manifest(&self, tag: &str, manifest: &[u8]) -> Result<()> {
        successful(
            self.request(Method::PUT, self.root.join(&format!("manifests/{tag}"))?, Some((MANIFEST, manifest))).await?,
        )
        .map(drop)
    }

    async fn get(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let response = self.request(Method::GET, self.root.join(path)?, None).await?;
        if response.status() == StatusCode::NOT_FOUND { Ok(None) } else { body(response, limit).await.map(Some) }
    }

    async fn request(&self, method: Method, url: Url, content: Option<(&str, &[u8])>) -> Result<Response> {
        let is_ours = |url: &Url| url.origin() == self.root.origin();
        let attempt = || {
            let mut request = self.client.request(method.clone(), url.clone()).header(ACCEPT, ANY_MANIFEST);
            if let Some(authorization) = self.authorization.lock().as_ref().filter(|_| is_ours(&url)) {
                request = request.header(AUTHORIZATION, authorization);
            }
            send(match content {
                Some(("", _)) => request.header(reqwest::header::CONTENT_LENGTH, 0),
                Some((content_type, content)) => request.header(CONTENT_TYPE, content_type).body(content.to_vec()),
                None => request,
            })
        };
        let response = attempt().await?;
        // A host that we were redirected to may not ask for the registry's credentials.
        if response.status() != StatusCode::UNAUTHORIZED || !is_ours(response.url()) {
            return Ok(response);
        }
        let actions = if content.is_some() { "pull,push" } else { "pull" };
        let log_in = async |credential: Option<&DockerCredential>| {
            let authorization = self.meet_challenge(response.headers(), credential, actions).await?;
            *self.authorization.lock() = Some(authorization);
            attempt().await
        };
        // As the kubelet does, go on after a refusal. Some registries refuse with a 404, but it may also be the truth.
        let is_missing = |outcome: &Result<Response>| outcome.as_ref().is_ok_and(|answer| answer.status() == 404);
        let mut refused = None;
        for index in 0..=self.from_secrets.len() {
            let outcome = match self.from_secrets.get(index) {
                Some(credential) => log_in(Some(credential)).await,
                None => match credentials::of_host(&self.reference.registry).await {
                    Ok(None) | Err(_) if refused.is_some() => break,
                    credential => log_in(credential?.as_ref()).await,
                },
            };
            match &outcome {
                Ok(answer) if !matches!(answer.status().as_u16(), 401 | 403 | 404) => return outcome,
                Err(error) if is_outage(error) => return outcome,
                _ => refused = refused.filter(is_missing).or(Some(outcome)),
            }
        }
        // The next request starts over, and not with the last one that was refused.
        self.authorization.lock().take();
        refused.unwrap_or(Ok(response))
    }

    async fn meet_challenge(
        &self,
        refusal: &HeaderMap,
        credential: Option<&DockerCredential>,
        actions: &str,
    ) -> Result<String> {
        let header = refusal.get(WWW_AUTHENTICATE).and_then(|header| header.to_str().ok()).unwrap_or_default();
        let challenges = http_auth::parse_challenges(header).unwrap_or_default();
        let Some(bearer) = challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            let Some(DockerCredential::UsernamePassword(user, password)) = credential else {
                bail!("the registry asks for a password; log in with Docker, or set pullSecrets");
            };
            return Ok(format!(
                "Basic {}",
                base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"))
            ));
        };

        let parameter = |name: &str| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        let mut realm: Url =
            parameter("realm").unwrap_or_default().parse().context("the registry names no valid token service")?;
        ensure!(realm.scheme() == "https" || self.root.scheme() == "http", "the registry's token service has no TLS");
        let scope = format!("repository:{}:{actions}", self.reference.repository);
        realm
            .query_pairs_mut()
            .append_pair("service", &parameter("service").unwrap_or_default())
            .append_pair("scope", &scope);
        let request = match credential {
            None => self.client.get(realm),
            Some(DockerCredential::UsernamePassword(user, password)) => {
                self.client.get(realm).basic_auth(user, Some(password))
            }
            Some(DockerCredential::IdentityToken(token)) => {
                let mut form = realm.clone();
                form.query_pairs_mut().extend_pairs([
                    ("grant_type", "refresh_token"),
                    ("client_id", "trimtab"),
                    ("refresh_token", token),
                ]);
                self.client
                    .post(realm)
                    .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                    .body(form.query().unwrap_or_default().to_owned())
            }
        };
        let granted = body(send(request).await?, MAX_DOCUMENT_BYTES).await.context("cannot get a token")?;
        let granted: Value = serde_json::from_slice(&granted).unwrap_or_default();
        let token = granted["token"]
            .as_str()
            .or(granted["access_token"].as_str())
            .context("the token service gives no token")?;
        Ok(format!("Bearer {token}"))
    }
}

/// From `Link: <address>; rel="next"`.
fn next_page(response: &Response) -> Option<Url> {
    let headers = response.headers().get_all(LINK).iter().filter_map(|header| header.to_str().ok());
    let mut links = headers.flat_map(|header| header.split('<')).filter_map(|link| link.split_once('>'));
    let (address, _) = links.find(|(_, parameters)| parameters.replace(['"', ' '], "").contains(";rel=next"))?;
    response.url().join(address).ok()
}
