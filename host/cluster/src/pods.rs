//! Connections to pods, and commands in them.

use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context as _, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::AttachParams;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf};
use tokio::net::TcpStream;
use tokio::runtime::Handle;

use crate::{Api, Key};

/// How long a forwarded port has to close in good order.
const LINGER: Duration = Duration::from_secs(5);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Exit {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Api {
    /// Directly from inside the cluster, and otherwise through the API server.
    pub async fn connect_to_pod(&self, pod: &Key, address: SocketAddr) -> Result<Box<dyn Stream>> {
        if let Some(server) = self.address_in_cluster() {
            ensure!(may_be_a_pods(address.ip(), server), "{} is no address of a pod", address.ip());
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            return Ok(Box::new(stream));
        }
        let mut forwarder = self.pods(pod)?.portforward(&pod.name, &[address.port()]).await.map_err(plain)?;
        let (stream, error) = (forwarder.take_stream(address.port()), forwarder.take_error(address.port()));
        let (stream, error) = stream.zip(error).context("the port is not forwarded")?;
        Ok(Box::new(Forwarded { stream, error: Some(Box::pin(error)), forwarder: Some(forwarder) }))
    }

    /// Fails if stdout or stderr has more than `limit` bytes. With no `stdin`, the command gets none.
    pub async fn exec(&self, pod: &Key, container: &str, command: &[String], stdin: &[u8], limit: u64) -> Result<Exit> {
        let parameters = AttachParams::default().container(container).stdin(!stdin.is_empty());
        let mut process = self.pods(pod)?.exec(&pod.name, command, &parameters).await.map_err(plain)?;
        let (input, status) = (process.stdin(), process.take_status().context("the command has no status")?);
        let feed = async {
            if let Some(mut input) = input {
                input.write_all(stdin).await?;
                input.shutdown().await?;
            }
            std::future::pending::<io::Result<()>>().await
        };
        let output = async { tokio::try_join!(collect(process.stdout(), limit), collect(process.stderr(), limit)) };
        let (stdout, stderr) = tokio::select! {
            output = output => output?,
            // A command may end without reading its input.
            Ok(()) = feed => Default::default(),
        };
        let status = status.await.context("the connection ended before the command did")?;
        Ok(Exit { code: exit_code(status)?, stdout, stderr })
    }

    fn pods(&self, pod: &Key) -> Result<kube::Api<Pod>> {
        let client = self.client().context("there is no cluster")?;
        // Our own client has the current token.
        let service = tower::service_fn(move |request| {
            let client = Arc::clone(&client);
            async move { client.send(request).await }
        });
        Ok(kube::Api::namespaced(kube::Client::new(service, ""), &pod.namespace))
    }

    /// The server's address, if it is the one that the kubelet gave this process. A pod's address in another cluster
    /// would be a stranger's here.
    fn address_in_cluster(&self) -> Option<IpAddr> {
        let given: IpAddr = env::var("KUBERNETES_SERVICE_HOST").ok()?.parse().ok()?;
        let host = self.host()?.trim_matches(['[', ']']);
        (host.parse() == Ok(given) || host.trim_end_matches(".cluster.local") == "kubernetes.default.svc")
            .then_some(given)
    }
}

/// Loopback counts only where the whole cluster is simulated on it.
fn may_be_a_pods(address: IpAddr, server: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !(is_link_local || address.is_unspecified() || address.is_multicast() || address == server)
        && address.is_loopback() == server.is_loopback()
}

/// Fails if the command could not be run.
fn exit_code(status: Status) -> Result<i32> {
    let causes = status.details.and_then(|details| details.causes).unwrap_or_default();
    let code = causes.into_iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"));
    match code.and_then(|cause| cause.message?.parse().ok()) {
        None if status.status.as_deref() == Some("Success") => Ok(0),
        code => code.ok_or_else(|| anyhow!("{}", status.message.unwrap_or_default())),
    }
}

async fn collect(pipe: Option<impl AsyncRead + Unpin>, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.context("the command has no output")?.take(limit + 1).read_to_end(&mut bytes).await?;
    ensure!(bytes.len() as u64 <= limit, "its output is larger than {}Mi", limit >> 20);
    Ok(bytes)
}

fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        error => anyhow!("{error}"),
    }
}

/// A forwarded port. The kubelet tells of a refused connection only on the side, which here fails the read.
struct Forwarded {
    stream: DuplexStream,
    error: Option<Pin<Box<dyn Future<Output = Option<String>> + Send>>>,
    forwarder: Option<kube::api::Portforwarder>,
}

impl AsyncRead for Forwarded {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if buffer.filled().len() == before
            && let Some(Poll::Ready(error)) = self.error.as_mut().map(|error| error.as_mut().poll(cx))
        {
            self.error = None;
            if let Some(error) = error {
                return Poll::Ready(Err(io::Error::other(error)));
            }
        }
        read
    }
}

impl AsyncWrite for Forwarded {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl Drop for Forwarded {
    /// What was written last may still be on its way.
    fn drop(&mut self) {
        let Some((forwarder, runtime)) = self.forwarder.take().zip(Handle::try_current().ok()) else { return };
        runtime.spawn(async move {
            tokio::time::sleep(LINGER).await;
            forwarder.abort();
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exit_code_is_an_answer_and_a_failure_to_run_is_not() {
        let code = |json| exit_code(serde_json::from_str(json).unwrap()).map_err(|error| error.to_string());
        assert_eq!(code(r#"{"status": "Success"}"#), Ok(0));
        assert_eq!(
            code(r#"{"status": "Failure", "details": {"causes": [{"reason": "ExitCode", "message": "3"}]}}"#),
            Ok(3)
        );
        assert_eq!(code(r#"{"status": "Failure", "message": "no such file"}"#), Err("no such file".into()));
    }

    #[test]
    fn no_pod_has_the_address_of_the_host_the_server_or_a_link() {
        for (address, server, wanted) in [
            ("10.244.0.7", "10.96.0.1", true),
            ("fd00::7", "fd00::1", true),
            ("127.1.0.2", "127.0.0.1", true),
            ("127.0.0.1", "127.0.0.1", false),
            ("10.244.0.7", "127.0.0.1", false),
            ("10.96.0.1", "10.96.0.1", false),
            ("127.1.0.2", "10.96.0.1", false),
            ("::ffff:127.0.0.1", "10.96.0.1", false),
            ("169.254.0.9", "10.96.0.1", false),
            ("fe80::1", "fd00::1", false),
            ("0.0.0.0", "10.96.0.1", false),
        ] {
            assert_eq!(may_be_a_pods(address.parse().unwrap(), server.parse().unwrap()), wanted, "{address}");
        }
    }
}
