//! PostgreSQL with a password that is generated once and a volume that is kept, then a migration, then the application.

mod workloads;

use serde::Deserialize;
use sha2::{Digest, Sha256};
use trimtab_sdk::{
    Context, DeletionPolicy, Dependent, Error, Kind, Object, Output, Readiness, Result, Value, json, readiness,
};

const SECRET: Kind = ("v1", "Secret");
const CLAIM: Kind = ("v1", "PersistentVolumeClaim");
const SERVER: Kind = ("apps/v1", "StatefulSet");
const JOB: Kind = ("batch/v1", "Job");
/// Leaves room for suffixes in names of 63 characters.
const MAX_NAME: usize = 40;
/// The Jobs that have completed. They are noted on the volume, which is what they changed, and last as long as it does.
const MIGRATIONS: &str = "examples.trimtab.dev/migrations";
const REMEMBERED_MIGRATIONS: usize = 100;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Spec {
    /// An image of PostgreSQL.
    image: String,
    /// The size of the volume, such as 10Gi.
    storage: String,
    storage_class_name: Option<String>,
    application: Option<Application>,
}

/// It finds the database through the variables PGHOST, PGUSER and PGPASSWORD.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Application {
    image: String,
    /// A command that runs once in each new image, before that image is rolled out.
    migrate: Vec<String>,
    /// How many pods to start with.
    replicas: Option<u32>,
}

fn reconcile(cx: &Context, database: Object<Spec>) -> Result<Output> {
    let (name, spec) = (&database.metadata.name, &database.spec);
    if name.len() > MAX_NAME {
        return Err(Error::terminal("NameTooLong", format!("a Database's name has at most {MAX_NAME} characters")));
    }
    let claim: Option<Value> = cx.get(CLAIM, None, name)?;
    let noted = claim.as_ref().and_then(|claim| claim["metadata"]["annotations"][MIGRATIONS].as_str());
    let mut migrations: Vec<String> =
        noted.iter().flat_map(|noted| noted.split_whitespace()).map(String::from).collect();
    let output = match &spec.application {
        Some(application) => roll_out(cx, name, application, &mut migrations)?,
        None => Output::new(),
    };

    let mut volume = workloads::claim(name, spec);
    volume["metadata"]["annotations"][MIGRATIONS] =
        migrations[migrations.len().saturating_sub(REMEMBERED_MIGRATIONS)..].join(" ").into();
    // The volume comes second, so one without a password always means that the password was lost.
    let kept = [password(cx, name, claim.is_some())?, Dependent::new(volume)?.after(SECRET, name)];
    output
        .with_all(kept.map(|kept| kept.deletion_policy(DeletionPolicy::Retain)))?
        .with(Dependent::new(workloads::server(name, spec))?.after(SECRET, name))?
        .with(workloads::service(name))
}

/// Adds the application's migration to `migrations` once it has completed.
fn roll_out(cx: &Context, name: &str, application: &Application, migrations: &mut Vec<String>) -> Result<Output> {
    let digest = Sha256::digest(json!([application.image, application.migrate]).to_string());
    let job = format!("{name}-migrate-{}", &format!("{digest:x}")[..10]);
    let live: Option<Value> = cx.get(JOB, None, &job)?;
    let deployment = Dependent::new(workloads::deployment(name, application))?.ignore_field_drift("spec.replicas");
    if migrations.contains(&job) {
        return Output::new().with(deployment)?.with_all(live.map(|_| Dependent::held(JOB, &job)));
    }
    if live.is_some_and(|live| readiness(&live) == Readiness::Ready) {
        migrations.push(job.clone());
    }
    // Until then the old Deployment runs on as it is.
    let migration = Dependent::new(workloads::job(name, &job, application))?.after(SERVER, name);
    Output::new().with(migration)?.with(deployment.after(JOB, &job))
}

fn password(cx: &Context, name: &str, has_volume: bool) -> Result<Dependent> {
    let stored = cx.get::<Value>(SECRET, None, name)?.and_then(|secret| secret["data"].get("password").cloned());
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
    match stored {
        Some(stored) => secret["data"]["password"] = stored,
        None if has_volume => {
            let advice = "restore it, or delete the PersistentVolumeClaim to start afresh";
            return Err(Error::terminal(
                "PasswordLost",
                format!("the volume exists, but Secret/{name} has no password; {advice}"),
            ));
        }
        None => {
            secret["stringData"]["password"] =
                String::from_iter(cx.random(24).iter().map(|byte| format!("{byte:02x}"))).into()
        }
    }
    // Even a call that works from a stale cache cannot replace it.
    Ok(Dependent::new(secret)?.ignore_field_drift("data.password"))
}

trimtab_sdk::export!(reconcile);

#[test]
fn the_crd_is_current() -> Result<()> {
    let crd = trimtab_sdk::Crd::new::<Spec, ()>(("examples.trimtab.dev/v1", "Database"), "databases");
    crd.keep_in("../../examples/database/crd.yaml")
}
