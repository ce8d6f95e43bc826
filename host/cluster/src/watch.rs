//! Keeps one store current: lists, watches, and lists again unless the watch lasted until its timeout.
//!
//! After etcd is restored, the server resumes from any resource version and silently skips changes.

use std::io::BufRead;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::watch;
use tracing::{error, info};
use trimtab_plan::{ApiStatus, Backoff, KindInfo};

use crate::api::{JSON, Position};
use crate::cached::Head;
use crate::store::Store;
use crate::{Api, ApiError, Cached, Discovery, Filter, Url};

/// The watch's `timeoutSeconds`. A connection that stays open for `GRACE` beyond that counts as dead.
const WATCH_SECONDS: std::ops::Range<u64> = 45..60;
const GRACE: Duration = Duration::from_secs(10);
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(12) };
const MAX_EVENT_BYTES: usize = 64 << 20;
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// Whether the cache is usable. `None` until the first list has succeeded or failed.
pub(crate) type Outcome = Option<Result<(), ApiError>>;

/// The times of a watch's latest activity, for probes and metrics.
#[derive(Clone, Copy)]
pub struct WatchHealth {
    /// When the server last sent anything.
    pub alive: Instant,
    /// When the last attempt to list or watch began.
    pub tried: Instant,
    /// Since when the server has been unreachable or failing. A 403, 404 or 410 does not count.
    pub cut_off: Option<Instant>,
    /// The server answers, but cannot read the kind, perhaps because its conversion webhook is down.
    pub is_unconverted: bool,
    /// When the last completed list began.
    pub(crate) listed: Instant,
}

impl Default for WatchHealth {
    fn default() -> Self {
        let now = Instant::now();
        Self { alive: now, tried: now, cut_off: None, is_unconverted: false, listed: now }
    }
}

pub(crate) struct Watcher {
    pub health: Arc<Mutex<WatchHealth>>,
    /// Asks for a new list, unless one has begun since this time.
    pub demand: watch::Receiver<Instant>,
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub info: Arc<KindInfo>,
    pub namespace: String,
    pub filter: Filter,
    pub store: Arc<Store>,
    pub outcome: watch::Sender<Outcome>,
}

struct Resume {
    version: String,
    /// The deadline for resuming. A longer gap could hide a restore of etcd.
    until: Option<Instant>,
}

#[derive(Deserialize)]
struct Event<'j> {
    r#type: &'j str,
    #[serde(borrow)]
    object: Head<'j>,
}

impl Watcher {
    pub async fn run(self) {
        let mut resume = None;
        let mut failures = 0;
        let mut reported = None;
        loop {
            let started = Instant::now();
            self.health.lock().tried = started;
            let mut demand = self.demand.clone();
            // A list in progress counts only if it began after the demand.
            let listed = if resume.is_none() { started } else { self.health.lock().listed };
            let ended = tokio::select! {
                ended = self.follow(&mut resume, &mut reported) => ended,
                Ok(_) = demand.wait_for(|demand| *demand > listed) => {
                    resume = None;
                    continue;
                }
            };
            let is_overloaded = ended.as_ref().is_err_and(|error| matches!(error.code(), Some(429 | 503)));
            if started.elapsed().as_secs() < WATCH_SECONDS.start && !is_overloaded {
                // The server closes a kind's watches when its CRD changes.
                self.discovery.nudge();
            }
            if ended.as_ref().is_err_and(|error| !matches!(error.code(), Some(403 | 404 | 410))) {
                self.health.lock().cut_off.get_or_insert(Instant::now());
            } else {
                self.health.lock().cut_off = None;
            }
            self.health.lock().is_unconverted = ended.as_ref().is_err_and(|error| {
                ["conversion webhook", "storage is (re)initializing"]
                    .iter()
                    .any(|words| error.to_string().contains(words))
            });
            match ended {
                Ok(()) => {}
                Err(error) if error.code() == Some(410) || error.to_string().contains("Too large resource version") => {
                }
                Err(error) => {
                    if reported.replace(error.code()) != Some(error.code()) {
                        error!("cannot watch {}: {error}; trying again until it works", self.subject());
                    }
                    // During an outage the cache stays in use, since writes have preconditions and
                    // deletions are confirmed with the server.
                    let lasting = matches!(error.code(), Some(401 | 403 | 404));
                    if lasting || self.outcome.borrow().is_none() {
                        self.outcome.send_replace(Some(Err(error)));
                    }
                }
            }
            failures = if started.elapsed() > Duration::from_secs(10) { 0 } else { u32::saturating_add(failures, 1) };
            tokio::time::sleep(BACKOFF.jittered(failures, fastrand::f64())).await;
        }
    }

    /// Leaves in `resumed` the resource version to resume from, if resuming is safe.
    async fn follow(&self, resumed: &mut Option<Resume>, reported: &mut Option<Option<u16>>) -> Result<(), ApiError> {
        let Resume { mut version, until } = match resumed.take() {
            Some(resume) => resume,
            None => Resume { version: self.list().await?, until: None },
        };
        if self.api.is_offline() {
            self.outcome.send_replace(Some(Ok(())));
            return std::future::pending().await;
        }
        let seconds = fastrand::u64(WATCH_SECONDS);
        let url = self
            .url(&self.filter)
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("resourceVersion", &version);
        let url = url.query("timeoutSeconds", &seconds.to_string());
        let asked = Instant::now();
        let opened = self.api.open(&url, if self.filter.keeps_bodies() { JSON } else { METADATA }).await;
        // After a 429, resume later, since a new list would add to the server's load.
        let is_busy = |error: &ApiError| error.code() == Some(429);
        let mut body = opened
            .inspect_err(|error| *resumed = is_busy(error).then(|| Resume { version: version.clone(), until }))?;
        if until.is_some_and(|until| Instant::now() > until) {
            return Ok(());
        }
        self.mark_alive();
        self.outcome.send_if_modified(|outcome| outcome.replace(Ok(())) != Some(Ok(())));
        if reported.take().is_some() {
            info!("watching {} again", self.subject());
        }

        // The server ends the watch at its timeout, so silence after that means a dead connection.
        let due = asked + Duration::from_secs(seconds);
        let deadline = (due + GRACE).into();
        let mut line = Vec::new();
        while let Ok(Some(Ok(frame))) = tokio::time::timeout_at(deadline, body.frame()).await {
            self.mark_alive();
            let mut data = frame.data_ref().map_or(&[][..], |data| data);
            while data.read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
                if line.len() > MAX_EVENT_BYTES {
                    return Err(ApiError::Unavailable(format!("an event is larger than {}Mi", MAX_EVENT_BYTES >> 20)));
                }
                if line.ends_with(b"\n") {
                    self.take(&std::mem::take(&mut line), &mut version)?;
                }
            }
        }
        let ran_its_time = (due..due + GRACE).contains(&Instant::now());
        *resumed = ran_its_time.then(|| Resume { version, until: Some(due + GRACE) });
        Ok(())
    }

    async fn list(&self) -> Result<String, ApiError> {
        let (mut objects, started) = (Vec::new(), Instant::now());
        let earlier = self.store.before_list();
        let take = |item: &str| {
            self.mark_alive();
            objects.extend(Some(self.parse(item)?).filter(|object| self.filter.admits(object)));
            Ok(())
        };
        let version = self.api.pages(&self.url(&self.filter.for_list()), !self.filter.keeps_bodies(), take).await?;
        self.mark_alive();
        self.store.listed(objects, version.parse().unwrap_or(0), &earlier);
        self.health.lock().listed = started;
        Ok(version)
    }

    fn take(&self, line: &[u8], version: &mut String) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Versioned {
            metadata: Position,
        }
        let line = str::from_utf8(line).unwrap_or_default();
        let event: Event<'_> = serde_json::from_str(line).map_err(ApiError::unreadable)?;
        // The object is the event's only map, so its text needs no second pass.
        let inside = line.trim().strip_prefix('{').and_then(|line| line.strip_suffix('}')).unwrap_or_default();
        let json = inside.find('{').zip(inside.rfind('}')).and_then(|(start, end)| inside.get(start..=end));
        let json = json.ok_or_else(|| ApiError::Unavailable("an event has no object".into()))?;
        match event.r#type {
            "ADDED" | "MODIFIED" | "DELETED" => {
                let object = Cached::of_kind(event.object, json, &self.info, self.filter.keeps_bodies());
                let object = Arc::new(self.filter.reduce(object));
                let known_version = object.version;
                self.note(event.r#type, object);
                if known_version != 0 {
                    *version = known_version.to_string();
                    return Ok(());
                }
            }
            "ERROR" => {
                let status: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
                let code = status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
                return Err(ApiError::Refused(ApiStatus::parse(code, json.as_bytes())));
            }
            _ => {}
        }
        *version = serde_json::from_str::<Versioned>(json).map_err(ApiError::unreadable)?.metadata.resource_version;
        Ok(())
    }

    fn note(&self, change: &str, object: Arc<Cached>) {
        match self.filter.admits(&object) {
            false => self.store.watched_elsewhere(&object),
            true if change == "DELETED" => self.store.watched_gone(object),
            true => self.store.watched(object),
        }
    }

    fn mark_alive(&self) {
        let mut health = self.health.lock();
        *health = WatchHealth { listed: health.listed, ..WatchHealth::default() };
    }

    fn parse(&self, object: &str) -> Result<Arc<Cached>, ApiError> {
        let cached = Cached::parse(object, &self.info, self.filter.keeps_bodies()).map_err(ApiError::unreadable)?;
        Ok(self.filter.reduce(cached).into())
    }

    fn url(&self, filter: &Filter) -> Url {
        let url = Url::collection(&self.info, &self.namespace);
        match filter {
            Filter::Dependents(shard) => url.query("labelSelector", &shard.dependent_selector()),
            Filter::Named(name) => url.query("fieldSelector", &format!("metadata.name={name}")),
            Filter::InShard(_) | Filter::Selected(..) | Filter::Metadata => url,
        }
    }

    fn subject(&self) -> String {
        let place = if self.namespace.is_empty() { "the cluster" } else { &self.namespace };
        format!("{} in {place}", self.info.kind)
    }
}
