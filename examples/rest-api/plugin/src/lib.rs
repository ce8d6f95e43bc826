//! Keeps a monitor at `/monitors/<name>` for each Monitor. The API's fields are those of the spec.

use trimtab_sdk::external::{Comparator, Description, External, Observed, Session, encode};
use trimtab_sdk::{Object, Result, Value};

struct Monitor;

fn path(spec: &Value) -> String {
    format!("/monitors/{}", encode(spec["name"].as_str().unwrap_or_default()))
}

impl External for Monitor {
    type Identity = Value;
    type Spec = Value;

    fn describe() -> Description {
        Description::identified_by(&["spec.name"])
            .immutable(&["spec.region"])
            .late_initialized(&["spec.schedule.seconds"])
            .compare("spec.expect", Comparator::Document)
    }

    fn observe(session: &Session, target: Object<Value>) -> Result<Option<Observed<Value>>> {
        match session.request("api", "GET", &path(&target.spec)).send()? {
            response if response.status == 404 => Ok(None),
            response => Ok(Some(Observed { spec: response.json()?, status: Value::Null })),
        }
    }

    fn create(session: &Session, target: Object<Value>) -> Result<Value> {
        session.request("api", "POST", "/monitors").json(&target.spec)?.send()?.success().map(|_| Value::Null)
    }

    fn update(session: &Session, target: Object<Value>, _: Value) -> Result<()> {
        session.request("api", "PUT", &path(&target.spec)).json(&target.spec)?.send()?.success().map(drop)
    }

    fn delete(session: &Session, target: Object<Value>) -> Result<()> {
        session.request("api", "DELETE", &path(&target.spec)).send()?.success().map(drop)
    }
}

trimtab_sdk::export!(external = Monitor);

#[test]
fn only_a_404_means_that_there_is_no_monitor() {
    let scene = |status| {
        trimtab_sdk::testing::Scene::new(trimtab_sdk::json!({"metadata": {}, "spec": {"name": "a/b"}}))
            .service(move |_, path, _| (if path == "/monitors/a%2Fb" { status } else { 400 }, "{}".into()))
    };
    assert!(scene(404).call_external(Monitor::observe).unwrap().is_none());
    assert!(!scene(503).call_external(Monitor::observe).unwrap_err().is_terminal());
}
