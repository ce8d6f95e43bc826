//! Runs a Job on a cron schedule, and keeps the last few that have ended.

mod cron;
mod versions;

use jiff::Timestamp;
use serde::Deserialize;
use trimtab_sdk::{Context, Dependent, Error, Kind, Output, Result, Value, json};

use crate::cron::Cron;

const JOB: Kind = ("batch/v1", "Job");

#[derive(Deserialize)]
struct Schedule {
    metadata: Value,
    spec: Spec,
    #[serde(default)]
    status: Value,
}

/// The CRD has the defaults too.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    schedule: Value,
    time_zone: Option<String>,
    #[serde(default)]
    concurrency_policy: Policy,
    #[serde(default)]
    suspend: bool,
    starting_deadline_seconds: Option<i64>,
    successful_jobs_history_limit: Option<usize>,
    failed_jobs_history_limit: Option<usize>,
    job_template: Value,
}

#[derive(Default, Deserialize, PartialEq)]
enum Policy {
    #[default]
    Allow,
    Forbid,
    Replace,
}

/// A Job. Its name ends in the minute that it is for, so that no time runs twice.
struct Run {
    name: String,
    time: Timestamp,
    /// `Complete` or `Failed`.
    end: Option<&'static str>,
}

impl Run {
    fn of(job: &Value) -> Option<Self> {
        let name = job["metadata"]["name"].as_str()?;
        let minute: i64 = name.rsplit('-').next()?.parse().ok()?;
        let conditions = job["status"]["conditions"].as_array();
        let has =
            |end: &&str| conditions.into_iter().flatten().any(|one| one["type"] == *end && one["status"] == "True");
        let time = Timestamp::from_second(minute.checked_mul(60)?).ok()?;
        Some(Self { name: name.into(), time, end: ["Complete", "Failed"].into_iter().find(has) })
    }
}

fn reconcile(cx: &Context, Schedule { metadata, spec, status }: Schedule) -> Result<Output> {
    let cron = Cron::new(&versions::expression(&spec.schedule), spec.time_zone.as_deref().unwrap_or("UTC"));
    let cron = cron.map_err(|fault| Error::terminal("InvalidSchedule", fault))?;
    let (now, time) = (Timestamp::try_from(cx.now())?, |text: &Value| text.as_str()?.parse::<Timestamp>().ok());
    let mut runs = Vec::from_iter(cx.dependents(JOB)?.iter().filter_map(Run::of));
    runs.sort_by_key(|run| std::cmp::Reverse(run.time));

    // The Jobs count too, since the host may have stopped before it stored the status.
    let recorded = time(&status["lastScheduleTime"]);
    let last = recorded.max(runs.first().map(|run| run.time));
    let since = last.or(time(&metadata["creationTimestamp"])).unwrap_or(now);
    let mut due = cron.latest(now).filter(|due| *due > since && !spec.suspend);
    let is_late = |due: &mut Timestamp| {
        spec.starting_deadline_seconds.is_some_and(|most| now.as_second() - due.as_second() > most)
    };
    if let Some(missed) = due.take_if(is_late) {
        cx.warning("MissedSchedule", &format!("the run of {missed} did not start within startingDeadlineSeconds"));
    }
    match spec.concurrency_policy {
        Policy::Forbid if runs.iter().any(|run| run.end.is_none()) => due = None,
        Policy::Replace if due.is_some() => runs.retain(|run| run.end.is_some()),
        _ => {}
    }
    for (end, limit) in [
        ("Complete", spec.successful_jobs_history_limit.unwrap_or(3)),
        ("Failed", spec.failed_jobs_history_limit.unwrap_or(1)),
    ] {
        let mut count = 0;
        runs.retain(|run| {
            count += usize::from(run.end == Some(end));
            // One that the status does not know of yet would run again.
            run.end != Some(end) || count <= limit || Some(run.time) > recorded
        });
    }

    let next = cron.next(now).filter(|_| !spec.suspend);
    let mut report =
        json!({"active": Vec::from_iter(runs.iter().filter(|run| run.end.is_none()).map(|run| &run.name))});
    if let Some(next) = next {
        report["nextScheduleTime"] = next.to_string().into();
        cx.requeue_after(next.duration_since(now).unsigned_abs());
    }
    cx.set_status(report)?;
    // While the Job is refused, as by a quota, this is not stored, and the run stays due.
    if let Some(last) = due.or(last) {
        cx.set_status_on_success(json!({"lastScheduleTime": last.to_string()}))?;
    }
    let job = due.map(|due| job(metadata["name"].as_str().unwrap_or_default(), due, &spec.job_template));
    Output::new().with_all(runs.iter().map(|run| Dependent::held(JOB, &run.name)))?.with_all(job)
}

fn job(schedule: &str, time: Timestamp, template: &Value) -> Value {
    let mut metadata = json!({"name": format!("{schedule}-{}", time.as_second() / 60)});
    for map in ["labels", "annotations"].into_iter().filter(|map| template["metadata"][map].is_object()) {
        metadata[map] = template["metadata"][map].clone();
    }
    metadata["annotations"]["batch.kubernetes.io/cronjob-scheduled-timestamp"] = time.to_string().into();
    json!({"apiVersion": JOB.0, "kind": JOB.1, "metadata": metadata, "spec": template["spec"]})
}

trimtab_sdk::export!(reconcile, convert = versions::convert);

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use trimtab_sdk::testing::Scene;

    use super::*;

    /// It runs every ten minutes, and it is 30 seconds past minute 50. Each Job is a minute and how it has ended.
    fn scene(more: Value, last_minute: i64, jobs: &[(i64, &str)]) -> Scene {
        let mut spec = json!({"schedule": "*/10 * * * *", "jobTemplate": {"spec": {}}});
        spec.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
        let status = json!({"lastScheduleTime": Timestamp::from_second(last_minute * 60).unwrap().to_string()});
        let scene = Scene::new(json!({"metadata": {"name": "s"}, "spec": spec, "status": status}));
        jobs.iter().fold(scene.at(SystemTime::UNIX_EPOCH + Duration::from_secs(50 * 60 + 30)), |scene, (minute, end)| {
            let status = json!({"conditions": [{"type": end, "status": "True"}]});
            scene.dependent(json!({"apiVersion": JOB.0, "kind": JOB.1, "metadata": {"name": format!("s-{minute}")}, "status": status}))
        })
    }

    #[test]
    fn which_jobs_start_and_which_stay() {
        let (done, failed, policy) = ("Complete", "Failed", |name| json!({"concurrencyPolicy": name}));
        for (case, spec, last, jobs, wanted) in [
            ("only the latest of those missed", json!({}), 0, &[][..], "+s-50"),
            ("it has run", json!({}), 50, &[], ""),
            ("the status is behind", json!({"successfulJobsHistoryLimit": 0}), 40, &[(50, done)], "s-50"),
            ("allow", policy("Allow"), 40, &[(40, "")], "s-40 +s-50"),
            ("forbid", policy("Forbid"), 40, &[(40, "")], "s-40"),
            ("forbid, and it has ended", policy("Forbid"), 40, &[(40, failed)], "s-40 +s-50"),
            ("replace", policy("Replace"), 40, &[(30, done), (40, "")], "s-30 +s-50"),
            ("replace, with none due", policy("Replace"), 50, &[(50, "")], "s-50"),
            ("suspended", json!({"suspend": true}), 40, &[(40, "")], "s-40"),
            ("in time", json!({"startingDeadlineSeconds": 30}), 40, &[], "+s-50"),
            ("too late", json!({"startingDeadlineSeconds": 29}), 40, &[], ""),
            (
                "history",
                json!({}),
                50,
                &[(0, done), (10, failed), (20, done), (30, failed), (40, done), (50, done)],
                "s-50 s-40 s-30 s-20",
            ),
        ] {
            let shown = |job: &Value| {
                format!("{}{}", if job["spec"].is_null() { "" } else { "+" }, job["metadata"]["name"].as_str().unwrap())
            };
            let objects = scene(spec, last, jobs).call(reconcile).unwrap().objects();
            assert_eq!(Vec::from_iter(objects.iter().map(shown)).join(" "), wanted, "{case}");
        }
    }

    #[test]
    fn it_wakes_for_the_next_run_and_tells_of_one_that_it_missed() {
        let scene = scene(json!({"startingDeadlineSeconds": 10}), 40, &[]);
        scene.call(reconcile).unwrap();
        let effects = scene.effects();
        assert_eq!(effects.requeue_after, Some(Duration::from_secs(570)));
        assert_eq!(effects.parent["status"]["nextScheduleTime"], "1970-01-01T01:00:00Z");
        assert!(effects.events[0].starts_with("Warning MissedSchedule"));
    }
}
