//! Posts the input to a service.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, Client, Identity, StatusCode, Url};
use trimtab_contract::Limits;
use trimtab_plan::Problem;
use trimtab_spec::Http;

use crate::errors::{call_problem, plugin_error};
use crate::http_client::{self, cause};
use crate::pem;

pub struct Service {
    client: Client,
    url: Url,
}

impl Service {
    /// `resolve` says where a file that the spec names is.
    pub fn new(http: &Http, resolve: impl Fn(&Path) -> Result<PathBuf>) -> Result<Self> {
        let read = |file: &PathBuf| pem::read(&resolve(file)?);
        let mut client = http_client::client().no_proxy();
        if let Some(file) = &http.tls.ca_cert_file {
            let authorities = Certificate::from_pem_bundle(&read(file)?).unwrap_or_default();
            ensure!(!authorities.is_empty(), "{} holds no certificate in PEM", file.display());
            client = client.tls_certs_only(authorities);
        }
        if let (Some(certificate), Some(key)) = (&http.tls.cert_file, &http.tls.key_file) {
            let identity = Identity::from_pem(&[read(certificate)?, read(key)?].join(&b'\n'));
            client = client
                .identity(identity.with_context(|| format!("{} and its key are not PEM", certificate.display()))?);
        }
        Ok(Self { client: http_client::build(client)?, url: http.url()? })
    }

    pub(super) async fn post(&self, input: Vec<u8>, limits: Limits) -> Result<Vec<u8>, Problem> {
        let unreachable =
            |error: reqwest::Error| plugin_error(format!("cannot reach the handler: {}", cause(&error.without_url())));
        let exchange = async {
            let request = self.client.post(self.url.clone()).header("Content-Type", "application/json").body(input);
            let response = request.send().await.map_err(unreachable)?;
            if response.status() != StatusCode::OK {
                return Err(plugin_error(format!("the handler answered {}", response.status())));
            }
            let body = http_client::body(response, limits.output).await.map_err(unreachable)?;
            body.ok_or_else(|| call_problem(limits.too_much_output()))
        };
        tokio::time::timeout(limits.timeout, exchange).await.unwrap_or_else(|_| Err(call_problem(limits.out_of_time())))
    }
}
