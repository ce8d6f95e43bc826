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
/// On the Secret, once there has been a volume.
const HAS_VOLUME: &str = "examples.trimtab.dev/has-volume";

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
    let secret: Option<Value> = cx.get(SECRET, None, name)?;
    let (claim, is_own) = volume(cx, name, secret.as_ref())?;
    let noted = claim.as_ref().and_then(|claim| claim["metadata"]["annotations"][MIGRATIONS].as_str());
    let mut migrations: Vec<String> =
        noted.iter().flat_map(|noted| noted.split_whitespace()).map(String::from).collect();
    let output = match &spec.application {
        Some(application) => roll_out(cx, name, application, &mut migrations)?,
        None => Output::new(),
    };
    // It starts only on a claim that is seen to be ours, since another may get in ahead of the one below.
    let server = if is_own {
        Dependent::new(workloads::server(name, spec))?.after(SECRET, name)
    } else {
        Dependent::held(SERVER, name)
    };

    let mut volume = workloads::claim(name, spec);
    volume["metadata"]["annotations"][MIGRATIONS] =
        migrations[migrations.len().saturating_sub(REMEMBERED_MIGRATIONS)..].join(" ").into();
    // The volume comes second, so one without a password always means that the password was lost.
    let kept = [password(cx, name, secret, claim.is_some())?, Dependent::new(volume)?.after(SECRET, name)];
    output
        .with_all(kept.map(|kept| kept.deletion_policy(DeletionPolicy::Retain)))?
        .with(server)?
        .with(workloads::service(name))
}

/// The claim of the Database's name, and whether it is the Database's own yet.
fn volume(cx: &Context, name: &str, secret: Option<&Value>) -> Result<(Option<Value>, bool)> {
    let is_named = |object: &Value| object["metadata"]["name"] == name;
    if let Some(own) = cx.dependents::<Value>(CLAIM)?.into_iter().find(is_named) {
        return Ok((Some(own), true));
    }
    let has_had_one = secret.is_some_and(|secret| secret["metadata"]["annotations"][HAS_VOLUME] == "true")
        || cx.dependents::<Value>(SERVER)?.iter().any(is_named);
    let is_offered = |claim: &Value| {
        claim["metadata"]["annotations"]["trimtab.dev/adopt"]
            .as_str()
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    };
    let hand_over = "with the annotation trimtab.dev/adopt: \"true\"";
    match cx.get::<Value>(CLAIM, None, name)? {
        Some(claim) if is_offered(&claim) => Ok((Some(claim), false)),
        Some(_) => Err(Error::terminal(
            "VolumeNotOwned",
            format!(
                "PersistentVolumeClaim/{name} is not this Database's; choose another name, or hand it over {hand_over}"
            ),
        )),
        None if has_had_one => Err(Error::terminal(
            "VolumeLost",
            format!(
                "PersistentVolumeClaim/{name} is gone; restore it {hand_over}, or delete the StatefulSet and the Secret to start empty"
            ),
        )),
        None => Ok((None, false)),
    }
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

fn password(cx: &Context, name: &str, live: Option<Value>, has_volume: bool) -> Result<Dependent> {
    let stored = live.and_then(|secret| secret["data"].get("password").cloned());
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
    if has_volume {
        secret["metadata"]["annotations"][HAS_VOLUME] = "true".into();
    }
    match stored {
        Some(stored) => secret["data"]["password"] = stored,
        None if has_volume => {
            let advice = "restore it with the annotation trimtab.dev/adopt: \"true\"";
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
