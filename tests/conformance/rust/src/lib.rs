//! The conformance plugin. Those in the other languages do the same.

use std::io::BufRead;
use std::time::{Duration, SystemTime};

use trimtab_sdk::{Condition, Context, DeletionPolicy, Dependent, Error, Eviction, Kind, Level, Output, Patch};
use trimtab_sdk::{Progress, Readiness, Request, Result, Value, json, readiness};

const CONFIG_MAP: Kind = ("v1", "ConfigMap");
const SECRET: Kind = ("v1", "Secret");

fn config_map(name: &str, text: &Value) -> Result<Dependent> {
    Dependent::new(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}}))
}

fn names(objects: Vec<Value>) -> Value {
    objects.iter().map(|object| object["metadata"]["name"].clone()).collect()
}

fn reconcile(cx: &Context, parent: Value) -> Result<Output> {
    let (spec, text) = (&parent["spec"], parent["spec"]["text"].as_str().unwrap_or_default());
    match spec["mode"].as_str() {
        Some("fail") => return Err(Error::terminal("Refused", text)),
        Some("crash") => panic!("{text}"),
        Some("wait") => return Ok(Output::wait(text)),
        Some("chance") => {
            let now = cx.now().duration_since(SystemTime::UNIX_EPOCH)?.as_secs();
            cx.set_status(json!({"seen": {"now": now, "random": cx.random(8)}}))?;
            return Ok(Output::new());
        }
        Some("count") => {
            let count = cx.managed::<Value>()?["status"]["count"].as_u64().unwrap_or(0);
            cx.set_status(json!({"count": 3.min(count + 1)}))?;
            cx.requeue_after(Duration::from_millis(100));
            return Ok(Output::new());
        }
        Some("spin") => {
            cx.watchdog(Duration::from_millis(50), "spinning");
            loop {
                std::hint::black_box(());
            }
        }
        Some("tour") => return tour(cx, spec),
        Some("generate") => return generate(cx),
        Some("refused") => return refused(cx),
        Some("patch") => return patch(cx),
        Some("request") => return request(cx, text),
        _ => {}
    }
    cx.log(Level::Warning, "logged");
    cx.warning("Noted", text);
    let selected = [None, Some("".parse().unwrap()), "tier=web".parse().ok()]
        .map(|one| cx.select(SECRET, None, one.as_ref()).map(names));
    cx.set_status(json!({"seen": {
        "dependents": names(cx.dependents(CONFIG_MAP)?),
        "references": names(cx.references(SECRET)?),
        "config": cx.config::<Value>()?,
        "cause": format!("{:?}", cx.cause()),
        "got": (["a", "absent"].map(|name| cx.get::<Value>(CONFIG_MAP, None, name).is_ok_and(|found| found.is_some()))),
        "found": names(cx.find(SECRET, None, "tier=web")?),
        "selected": selected.into_iter().collect::<Result<Value>>()?,
        "undeclared": cx.get::<Value>(("v1", "Service"), None, "a").err().map(|error| error.reason().to_owned()),
    }}))?;
    let second = config_map("b", &spec["text"])?.ignore_field_drift("data.text").after(CONFIG_MAP, "a");
    Output::new().with(config_map("a", &spec["text"])?)?.with_all((spec["mode"] != "prune").then_some(second))
}

fn tour(cx: &Context, spec: &Value) -> Result<Output> {
    let objects = spec["judge"].as_array().map_or(&[][..], Vec::as_slice);
    let judged = objects.iter().map(|object| match readiness(object) {
        Readiness::Ready => "Ready".into(),
        Readiness::Pending(why) => format!("Pending: {why}"),
        Readiness::Failed(why) => format!("Failed: {why}"),
    });
    let instructed = config_map("i", &json!("x"))?
        .ignore_field_drift("data.a")
        .ignore_field_drift("data.b")
        .ignore_field("data.c")
        .additive_members("metadata.finalizers")
        .after(("batch/v1", "Job"), "migrate")
        .stage(-2)
        .run("first")
        .deletion_policy(DeletionPolicy::WithParent);
    cx.set_status(json!({
        "conditions": [Condition::new("Toured", true, "Done", "all was seen")],
        "seen": {
            "asset": String::from_utf8(cx.asset("note")?)?,
            "noAsset": cx.asset("absent").err().map(|error| error.reason().to_owned()),
            "keepsDependents": cx.keeps_dependents(),
            "version": cx.server_version()?.starts_with("v1."),
            "apps": cx.api_versions()?.contains(&"apps/v1".into()),
            "serves": [cx.serves(("apps/v1", "Deployment"))?, cx.serves(("apps/v1", "Nothing"))?],
            "readiness": Vec::from_iter(judged),
            "condition": (["Good", "Bad", "Absent"].map(|kind| Condition::of(&spec["source"], kind).map(|found| found.is_true()))),
            "copy": Dependent::copy_of(&spec["source"])?.named("copy").in_namespace("elsewhere"),
            "instructed": json!(instructed)["metadata"]["annotations"],
            "held": Dependent::held(("batch/v1", "Job"), "done"),
        },
    }))?;
    cx.set_status_on_success(json!({"succeeded": true}))?;
    cx.remove_annotation_on_success("example.com/trigger");
    cx.set_gauge("conformance", &[("part", "tour")], 1.5);
    cx.event("Toured", "normally");
    Ok(Output::new())
}

fn generate(cx: &Context) -> Result<Output> {
    let mut secret = Dependent::new(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "generated"}}))?;
    let value = secret.generate_once(cx, "the.key", || Ok(cx.random(16)))?;
    cx.set_status(json!({"seen": {"length": value.len()}}))?;
    Output::new().with(secret)
}

fn refused(cx: &Context) -> Result<Output> {
    let errors = cx.write_errors()?.into_iter().map(|one| json!([one.kind, one.name, one.reason, one.current]));
    cx.set_status(json!({"seen": {"errors": Vec::from_iter(errors)}}))?;
    Output::new().with(config_map("Bad", &json!("x"))?)
}

fn patch(cx: &Context) -> Result<Output> {
    let labels = json!({"metadata": {"labels": {"patched": "yes"}}});
    let secret = cx.get::<Value>(SECRET, None, "other")?;
    let patch =
        secret.map(|secret| Patch::of(secret, labels)).transpose()?.map(|patch| patch.after(CONFIG_MAP, "first"));
    let eviction = cx.get::<Value>(("v1", "Pod"), None, "victim")?.map(Eviction::of).transpose()?;
    Output::new().with(config_map("first", &json!("x"))?)?.with_all(patch)?.with_all(eviction)
}

fn request(cx: &Context, text: &str) -> Result<Output> {
    let (api, shell) = (cx.endpoint("api"), cx.endpoint("shell").at("db-0"));
    let looked = api.http("GET", "/look").header("x-asked", "yes").query()?;
    let answered = looked.headers.iter().find(|(name, _)| name == "x-answered").map(|(_, value)| value.clone());
    let done = api.http("POST", "/do").json(json!({"n": 1}))?.act()?;
    let mut line = cx.endpoint("line").at("db-0").connection();
    let (mut pong, mut stored) = (String::new(), String::new());
    line.query("PING\n")?;
    line.read_line(&mut pong)?;
    line.act("SET\n")?;
    line.read_line(&mut stored)?;
    let (status, copied) = (shell.command("status").query()?, shell.command("copy").stdin(text).act()?);
    cx.set_status(json!({"seen": {
        "looked": [looked.status, answered, looked.json::<Value>()?],
        "done": done.success().err().map(|error| json!([error.reason(), error.is_terminal()])),
        "lines": [pong, stored],
        "status": [status.code, String::from_utf8(status.stdout)?, String::from_utf8(status.stderr)?],
        "copied": String::from_utf8(copied.stdout)?,
        "ungranted": cx.endpoint("absent").http("GET", "/").query().err().map(|error| error.reason().to_owned()),
    }}))?;
    Ok(Output::new())
}

fn finalize(cx: &Context, parent: Value) -> Result<Progress> {
    if parent["spec"]["mode"] == "release" {
        return Ok(Progress::Done);
    }
    Ok(Progress::Pending(Output::new().with(config_map("a", &json!(format!("{:?}", cx.cause())))?)?))
}

fn validate(_: &Context, request: Request<Value>) -> Result<()> {
    match request.object["spec"]["mode"].as_str() {
        Some("deny") => Err(Error::new("Denied", format!("no {}", request.operation))),
        _ => Ok(()),
    }
}

fn mutate(_: &Context, _: Request<Value>) -> Result<Value> {
    Ok(json!({"spec": {"mutated": true}}))
}

fn convert(mut object: Value, api_version: &str) -> Result<Value> {
    if object["spec"]["mode"] == "deny" {
        return Err(Error::new("Denied", format!("no {api_version}")));
    }
    object["apiVersion"] = api_version.into();
    if object["spec"].is_object() {
        object["spec"]["convertedTo"] = api_version.into();
    }
    Ok(object)
}

trimtab_sdk::export!(reconcile, finalize, validate = validate, mutate = mutate, convert = convert);
