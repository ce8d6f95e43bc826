//! Sends each `[endpoint, method, path, header]` of its config, and reports what came of it in `status.seen`.

use trimtab_sdk::external::{Description, External, Observed, Session};
use trimtab_sdk::{Error, Object, Result, Value, json};

struct Caller;

fn refuse<T>() -> Result<T> {
    Err(Error::terminal("ReadOnly", "this plugin only observes"))
}

impl External for Caller {
    type Identity = Value;
    type Spec = Value;

    fn describe() -> Description {
        Description::identified_by(&[])
    }

    fn observe(session: &Session, _: Object<Value>) -> Result<Option<Observed<Value>>> {
        let send = |[endpoint, method, path, header]: [String; 4]| match session
            .request(&endpoint, &method, &path)
            .header(&header, "x")
            .send()
        {
            Ok(response) => format!("{} {}", response.status, String::from_utf8_lossy(&response.body)),
            Err(error) => error.reason().into(),
        };
        let seen: Vec<_> = session.config::<Vec<[String; 4]>>()?.into_iter().map(send).collect();
        Ok(Some(Observed { spec: json!({}), status: json!({"seen": seen}) }))
    }

    fn create(_: &Session, _: Object<Value>) -> Result<Value> {
        refuse()
    }

    fn update(_: &Session, _: Object<Value>, _: Value) -> Result<()> {
        refuse()
    }

    fn delete(_: &Session, _: Object<Value>) -> Result<()> {
        refuse()
    }
}

trimtab_sdk::export!(external = Caller);
