//! Does what its parent's `spec` says, good or bad, and reports what it saw in `status.seen`.

mod requests;

use std::hint::black_box;
use std::time::Duration;

use serde::Deserialize;
use trimtab_sdk::{Context, Error, Eviction, Level, Output, Patch, Progress, Request, Result, Value, json};
use wasip2::sockets::network::{ErrorCode, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};

const ACCOUNT: (&str, &str) = ("v1", "ServiceAccount");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Script {
    steps: Vec<Step>,
    objects: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Step {
    Spin,
    SpinFor(u64),
    Panic(String),
    Trap,
    Overflow,
    Allocate(usize),
    /// Pads the output by this many bytes.
    Pad(usize),
    HostCalls(usize),
    ReadBytes(usize),
    Events(usize),
    Random(u32),
    Log(String),
    Warn(String),
    Fail(String),
    FailForGood(String),
    Wait(String),
    RequeueAfter(u64),
    SetParent(Value),
    SetStatusOnSuccess(Value),
    /// Patches the object of this version, kind and name with these fields, if it exists.
    Patch(String, String, String, Value),
    /// Evicts this many of the pods that the selector finds, the terminating ones included.
    Evict(String, usize),
    RemoveAnnotation(String),
    WriteErrors,
    /// Returns this in place of the objects if there is any write error.
    FallBack(Value),
    Gauge(String, Vec<(String, String)>, f64),
    Gauges(usize),
    Managed,
    Config,
    Cause,
    Asset(String),
    ServerVersion,
    /// Returns no objects unless this version and kind are served.
    NeedsKind(String, String),
    Dependents(String, String),
    References(String, String),
    Get(String, String, Option<String>, String),
    Find(String, String, Option<String>, String),
    /// Fails with every value of a Secret in the message.
    Leak(String),
    /// Waits while the ConfigMap of this name is missing.
    Await(String),
    /// Returns no objects unless the ServiceAccount of this name can be read.
    Needs(String),
    /// The same, for any that this selector finds.
    NeedsAny(String),
    /// Reports the answer, or the reason for which there is none.
    Send(requests::Request),
    /// Reports the answer, and fails without one.
    Require(requests::Request),
    /// Fails with the answer in the message.
    Quote(requests::Request),
    /// Returns no objects in this version.
    DropIn(String),
    ListFolders,
    ListEnvironment,
    /// To this port on loopback.
    Connect(u16),
    /// Inside one WASI call.
    Sleep(u64),
    Stderr(String),
    /// Sets a status that differs on every call.
    Timestamp,
    /// Puts the version into every object's `data`, and into the status.
    Version,
}

/// A built-in parent has no room in its `spec`, so its script is the Reconciler's `config`.
fn script(cx: &Context, parent: &Value, key: &str) -> Result<Option<Script>> {
    let config: Value = cx.config()?;
    let scripts =
        [&parent["spec"], &config].into_iter().map(|source| if key.is_empty() { source } else { &source[key] });
    let mut scripts = scripts.filter(|script| script.get("steps").or(script.get("objects")).is_some());
    Ok(scripts.next().map(Script::deserialize).transpose()?)
}

/// Tests make other versions of the module by changing the last byte of this text in the file.
fn version() -> &'static str {
    &black_box("probe-version-a")[14..]
}

/// Version `x` fails, `z` returns nothing, `l` labels its objects, `r` gives them a label that the server refuses, and
/// `m` labels them and returns one more.
fn reconcile(cx: &Context, parent: Value) -> Result<Output> {
    match version() {
        "x" => return Err(Error::new("Broken", "this version is broken")),
        "z" => return Ok(Output::new()),
        _ => {}
    }
    let mut script = script(cx, &parent, "")?.unwrap_or_default();
    if version() == "m" {
        let name = format!("{}-more", parent["metadata"]["name"].as_str().unwrap_or_default());
        script.objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}));
    }
    for object in script.objects.iter_mut().filter(|_| "lrm".contains(version())) {
        object["metadata"]["labels"]["version"] = version().replace('r', "not a label").into();
    }
    run(cx, script).map(|(output, _)| output)
}

/// Pending while its script waits or returns objects.
fn finalize(cx: &Context, parent: Value) -> Result<Progress> {
    let (output, pending) = run(cx, script(cx, &parent, "finalize")?.unwrap_or_default())?;
    Ok(if pending { Progress::Pending(output) } else { Progress::Done })
}

fn validate(cx: &Context, request: Request<Value>) -> Result<()> {
    run(cx, script(cx, &request.object, "validate")?.unwrap_or_default()).map(drop)
}

fn mutate(cx: &Context, request: Request<Value>) -> Result<Value> {
    let Some(script) = script(cx, &request.object, "mutate")? else { return Ok(json!({})) };
    run(cx, script)?;
    let is_new = request.old_object()?.is_none();
    Ok(json!({"spec": {"mutate": null, "mutated": [request.operation, request.user, is_new]}}))
}

fn run(cx: &Context, mut script: Script) -> Result<(Output, bool)> {
    let mut seen = Vec::new();
    for step in script.steps {
        match step {
            Step::Wait(why) => return Ok((Output::wait(why), true)),
            Step::Await(name) if cx.get::<Value>(("v1", "ConfigMap"), None, &name)?.is_none() => {
                return Ok((Output::wait(format!("no {name} yet")), true));
            }
            Step::Needs(name) if !matches!(cx.get::<Value>(ACCOUNT, None, &name), Ok(Some(_))) => {
                script.objects.clear()
            }
            Step::NeedsAny(selector) if cx.find::<Value>(ACCOUNT, None, &selector)?.is_empty() => {
                script.objects.clear()
            }
            Step::NeedsKind(version, kind) if !cx.serves((&version, &kind))? => script.objects.clear(),
            Step::DropIn(wanted) if wanted == version() => script.objects.clear(),
            Step::Version => {
                script.objects.iter_mut().for_each(|object| object["data"]["version"] = version().into());
                seen.push(version().into());
            }
            Step::Patch(version, kind, name, fields) => {
                if let Some(object) = cx.get::<Value>((&version, &kind), None, &name)? {
                    script.objects.push(json!(Patch::of(&object, fields)?));
                }
            }
            Step::Evict(selector, count) => {
                for pod in cx.find::<Value>(("v1", "Pod"), None, &selector)?.iter().take(count) {
                    script.objects.push(json!(Eviction::of(pod)?));
                }
            }
            Step::FallBack(object) if !cx.write_errors()?.is_empty() => script.objects = vec![object],
            Step::Pad(bytes) => script.objects[0]["status"] = json!({"padding": "x".repeat(bytes)}),
            step => seen.extend(perform(cx, step)?),
        }
    }
    if !seen.is_empty() {
        cx.set_status(json!({"seen": seen}))?;
    }
    let pending = !script.objects.is_empty();
    Ok((Output::new().with_all(script.objects)?, pending))
}

fn perform(cx: &Context, step: Step) -> Result<Option<Value>> {
    let names = |read: Result<Vec<Value>>| match read {
        Ok(objects) => objects.iter().map(|object| json!([object["metadata"]["name"], object["data"]])).collect(),
        Err(error) => json!(error.reason()),
    };
    Ok(Some(match step {
        Step::Managed => cx.managed::<Value>()?["metadata"].clone(),
        Step::WriteErrors => json!(cx.write_errors()?),
        Step::Config => cx.config()?,
        Step::Asset(name) => json!(String::from_utf8_lossy(&cx.asset(&name)?)),
        Step::ServerVersion => json!(cx.server_version()?),
        Step::Cause => json!(format!("{:?}", cx.cause())),
        Step::Random(bytes) => json!(cx.random(bytes).len()),
        Step::Dependents(version, kind) => names(cx.dependents((&version, &kind))),
        Step::References(version, kind) => names(cx.references((&version, &kind))),
        Step::Get(version, kind, namespace, name) => {
            names(cx.get((&version, &kind), namespace.as_deref(), &name).map(Vec::from_iter))
        }
        Step::Find(version, kind, namespace, selector) => {
            names(cx.find((&version, &kind), namespace.as_deref(), &selector))
        }
        Step::Send(request) => json!(request.send(cx).unwrap_or_else(|error| error.reason().into())),
        Step::Require(request) => json!(request.send(cx)?),
        Step::Quote(request) => return Err(Error::new("Quoted", request.send(cx)?)),
        Step::ListFolders => json!(wasip2::filesystem::preopens::get_directories().len()),
        Step::ListEnvironment => json!(wasip2::cli::environment::get_environment().len()),
        Step::Connect(port) => json!(connect(port).map_or_else(|error| error.name(), |()| "connected")),
        Step::Timestamp => json!(cx.random(8)),
        step => return act(cx, step).map(|()| None),
    }))
}

fn act(cx: &Context, step: Step) -> Result<()> {
    match step {
        Step::Spin => loop {
            black_box(());
        },
        Step::SpinFor(milliseconds) => {
            let end = cx.now() + Duration::from_millis(milliseconds);
            while cx.now() < end {
                (0..1_000_000).for_each(|turn| _ = black_box(turn));
            }
        }
        Step::Panic(message) => panic!("{message}"),
        Step::Sleep(milliseconds) => {
            wasip2::clocks::monotonic_clock::subscribe_duration(milliseconds * 1_000_000).block()
        }
        Step::Stderr(text) => _ = wasip2::cli::stderr::get_stderr().blocking_write_and_flush(text.as_bytes()),
        Step::Trap => std::process::abort(),
        Step::Overflow => _ = recurse(0),
        Step::Allocate(bytes) => _ = black_box(Vec::<u8>::with_capacity(bytes)),
        Step::HostCalls(count) => (0..count).for_each(|_| _ = cx.now()),
        Step::ReadBytes(bytes) => (0..bytes >> 16).for_each(|_| _ = cx.random(1 << 16)),
        Step::Events(count) => (0..count).for_each(|number| cx.event("Counted", &number.to_string())),
        Step::Log(message) => {
            cx.log(Level::Info, &format!("{message} ({:?}, config {})", cx.cause(), cx.config::<Value>()?))
        }
        Step::Warn(message) => cx.warning("Warned", &message),
        Step::Fail(message) => return Err(Error::new("Stumbled", message)),
        Step::FailForGood(message) => return Err(Error::terminal("GaveUp", message)),
        Step::RequeueAfter(milliseconds) => cx.requeue_after(Duration::from_millis(milliseconds)),
        Step::SetParent(fields) => cx.set_parent(fields)?,
        Step::SetStatusOnSuccess(status) => cx.set_status_on_success(status)?,
        Step::RemoveAnnotation(key) => cx.remove_annotation_on_success(&key),
        Step::Gauge(name, labels, value) => {
            cx.set_gauge(&name, &Vec::from_iter(labels.iter().map(|(key, value)| (&**key, &**value))), value)
        }
        Step::Gauges(count) => (0..count).for_each(|number| cx.set_gauge("many", &[("n", &number.to_string())], 1.0)),
        Step::Leak(name) => {
            let leaked = json!(cx.get::<Value>(("v1", "Secret"), None, &name)?.unwrap_or_default()["data"]).to_string();
            cx.log(Level::Info, &leaked);
            cx.warning("Leaked", &leaked);
            return Err(Error::new("Leaked", leaked));
        }
        _ => {}
    }
    Ok(())
}

fn connect(port: u16) -> Result<(), ErrorCode> {
    let socket = wasip2::sockets::tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4)?;
    let address = IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address: (127, 0, 0, 1) });
    socket.start_connect(&wasip2::sockets::instance_network::instance_network(), address)?;
    socket.subscribe().block();
    socket.finish_connect().map(drop)
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { depth }
}

trimtab_sdk::export!(reconcile, finalize, validate = validate, mutate = mutate);
