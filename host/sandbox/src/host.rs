//! The host's side of the contract: the state of one call, and the functions that a plugin imports.

use std::sync::Arc;
use std::time::Duration;

use trimtab_contract::{
    Assets, Effects, Event, Gauge, HttpRequest, Inputs, Level, Limits, MAX_CAPTURED_BYTES, MAX_EVENTS, MAX_LOG_LINES,
    Outside, Query, Reading, Served,
};
use wasmtime::Result;
use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};

use crate::Determinism;
use crate::bindings::trimtab::plugin::host::{self, Context};
use crate::bindings::trimtab::plugin::outbound::{self, Request, Response, Session};
use crate::bindings::trimtab::plugin::requests::{self, Address, Answer, Message};
use crate::bindings::trimtab::plugin::types::{self, Failure, Kind, ReadError};
use crate::budget::Account;
use crate::entry::Entry;
use crate::limits::{
    MAX_BYTES_READ, MAX_HANDLES, MAX_HOST_CALLS, MAX_RANDOM_BYTES, MAX_TEXT_BYTES, MemoryLimiter, exceeded,
};
use crate::watchdog::Watchdog;

const MAX_GAUGES: usize = 256;
const MAX_REMOVED_ANNOTATIONS: usize = 32;
/// More than any gauge that is admitted has.
const MAX_LABELS_KEPT: usize = 9;

pub(crate) struct State {
    pub memory: MemoryLimiter,
    pub effects: Effects,
    inputs: Option<Arc<dyn Inputs>>,
    outside: Option<Arc<dyn Outside>>,
    determinism: Determinism,
    random_bytes: usize,
    host_calls: usize,
    bytes_read: usize,
    /// The error that the plugin logged, if that was its last action. A panic hook does this.
    last_error: Option<String>,
    watchdog: Option<Watchdog>,
    /// Made on first use: most plugins never call WASI.
    wasi: Option<Wasi>,
}

struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    stdout: MemoryOutputPipe,
    stderr: MemoryOutputPipe,
}

impl State {
    pub fn new(limits: &Limits, account: Arc<Account>, entry: &Entry, determinism: Determinism) -> Self {
        let (inputs, outside) = match entry {
            Entry::Load | Entry::Convert(..) => (None, None),
            Entry::Hook(_, inputs) => (Some(inputs.clone()), None),
            Entry::Operation(_, outside) => (None, Some(outside.clone())),
        };
        let memory = MemoryLimiter::new(limits.to_owned(), account);
        Self {
            memory,
            effects: Effects::default(),
            inputs,
            outside,
            determinism,
            random_bytes: 0,
            host_calls: 0,
            bytes_read: 0,
            last_error: None,
            watchdog: None,
            wasi: None,
        }
    }

    pub fn count_slice(&mut self) -> Result<()> {
        self.watchdog.as_mut().map_or(Ok(()), Watchdog::count_slice)
    }

    /// Turns captured output into log lines, and returns the plugin's last message, which may explain a crash.
    pub fn finish(&mut self) -> Option<String> {
        let Some(wasi) = self.wasi.take() else { return self.last_error.take() };
        let [stdout, stderr] =
            [wasi.stdout, wasi.stderr].map(|pipe| String::from_utf8_lossy(&pipe.contents()).into_owned());
        stdout.lines().for_each(|line| self.keep_log(Level::Info, line.to_owned()));
        stderr.lines().for_each(|line| self.keep_log(Level::Warning, line.to_owned()));
        let mut tail: Vec<&str> = stderr.lines().rev().filter(|line| !line.trim().is_empty()).take(3).collect();
        tail.reverse();
        self.last_error.take().or_else(|| Some(tail.join(" ")).filter(|tail| !tail.is_empty()))
    }

    fn keep_log(&mut self, level: Level, message: String) {
        let logs = &mut self.effects.logs;
        if logs.len() < MAX_LOG_LINES {
            logs.push((level, clipped(message)));
        } else if logs.len() == MAX_LOG_LINES {
            logs.push((Level::Warning, format!("dropped the lines after the first {MAX_LOG_LINES}")));
        }
    }

    fn enter(&mut self) -> Result<&dyn Inputs> {
        self.count_call()?;
        self.inputs.as_deref().ok_or_else(|| wasmtime::Error::msg("this call has no context"))
    }

    fn session(&mut self) -> Result<Arc<dyn Outside>> {
        self.count_call()?;
        self.outside.clone().ok_or_else(|| wasmtime::Error::msg("this call has no session"))
    }

    fn log_line(&mut self, level: Level, message: String) -> Result<()> {
        self.count_call()?;
        let message = clipped(message);
        self.last_error = (level == Level::Error).then(|| message.clone());
        self.keep_log(level, message);
        Ok(())
    }

    fn count_call(&mut self) -> Result<()> {
        self.host_calls += 1;
        self.last_error = None;
        if self.host_calls > MAX_HOST_CALLS {
            return Err(exceeded(format!("the plugin made more than {MAX_HOST_CALLS} host calls")));
        }
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.bytes_read += bytes;
        if self.bytes_read > MAX_BYTES_READ {
            return Err(exceeded(format!("the plugin read more than {}Mi from the host", MAX_BYTES_READ >> 20)));
        }
        Ok(())
    }

    fn input(&mut self, get: impl FnOnce(&dyn Inputs) -> String) -> Result<String> {
        let text = get(self.enter()?);
        self.count(text.len())?;
        Ok(text)
    }

    async fn read(&mut self, kind: Kind, query: Query) -> Result<Result<Vec<String>, ReadError>> {
        let reading = self.enter()?.read(kind.into(), query);
        self.counted(reading).await
    }

    async fn discover(&mut self, question: Served) -> Result<Result<Vec<String>, ReadError>> {
        let reading = self.enter()?.discover(question);
        self.counted(reading).await
    }

    fn asset_in(&mut self, assets: &Assets, name: &str) -> Result<Option<Vec<u8>>> {
        self.count(assets.get(name).map_or(0, Vec::len))?;
        Ok(assets.get(name).cloned())
    }

    async fn counted(&mut self, reading: Reading) -> Result<Result<Vec<String>, ReadError>> {
        let read = reading.await;
        self.count(read.iter().flatten().map(String::len).sum())?;
        Ok(read.map_err(Into::into))
    }

    async fn request(&mut self, to: Address, message: Message, is_action: bool) -> Result<Result<Answer, Failure>> {
        let Address { endpoint, target } = to;
        let answering =
            self.enter()?.request(trimtab_contract::Request { endpoint, target, message: message.into(), is_action });
        let answer = answering.await.ok_or_else(|| wasmtime::Error::msg("the call ends at an action"))?;
        self.count(answer.as_ref().map_or(0, trimtab_contract::Answer::bytes))?;
        Ok(answer.map(Into::into).map_err(Into::into))
    }
}

fn clipped(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text.shrink_to_fit();
    text
}

/// WASI with no folder, variable, argument or socket.
pub(crate) fn confined(
    stdout: &MemoryOutputPipe,
    stderr: &MemoryOutputPipe,
    determinism: Determinism,
) -> WasiCtxBuilder {
    let mut wasi = WasiCtx::builder();
    determinism.apply_to(&mut wasi);
    wasi.stdout(stdout.clone()).stderr(stderr.clone()).max_random_size(MAX_RANDOM_BYTES.into());
    wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
    wasi
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| {
            let [stdout, stderr] = [(); 2].map(|()| MemoryOutputPipe::new(MAX_CAPTURED_BYTES));
            // Libraries such as klog take the first argument for granted.
            let context = confined(&stdout, &stderr, self.determinism).arg("plugin").build();
            let mut table = ResourceTable::new();
            table.set_max_capacity(MAX_HANDLES);
            Wasi { context, table, stdout, stderr }
        });
        WasiCtxView { ctx: &mut wasi.context, table: &mut wasi.table }
    }
}

impl types::Host for State {}
impl host::Host for State {}

// A store serves one call, so the context's handle carries nothing.
impl host::HostContext for State {
    fn object(&mut self, _: Resource<Context>) -> Result<String> {
        self.input(|inputs| inputs.object())
    }

    fn cause(&mut self, _: Resource<Context>) -> Result<String> {
        self.input(|inputs| inputs.cause().to_string())
    }

    fn managed(&mut self, _: Resource<Context>) -> Result<String> {
        self.input(|inputs| inputs.managed())
    }

    fn config(&mut self, _: Resource<Context>) -> Result<String> {
        self.input(|inputs| inputs.config())
    }

    fn asset(&mut self, _: Resource<Context>, name: String) -> Result<Option<Vec<u8>>> {
        let assets = self.enter()?.assets();
        self.asset_in(&assets, &name)
    }

    fn keeps_dependents(&mut self, _: Resource<Context>) -> Result<bool> {
        Ok(self.enter()?.keeps_dependents())
    }

    async fn server_version(&mut self, _: Resource<Context>) -> Result<Result<String, ReadError>> {
        Ok(self.discover(Served::Version).await?.map(|only| only.concat()))
    }

    async fn api_versions(&mut self, _: Resource<Context>) -> Result<Result<Vec<String>, ReadError>> {
        self.discover(Served::ApiVersions).await
    }

    async fn kinds(&mut self, _: Resource<Context>, api_version: String) -> Result<Result<Vec<String>, ReadError>> {
        self.discover(Served::Kinds(api_version)).await
    }

    async fn dependents(&mut self, _: Resource<Context>, kind: Kind) -> Result<Result<Vec<String>, ReadError>> {
        self.read(kind, Query::Dependents).await
    }

    async fn references(&mut self, _: Resource<Context>, kind: Kind) -> Result<Result<Vec<String>, ReadError>> {
        self.read(kind, Query::References).await
    }

    async fn get(
        &mut self,
        _: Resource<Context>,
        kind: Kind,
        namespace: Option<String>,
        name: String,
    ) -> Result<Result<Option<String>, ReadError>> {
        Ok(self.read(kind, Query::Get { namespace, name }).await?.map(|mut found| found.pop()))
    }

    async fn find(
        &mut self,
        _: Resource<Context>,
        kind: Kind,
        namespace: Option<String>,
        selector: String,
    ) -> Result<Result<Vec<String>, ReadError>> {
        self.read(kind, Query::Find { namespace, selector }).await
    }

    fn set_parent(&mut self, _: Resource<Context>, fields: String) -> Result<()> {
        self.enter()?;
        self.effects.parent_fields = Some(fields);
        Ok(())
    }

    fn set_status_on_success(&mut self, _: Resource<Context>, status: String) -> Result<()> {
        self.enter()?;
        self.effects.status_on_success = Some(status);
        Ok(())
    }

    fn remove_annotation_on_success(&mut self, _: Resource<Context>, key: String) -> Result<()> {
        self.enter()?;
        if self.effects.removed_annotations.len() == MAX_REMOVED_ANNOTATIONS {
            return Err(exceeded(format!(
                "the plugin removed more than {MAX_REMOVED_ANNOTATIONS} annotations in one call"
            )));
        }
        self.effects.removed_annotations.push(clipped(key));
        Ok(())
    }

    fn write_errors(&mut self, _: Resource<Context>) -> Result<String> {
        self.input(|inputs| inputs.write_errors())
    }

    fn set_gauge(
        &mut self,
        _: Resource<Context>,
        name: String,
        labels: Vec<(String, String)>,
        value: f64,
    ) -> Result<()> {
        self.enter()?;
        if self.effects.gauges.len() == MAX_GAUGES {
            return Err(exceeded(format!("the plugin set more than {MAX_GAUGES} gauges in one call")));
        }
        let labels = labels.into_iter().take(MAX_LABELS_KEPT).map(|(key, value)| (clipped(key), clipped(value)));
        let mut labels = Vec::from_iter(labels);
        labels.shrink_to_fit();
        self.effects.gauges.push(Gauge { name: clipped(name), labels, value });
        Ok(())
    }

    fn event(&mut self, _: Resource<Context>, warning: bool, reason: String, message: String) -> Result<()> {
        self.enter()?;
        if self.effects.events.len() == MAX_EVENTS {
            return Err(exceeded(format!("the plugin made more than {MAX_EVENTS} events in one call")));
        }
        self.effects.events.push(Event { warning, reason: clipped(reason), message: clipped(message) });
        Ok(())
    }

    fn requeue_after(&mut self, _: Resource<Context>, milliseconds: u64) -> Result<()> {
        self.enter()?;
        let delay = Duration::from_millis(milliseconds);
        self.effects.requeue_after = Some(self.effects.requeue_after.map_or(delay, |known| known.min(delay)));
        Ok(())
    }

    fn log(&mut self, _: Resource<Context>, level: types::Level, message: String) -> Result<()> {
        self.log_line(level.into(), message)
    }

    fn watchdog(&mut self, _: Resource<Context>, milliseconds: u64, doing: String) -> Result<()> {
        self.enter()?;
        self.watchdog = Watchdog::new(Duration::from_millis(milliseconds), clipped(doing));
        Ok(())
    }

    fn now(&mut self, _: Resource<Context>) -> Result<u64> {
        self.enter()?;
        Ok(u64::try_from(self.determinism.now()?.as_millis())?)
    }

    fn random(&mut self, _: Resource<Context>, bytes: u32) -> Result<Vec<u8>> {
        self.enter()?;
        if bytes > MAX_RANDOM_BYTES {
            return Err(exceeded(format!("the plugin asked for more than {MAX_RANDOM_BYTES} random bytes at once")));
        }
        let random = self.determinism.random(self.random_bytes, bytes as usize)?;
        self.random_bytes += random.len();
        self.count(random.len())?;
        Ok(random)
    }

    fn drop(&mut self, _: Resource<Context>) -> Result<()> {
        Ok(())
    }
}

impl requests::Host for State {
    async fn query(&mut self, _: Resource<Context>, to: Address, message: Message) -> Result<Result<Answer, Failure>> {
        self.request(to, message, false).await
    }

    async fn act(&mut self, _: Resource<Context>, to: Address, message: Message) -> Result<Result<Answer, Failure>> {
        self.request(to, message, true).await
    }
}

impl outbound::Host for State {}

impl outbound::HostSession for State {
    fn config(&mut self, _: Resource<Session>) -> Result<String> {
        let config = self.session()?.config();
        self.count(config.len()).map(|()| config)
    }

    fn asset(&mut self, _: Resource<Session>, name: String) -> Result<Option<Vec<u8>>> {
        let assets = self.session()?.assets();
        self.asset_in(&assets, &name)
    }

    async fn send(&mut self, _: Resource<Session>, request: Request) -> Result<Result<Response, Failure>> {
        let Request { endpoint, method, path, headers, body } = request;
        let result = self.session()?.send(endpoint, HttpRequest { method, path, headers, body }).await;
        self.count(result.as_ref().map_or(0, |response| response.body.len()))?;
        Ok(result.map(Into::into).map_err(Into::into))
    }

    fn log(&mut self, _: Resource<Session>, level: types::Level, message: String) -> Result<()> {
        self.log_line(level.into(), message)
    }

    fn drop(&mut self, _: Resource<Session>) -> Result<()> {
        Ok(())
    }
}
