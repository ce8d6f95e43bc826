//! AWS Signature Version 4, with the default credential chain. reqsign does both, and this module gives it I/O.

use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider, ECSCredentialProvider,
    IMDSv2CredentialProvider, PercentEncodingMode, ProcessCredentialProvider, RequestSigner,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, OsEnv, ProvideCredential, Result, Signer,
};
use ring::{digest, hmac};
use trimtab_spec::AwsScope;

const MAX_RESPONSE_BYTES: u64 = 1 << 20;

/// Clones share one cache of credentials.
static CHAIN: LazyLock<Signer<Credential>> = LazyLock::new(|| {
    let context =
        Context::new().with_env(OsEnv).with_file_read(Machine).with_http_send(Machine).with_command_execute(Machine);
    Signer::new(context.with_crypto(Machine), Chain::new(), RequestSigner::new("", ""))
});

pub async fn sign(scope: &AwsScope, head: &mut http::request::Parts, body: &[u8]) -> anyhow::Result<()> {
    let encoding = if scope.service == "s3" { PercentEncodingMode::Single } else { PercentEncodingMode::Double };
    let signer = RequestSigner::new(&scope.service, &scope.region).with_percent_encoding_mode(encoding);
    head.headers.insert("x-amz-content-sha256", trimtab_contract::digest(body).trim_start_matches("sha256:").parse()?);
    Ok(CHAIN.clone().with_request_signer(signer).sign(head, None).await?)
}

/// reqsign's own chain goes on after an error. A pod whose role fails would then act with the node's.
#[derive(Debug)]
struct Chain {
    keys_and_profiles: DefaultCredentialProvider,
    node: IMDSv2CredentialProvider,
}

impl Chain {
    fn new() -> Self {
        let keys_and_profiles =
            DefaultCredentialProvider::builder().no_web_identity().no_process().no_ecs().no_imds().build();
        Self { keys_and_profiles, node: IMDSv2CredentialProvider::new() }
    }
}

impl ProvideCredential for Chain {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let blame = |source: &'static str| move |error| failed(format!("{source} gives none: {error}"));
        let mut found = self.keys_and_profiles.provide_credential(context).await?;
        if found.is_none() && context.env_var("AWS_WEB_IDENTITY_TOKEN_FILE").is_some_and(|file| !file.is_empty()) {
            let assumed = AssumeRoleWithWebIdentityCredentialProvider::new().provide_credential(context).await;
            let assumed = assumed.and_then(|assumed| assumed.ok_or_else(|| failed("AWS_ROLE_ARN is not set")));
            found = Some(assumed.map_err(blame("the web identity"))?);
        }
        if found.is_none() {
            let printed = ProcessCredentialProvider::new().provide_credential(context).await;
            found = printed.map_err(blame("credential_process"))?;
        }
        if found.is_none() {
            let served = ECSCredentialProvider::new().provide_credential(context).await;
            found = served.map_err(blame("Pod Identity or the container's endpoint"))?;
        }
        if found.is_none() {
            found = self.node.provide_credential(context).await.map_err(blame("the node"))?;
        }
        Ok(found)
    }
}

#[derive(Debug)]
struct Machine;

fn failed(error: impl std::fmt::Display) -> Error {
    Error::unexpected(error.to_string())
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        crate::pem::read(path.as_ref()).map_err(failed)
    }
}

impl HttpSend for Machine {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let client =
            crate::http_client::client().connect_timeout(Duration::from_secs(2)).timeout(Duration::from_secs(10));
        // The credential services without TLS are link-local. Through a proxy, another machine's would respond.
        let client = if request.uri().scheme_str() == Some("http") { client.no_proxy() } else { client };
        let response =
            crate::http_client::build(client).map_err(failed)?.execute(request.try_into().map_err(failed)?).await;
        let response = response.map_err(|error| failed(error.without_url()))?;
        let mut converted = http::Response::new(Bytes::new());
        (*converted.status_mut(), *converted.headers_mut()) = (response.status(), response.headers().clone());
        let body = crate::http_client::body(response, MAX_RESPONSE_BYTES)
            .await
            .map_err(|error| failed(error.without_url()))?;
        *converted.body_mut() = body.ok_or_else(|| failed("the answer is too large"))?.into();
        Ok(converted)
    }
}

impl CommandExecute for Machine {
    async fn command_execute<'a>(&'a self, program: &'a str, arguments: &'a [&'a str]) -> Result<CommandOutput> {
        let output =
            tokio::process::Command::new(program).args(arguments).kill_on_drop(true).output().await.map_err(failed)?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

impl CryptoProvider for Machine {
    /// The files in the SSO cache are named by a SHA-1.
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input).as_ref().try_into().map_err(failed)
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        digest::digest(&digest::SHA256, input).as_ref().try_into().map_err(failed)
    }

    fn hmac_sha1(&self, _: &[u8], _: &[u8]) -> Result<[u8; 20]> {
        Err(failed("Signature Version 4 does not use HMAC-SHA1"))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input).as_ref().try_into().map_err(failed)
    }
}
