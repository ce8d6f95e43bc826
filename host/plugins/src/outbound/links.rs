//! The ways to endpoints that one call has opened: their credentials, clients and connections.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::header::HOST;
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;
use trimtab_cluster::{Exit, Key, Stream};
use trimtab_contract::{Answer, Failure, HttpResponse};
use trimtab_controller::Context;
use trimtab_plan::{Object, ObjectId};
use trimtab_spec::{PodCommand, Port};

use super::credentials::Credentials;
use super::endpoint::{Admitted, Granted};
use super::failures::{no_credentials, not_granted, unreachable};
use super::response::{self, MAX_ANSWER_BYTES};
use super::targets::{Miss, port_of_pod, port_of_service, running_pod};

const MAX_CONNECTIONS: usize = 128;
const READ_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Links {
    /// By endpoint.
    credentials: HashMap<String, Arc<Credentials>>,
    /// By endpoint and target. One that has failed is not opened again, since the plugin may count on its state.
    connections: HashMap<(String, String), Option<Box<dyn Stream>>>,
}

/// One endpoint, and the pod or Service in it.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub context: &'a Context,
    pub endpoint: &'a Granted,
    pub target: &'a str,
}

impl Links {
    pub async fn send(&mut self, to: Address<'_>, message: Admitted<'_>) -> Result<Answer, Failure> {
        let credentials = match self.credentials.entry(to.endpoint.spec.name.clone()) {
            Entry::Occupied(read) => read.get().clone(),
            Entry::Vacant(place) => {
                let read = Credentials::of(&to.endpoint.spec, to.context).await;
                place.insert(read.map_err(|error| to.no_credentials(&error))?.into()).clone()
            }
        };
        match message {
            Admitted::Http(head, body) => to.http(&credentials, *head, body).await.map(Answer::Http),
            Admitted::Write(bytes) => self.converse(to, &credentials, Some(bytes)).await.map(Answer::Bytes),
            Admitted::Read => self.converse(to, &credentials, None).await.map(Answer::Bytes),
            Admitted::Run(command, stdin) => to.run(command, &stdin).await,
        }
    }

    /// Writes the bytes, or with none reads.
    async fn converse(
        &mut self,
        to: Address<'_>,
        with: &Credentials,
        bytes: Option<Vec<u8>>,
    ) -> Result<Vec<u8>, Failure> {
        let is_full = self.connections.len() >= MAX_CONNECTIONS;
        // The stream is out of its place while it is in use, so a timeout drops it too.
        let (mut stream, place) = match self.connections.entry((to.endpoint.spec.name.clone(), to.target.into())) {
            Entry::Occupied(mut known) => {
                (known.get_mut().take().ok_or_else(|| to.unreachable("its connection has failed"))?, known.into_mut())
            }
            Entry::Vacant(_) if is_full => {
                return Err(not_granted(&to.shown(), format!("a call may open {MAX_CONNECTIONS} connections")));
            }
            Entry::Vacant(place) => {
                let place = place.insert(None);
                (to.connect(with).await?.0, place)
            }
        };
        let mut read = Vec::new();
        let done = match bytes {
            Some(bytes) => async { stream.write_all(&bytes).await.and(stream.flush().await) }.await,
            None => {
                read.reserve_exact(READ_BYTES);
                stream.read_buf(&mut read).await.map(drop)
            }
        };
        done.map_err(|error| to.unreachable(error))?;
        *place = Some(stream);
        Ok(read)
    }
}

impl Address<'_> {
    pub fn shown(self) -> String {
        let name = &self.endpoint.spec.name;
        if self.target.is_empty() { name.clone() } else { format!("{name} at {}", self.target) }
    }

    pub fn unreachable(self, why: impl std::fmt::Display) -> Failure {
        unreachable(&self.shown(), why)
    }

    fn no_credentials(self, error: &anyhow::Error) -> Failure {
        no_credentials(&self.endpoint.spec.name, error)
    }

    fn missed(self, miss: Miss) -> Failure {
        match miss {
            // A pod of that name may be the parent's later.
            Miss::NotGranted(why) => Failure { terminal: false, ..not_granted(&self.endpoint.spec.name, why) },
            Miss::Unreachable(why) => unreachable(&self.endpoint.spec.name, why),
        }
    }

    async fn http(
        self,
        with: &Credentials,
        mut head: http::request::Parts,
        body: Vec<u8>,
    ) -> Result<HttpResponse, Failure> {
        let secrets = with.sign(&mut head, &body).await.map_err(|error| self.no_credentials(&error))?;
        let answered = match &self.endpoint.client {
            Some(client) => {
                let own = with.tls.is_parents.then(|| self.endpoint.client_with(&with.tls)).transpose();
                let own = own.map_err(|error| self.no_credentials(&error))?;
                fetch(own.as_ref().unwrap_or(client), http::Request::from_parts(head, body), &secrets).await
            }
            None => {
                let (stream, host) = self.connect(with).await?;
                fetch_over(stream, &host, http::Request::from_parts(head, body), &secrets).await
            }
        };
        answered.map_err(|error| self.unreachable(error.root_cause()))
    }

    /// Also returns the name and port that the server goes by.
    async fn connect(self, with: &Credentials) -> Result<(Box<dyn Stream>, String), Failure> {
        let spec = &self.endpoint.spec;
        let Port { port, protocol } = spec.port().ok_or_else(|| not_granted(&spec.name, "it has no port"))?;
        let tls = protocol.is_tls().then(|| with.tls.connector()).transpose();
        let tls = tls.map_err(|error| self.no_credentials(&error))?;
        let listener = match spec.services {
            Some(_) => port_of_service(self.context, self.target, port).await,
            None => port_of_pod(self.context, self.target, port).await,
        };
        let listener = listener.map_err(|miss| self.missed(miss))?;
        let connect = async {
            let stream = self.context.bound.cluster.api.connect_to_pod(&listener.pod, listener.address).await?;
            anyhow::Ok::<Box<dyn Stream>>(match tls {
                Some(tls) => Box::new(tls.connect(listener.server_name.clone().try_into()?, stream).await?),
                None => stream,
            })
        };
        let stream = connect.await.map_err(|error| self.unreachable(error.root_cause()))?;
        let is_address = listener.server_name.parse() == Ok(listener.address.ip());
        Ok((stream, if is_address { listener.address.to_string() } else { format!("{}:{port}", listener.server_name) }))
    }

    async fn run(self, command: &PodCommand, stdin: &[u8]) -> Result<Answer, Failure> {
        let pod = running_pod(self.context, self.target).await.map_err(|miss| self.missed(miss))?;
        let container = command.container.as_deref().unwrap_or(pod["spec"]["containers"][0]["name"].text());
        let (api, key) = (&self.context.bound.cluster.api, Key::of(&ObjectId::of(&pod)));
        let exit = api.exec(&key, container, &command.command, stdin, MAX_ANSWER_BYTES).await;
        let Exit { code, stdout, stderr } = exit.map_err(|error| self.unreachable(error.root_cause()))?;
        Ok(Answer::Exited { code, stdout, stderr })
    }
}

async fn fetch(client: &reqwest::Client, request: http::Request<Vec<u8>>, secrets: &[String]) -> Result<HttpResponse> {
    response::read(client.execute(request.try_into()?).await.map_err(reqwest::Error::without_url)?, secrets).await
}

async fn fetch_over(
    stream: Box<dyn Stream>,
    host: &str,
    mut request: http::Request<Vec<u8>>,
    secrets: &[String],
) -> Result<HttpResponse> {
    *request.uri_mut() = request.uri().path_and_query().map_or("/", |path| path.as_str()).parse()?;
    request.headers_mut().insert(HOST, host.parse()?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let response = sender.send_request(request.map(|body| Full::new(Bytes::from(body)))).await?;
    response::read(response.map(reqwest::Body::wrap).into(), secrets).await
}
