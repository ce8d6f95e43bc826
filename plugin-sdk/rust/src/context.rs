use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::glue::{self, types};
use crate::{Error, Result, Selector, WriteError};

/// The host, for the length of one call.
///
/// Whatever is read through it, a miss too, triggers another call when it changes.
pub struct Context(
    pub(crate) Host<glue::Context>,
    /// The Secrets and keys of the values that were generated once.
    pub(crate) RefCell<Vec<(String, String)>>,
);

pub(crate) enum Host<Handle> {
    Real(ManuallyDrop<Handle>),
    #[cfg(not(target_arch = "wasm32"))]
    Fake(std::rc::Rc<crate::testing::Fake>),
}

/// The fake has the methods of the generated handles.
macro_rules! on_host {
    ($holder:expr, $($call:tt)*) => {
        match &$holder.0 {
            $crate::context::Host::Real(host) => host.$($call)*,
            #[cfg(not(target_arch = "wasm32"))]
            $crate::context::Host::Fake(host) => host.$($call)*,
        }
    };
}
pub(crate) use on_host;

/// An `apiVersion` and a `kind`: `("apps/v1", "Deployment")`.
pub type Kind<'a> = (&'a str, &'a str);

/// Why the plugin is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The parent exists, and it or something around it may have changed.
    Changed,
    /// The parent is being deleted, or is gone.
    Deleted,
    /// The parent no longer matches the Reconciler's selectors.
    Unmatched,
    /// A cause that is newer than this SDK.
    Other,
}

/// The level of a line in the host's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

impl Level {
    pub(crate) fn wire(self) -> types::Level {
        match self {
            Self::Debug => types::Level::Debug,
            Self::Info => types::Level::Info,
            Self::Warning => types::Level::Warning,
            Self::Error => types::Level::Error,
        }
    }
}

pub(crate) fn read_config<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|error| Error::terminal("InvalidConfig", format!("cannot read plugin.config: {error}")))
}

pub(crate) fn required_asset(name: &str, found: Option<Vec<u8>>) -> Result<Vec<u8>> {
    found.ok_or_else(|| Error::terminal("InvalidConfig", format!("plugin.assets has no {name}")))
}

impl Context {
    /// Why the plugin is called.
    pub fn cause(&self) -> Cause {
        match on_host!(self, cause()).as_str() {
            "Changed" => Cause::Changed,
            "Deleted" => Cause::Deleted,
            "Unmatched" => Cause::Unmatched,
            _ => Cause::Other,
        }
    }

    /// The Reconciler's `plugin.config`.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        read_config(&on_host!(self, config()))
    }

    /// A file of the Reconciler's `plugin.assets`. A folder is a tar archive.
    pub fn asset(&self, name: &str) -> Result<Vec<u8>> {
        required_asset(name, on_host!(self, asset(name)))
    }

    /// Whether the parent's deletion leaves its dependents: it is retained, or deleted with `--cascade=orphan`.
    pub fn keeps_dependents(&self) -> bool {
        on_host!(self, keeps_dependents())
    }

    /// The API server's version, such as `v1.34.3`.
    pub fn server_version(&self) -> Result<String> {
        on_host!(self, server_version()).map_err(read_error)
    }

    /// All that the API server serves, such as `apps/v1`.
    pub fn api_versions(&self) -> Result<Vec<String>> {
        on_host!(self, api_versions()).map_err(read_error)
    }

    /// Whether the API server serves this kind in this version.
    pub fn serves(&self, (api_version, kind): Kind<'_>) -> Result<bool> {
        Ok(on_host!(self, kinds(api_version)).map_err(read_error)?.iter().any(|served| served == kind))
    }

    /// The fields of the parent that this plugin has set, ready to change and give to [`Context::set_parent`].
    #[track_caller]
    pub fn managed<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&on_host!(self, managed()))?)
    }

    /// This parent's live dependents of one kind, by namespace and name.
    #[track_caller]
    pub fn dependents<T: DeserializeOwned>(&self, kind: Kind<'_>) -> Result<Vec<T>> {
        parse(on_host!(self, dependents(&wire(kind))))
    }

    /// The objects that the parent names at the reference's `nameFieldPath`, if they exist.
    #[track_caller]
    pub fn references<T: DeserializeOwned>(&self, kind: Kind<'_>) -> Result<Vec<T>> {
        parse(on_host!(self, references(&wire(kind))))
    }

    /// One object. No namespace means the parent's, or cluster scope.
    #[track_caller]
    pub fn get<T: DeserializeOwned>(&self, kind: Kind<'_>, namespace: Option<&str>, name: &str) -> Result<Option<T>> {
        Ok(parse(on_host!(self, get(&wire(kind), namespace, name)).map(Vec::from_iter))?.pop())
    }

    /// The objects that match a label selector such as `tier in (web, db)`. The namespace `*` is all that are granted.
    #[track_caller]
    pub fn find<T: DeserializeOwned>(&self, kind: Kind<'_>, namespace: Option<&str>, selector: &str) -> Result<Vec<T>> {
        parse(on_host!(self, find(&wire(kind), namespace, selector)))
    }

    /// [`Context::find`] with a selector from a parent. An absent one selects nothing, and `{}` everything.
    #[track_caller]
    pub fn select<T: DeserializeOwned>(
        &self,
        kind: Kind<'_>,
        namespace: Option<&str>,
        selector: Option<&Selector>,
    ) -> Result<Vec<T>> {
        let Some(selector) = selector else { return Ok(Vec::new()) };
        self.find(kind, namespace, &selector.to_text().map_err(|fault| Error::terminal("InvalidSelector", fault))?)
    }

    /// Sets all the fields that the plugin manages on the parent, even if the call then fails.
    ///
    /// Not calling it leaves them as they are, and `{}` withdraws them.
    pub fn set_parent(&self, fields: impl Serialize) -> Result<()> {
        on_host!(self, set_parent(&serde_json::to_string(&fields)?));
        Ok(())
    }

    /// [`Context::set_parent`] with `status` as the only field.
    pub fn set_status(&self, status: impl Serialize) -> Result<()> {
        self.set_parent(std::collections::BTreeMap::from([("status", status)]))
    }

    /// Sets fields of the status that are stored only once every write of this call's output has worked.
    ///
    /// They are apart from those of [`Context::set_status`], and stay until another call of this has that effect. The
    /// host may stop between the writes and the status, so the next call must be able to return the same objects.
    pub fn set_status_on_success(&self, status: impl Serialize) -> Result<()> {
        on_host!(self, set_status_on_success(&serde_json::to_string(&status)?));
        Ok(())
    }

    /// Takes an annotation off the parent once every write of this call has worked, the status included.
    ///
    /// It stays if someone has given it another value since this call began. `resource.writable` must cover it.
    pub fn remove_annotation_on_success(&self, key: &str) {
        on_host!(self, remove_annotation_on_success(key));
    }

    /// Why dependents, patches or evictions of earlier outputs were not written.
    ///
    /// An error stays until the same write works or the parent is edited, so an output that falls back on something else
    /// keeps doing so. A host that restarts has none.
    pub fn write_errors(&self) -> Result<Vec<WriteError>> {
        Ok(serde_json::from_str(&on_host!(self, write_errors()))?)
    }

    /// Sets a gauge, which the host exports as `trimtab_custom_<name>` until a call for this parent does not set it.
    pub fn set_gauge(&self, name: &str, labels: &[(&str, &str)], value: f64) {
        let labels = Vec::from_iter(labels.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())));
        on_host!(self, set_gauge(name, &labels, value));
    }

    /// Records a Normal Event on the parent.
    pub fn event(&self, reason: &str, message: &str) {
        on_host!(self, event(false, reason, message));
    }

    /// Records a Warning Event on the parent.
    pub fn warning(&self, reason: &str, message: &str) {
        on_host!(self, event(true, reason, message));
    }

    /// Asks for another call. The shortest delay wins.
    pub fn requeue_after(&self, delay: Duration) {
        on_host!(self, requeue_after(delay.as_millis().try_into().unwrap_or(u64::MAX)));
    }

    /// Writes a line to the host's log.
    pub fn log(&self, level: Level, message: &str) {
        on_host!(self, log(level.wire(), message));
    }

    /// Ends the call if it computes for this much longer, and says what it was `doing`. Zero lifts that.
    pub fn watchdog(&self, limit: Duration, doing: &str) {
        on_host!(self, watchdog(limit.as_millis().try_into().unwrap_or(u64::MAX), doing));
    }

    /// The time. `SystemTime::now` panics on `wasm32-unknown-unknown`.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(on_host!(self, now()))
    }

    /// Secure random bytes.
    pub fn random(&self, bytes: u32) -> Vec<u8> {
        on_host!(self, random(bytes))
    }
}

fn wire((api_version, kind): Kind<'_>) -> types::Kind {
    types::Kind { api_version: api_version.into(), kind: kind.into() }
}

fn read_error(error: types::ReadError) -> Error {
    Error::new(error.reason, error.message)
}

#[track_caller]
fn parse<T: DeserializeOwned>(read: Result<Vec<String>, types::ReadError>) -> Result<Vec<T>> {
    let objects = read.map_err(read_error)?;
    Ok(objects.iter().map(|json| serde_json::from_str(json)).collect::<Result<_, _>>()?)
}
