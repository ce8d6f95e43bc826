//! The conformance plugin. Those in the other languages do the same.

use std::time::{Duration, SystemTime};

use trimtab_sdk::{Context, Dependent, Error, Kind, Level, Output, Progress, Request, Result, Value, json};

const CONFIG_MAP: Kind = ("v1", "ConfigMap");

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
        _ => {}
    }
    cx.log(Level::Warning, "logged");
    cx.warning("Noted", text);
    let selected = [None, Some("".parse().unwrap()), "tier=web".parse().ok()]
        .map(|one| cx.select(("v1", "Secret"), None, one.as_ref()).map(names));
    cx.set_status(json!({"seen": {
        "dependents": names(cx.dependents(CONFIG_MAP)?),
        "references": names(cx.references(("v1", "Secret"))?),
        "config": cx.config::<Value>()?,
        "cause": format!("{:?}", cx.cause()),
        "got": (["a", "absent"].map(|name| cx.get::<Value>(CONFIG_MAP, None, name).is_ok_and(|found| found.is_some()))),
        "found": names(cx.find(("v1", "Secret"), None, "tier=web")?),
        "selected": selected.into_iter().collect::<Result<Value>>()?,
        "undeclared": cx.get::<Value>(("v1", "Pod"), None, "a").err().map(|error| error.reason().to_owned()),
    }}))?;
    let second = config_map("b", &spec["text"])?.ignore_field_drift("data.text").after(CONFIG_MAP, "a");
    Output::new().with(config_map("a", &spec["text"])?)?.with_all((spec["mode"] != "prune").then_some(second))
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

trimtab_sdk::export!(reconcile, finalize, validate = validate, mutate = mutate);
