//! Credentials for a registry: from pull secrets first, then from the host's Docker configuration.

use anyhow::{Context, Result, bail};
use base64::Engine;
use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential, get_credential_from_reader};
use serde_json::{Value, json};
use trimtab_cluster::{Api, Url};
use trimtab_plan::Object;
use trimtab_spec::ObjectName;

/// The Docker configurations in these Secrets.
pub async fn pull_secrets(api: &Api, secrets: &[ObjectName]) -> Result<Vec<String>> {
    let mut configurations = Vec::new();
    for ObjectName { namespace, name } in secrets {
        let read = async {
            let url = Url::group("v1").segment("namespaces").segment(namespace).segment("secrets").segment(name);
            let secret: Value = api.get(&url).await?.context("it does not exist")?;
            let decoded =
                base64::engine::general_purpose::STANDARD.decode(secret["data"][".dockerconfigjson"].text()).ok();
            let configuration: Value = decoded
                .and_then(|json| serde_json::from_slice(&json).ok())
                .context("it has no valid .dockerconfigjson")?;
            // Keep only `auths`. Other keys could name a credential helper, and nothing from the cluster may start a
            // program.
            anyhow::Ok(json!({"auths": configuration["auths"]}).to_string())
        };
        configurations.push(read.await.with_context(|| format!("the pull secret {name} in {namespace}"))?);
    }
    Ok(configurations)
}

pub async fn find(registry: &str, pull_secrets: &[String]) -> Result<Option<DockerCredential>> {
    // Docker stores the credentials for Docker Hub under this key.
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry }.to_owned();
    if let Some(found) =
        pull_secrets.iter().find_map(|secret| get_credential_from_reader(secret.as_bytes(), &server).ok())
    {
        return Ok(Some(found));
    }
    let lookup = tokio::task::spawn_blocking(move || get_credential(&server));
    match tokio::time::timeout(std::time::Duration::from_secs(30), lookup)
        .await
        .context("the Docker credential helper hangs")??
    {
        Ok(found) => Ok(Some(found)),
        Err(CredentialRetrievalError::CredentialDecodingError) => {
            bail!("the Docker configuration's entry for {registry} is damaged")
        }
        // A helper also fails when it merely has nothing for this registry.
        Err(_) => Ok(None),
    }
}
