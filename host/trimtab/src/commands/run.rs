//! `trimtab run`

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::OptionFuture;
use tokio::net::TcpListener;
use tracing::info;
use trimtab_cluster::{Api, Claims, Cluster, Connection, Election, Leases, Shard};
use trimtab_plan::Selector;
use trimtab_spec::{Gates, is_dns_label};

use super::reconcilers::Reconcilers;
use super::retention_policy::RetentionPolicy;
use super::signals::StopSignals;
use crate::server::webhooks::{Serving, Webhooks};
use crate::server::{authority, serve_probes};
use crate::supervisor::{Options, Supervisor, run_in_cluster};
use crate::whitebox::Config;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    reconcilers: Reconcilers,
    /// Serve /metrics, /healthz and /readyz here, such as 127.0.0.1:8080 or :8080
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Among replicas, elect one that runs all Reconcilers, through a Lease in the host's namespace
    #[arg(long)]
    leader_elect: bool,
    /// The start of that Lease's name. The selector and the shard add to it
    #[arg(long, value_name = "NAME", default_value = "trimtab", requires = "leader_elect", value_parser = dns_label)]
    lease_name: String,
    /// How long a standby waits for a host that has gone silent
    #[arg(long, value_name = "PERIOD", default_value = "15s", value_parser = lease_duration)]
    lease_duration: Duration,
    /// Run only the Reconcilers with these labels, such as team=shop
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// Run only this share of the parents, from 0/N to N-1/N. Shard 0 also decides rollouts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Serve admission and conversion hooks here, such as :9443
    #[arg(long, value_name = "ADDR")]
    webhook_listen: Option<String>,
    /// Their certificate, in PEM. It is read again when it changes [default: one from the host's own authority]
    #[arg(long, value_name = "FILE", requires_all = ["webhook_listen", "webhook_key"])]
    webhook_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "webhook_cert")]
    webhook_key: Option<PathBuf>,
    /// For the host's own certificate: its Service, which is the --name of `manifests`
    #[arg(long, value_name = "NAME", default_value = "trimtab", value_parser = dns_label)]
    #[arg(requires = "webhook_listen", conflicts_with = "webhook_cert")]
    webhook_service: String,
    /// For the host's own certificate: its address outside the cluster, as given to `manifests`
    #[arg(long, value_name = "URL", requires = "webhook_listen", conflicts_with = "webhook_cert", value_parser = https_url)]
    webhook_url: Option<http::Uri>,
    #[command(flatten)]
    retention_policy: RetentionPolicy,
    #[command(flatten)]
    connection: Connection,
}

fn dns_label(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.into()).ok_or("expected at most 63 lower-case letters, digits and dashes")
}

fn https_url(text: &str) -> Result<http::Uri, &'static str> {
    let url = text.parse().ok().filter(|url: &http::Uri| url.scheme_str() == Some("https"));
    url.ok_or("expected a URL such as https://host.example:9443")
}

fn lease_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse::<jiff::SignedDuration>()
        .ok()
        .filter(|period| period.subsec_nanos() == 0)
        .map(|period| period.as_secs());
    seconds
        .filter(|seconds| (1..=3600).contains(seconds))
        .map(|seconds| Duration::from_secs(seconds.unsigned_abs()))
        .ok_or("expected whole seconds from 1s to 1h")
}

impl Arguments {
    /// Hosts that do different work get different Leases.
    fn election(&self, cluster: &Cluster, leases: &Arc<Leases>) -> Election {
        let selector = self
            .selector
            .iter()
            .flat_map(Selector::to_text)
            .filter(|text| !text.is_empty())
            .map(|text| trimtab_contract::digest(text.as_bytes())[7..15].to_owned());
        let shard = self.shard.filter(|shard| *shard != Shard::WHOLE).map(|shard| shard.to_string());
        let name = Vec::from_iter([self.lease_name.clone()].into_iter().chain(selector).chain(shard)).join("-");
        let namespace = self.reconcilers.host_namespace(cluster).to_owned();
        Election::new(leases.clone(), cluster.leadership.clone(), (namespace, name))
    }
}

pub async fn run(arguments: Arguments, gates: Gates) -> Result<()> {
    arguments.reconcilers.files.closed().await;
    let (files, config) = arguments.reconcilers.files.read()?;
    let mut signals = StopSignals::listen()?;
    let mut told_to_stop = async || signals.next().await;
    let api = tokio::select! {
        api = Api::connect(&arguments.connection) => api?,
        () = told_to_stop() => return Ok(()),
    };
    info!("on the cluster at {}", api.address());
    let given = files.reconcilers();
    if given.is_empty() || given.iter().any(|one| !one.spec.observe) {
        arguments.retention_policy.ensure(&api);
    }
    let leases = Leases::new(&api, arguments.lease_duration)?;
    let cluster = Cluster::sharded(api, arguments.shard.unwrap_or(Shard::WHOLE));
    let (selector, election) = (
        arguments.selector.clone().unwrap_or_default(),
        arguments.leader_elect.then(|| arguments.election(&cluster, &leases)),
    );
    let supervisor = Supervisor::new(
        cluster.clone(),
        Claims::start(leases.clone(), &cluster, arguments.reconcilers.host_namespace(&cluster)),
        arguments.reconcilers.loader(&cluster)?,
        Options { selector, election, ..Options::new(gates) },
    );
    if let Some(address) = &arguments.listen {
        let listener = bind(address).await?;
        info!("listening on {}", listener.local_addr()?);
        tokio::spawn(serve_probes(supervisor.clone(), listener));
    }
    tokio::select! {
        served = serve_webhooks(&supervisor, &arguments, config.unwrap_or_default()) => served?,
        () = told_to_stop() => return Ok(()),
    }
    let campaigner = supervisor.clone();
    let campaign =
        async move { OptionFuture::from(campaigner.shared.options.election.as_ref().map(Election::run)).await };
    let campaign =
        supervisor.shared.options.election.as_ref().map(|election| (election, leases.runtime.spawn(campaign)));
    let follow = async {
        if arguments.reconcilers.files.are_given() {
            files.run(&supervisor).await
        } else {
            run_in_cluster(&supervisor).await
        }
    };
    let result = tokio::select! {
        refused = follow => refused,
        () = told_to_stop() => {
            info!("stopping once the reconciles in flight have ended");
            Ok(())
        }
    };
    let drained = supervisor.stop(told_to_stop()).await;
    if let Some((election, campaign)) = campaign {
        campaign.abort();
        let _ = campaign.await;
        // If writes may still be in flight, let the Lease expire instead of releasing it.
        if drained { election.resign().await } else { cluster.leadership.close() }
    }
    result
}

/// The flags take precedence over a configuration's `webhook`.
async fn serve_webhooks(supervisor: &Arc<Supervisor>, arguments: &Arguments, config: Config) -> Result<()> {
    let files = arguments.webhook_cert.clone().zip(arguments.webhook_key.clone());
    let flags = arguments.webhook_listen.clone().map(|address| (address, files));
    let configured = config
        .server
        .map(|server| (format!("{}:{}", server.host, server.port), Some((server.cert_file, server.key_file))));
    let Some((address, files)) = flags.or(configured) else { return Ok(()) };
    let serving = match files {
        Some((certificate, key)) => Serving::from_files(certificate, key)?,
        None => {
            let namespace = arguments.reconcilers.host_namespace(&supervisor.shared.cluster).to_owned();
            let (service, url) = (arguments.webhook_service.clone(), arguments.webhook_url.clone());
            authority::start(supervisor, authority::Name { service, namespace, url }).await?
        }
    };
    let webhooks = Webhooks::new(supervisor, &config.hooks, serving).await?;
    let listener = bind(&address).await?;
    info!("serving webhooks on {}", listener.local_addr()?);
    tokio::spawn(webhooks.serve(listener));
    Ok(())
}

async fn bind(address: &str) -> Result<TcpListener> {
    let bound = match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        // The IPv6 address accepts IPv4 too. The second one is for kernels without IPv6.
        Some(port) => {
            TcpListener::bind(
                &[(Ipv6Addr::UNSPECIFIED, port).into(), SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))][..],
            )
            .await
        }
        None => TcpListener::bind(address).await,
    };
    bound.with_context(|| format!("cannot listen on {address}"))
}
