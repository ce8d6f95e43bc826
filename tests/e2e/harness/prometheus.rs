//! A real Prometheus that scrapes a world's host, with the chart's alert rules.

use std::process::Command;

use serde_json::{Value, json};
use trimtab_testbed::Process;

use super::{World, in_time, repository, require};

pub struct Prometheus {
    address: String,
    _process: Process,
}

impl Prometheus {
    /// Returns once it has taken the rules and a scrape.
    pub fn start(world: &World) -> Self {
        let job =
            json!({"job_name": "trimtab", "scrape_interval": "1s", "static_configs": [{"targets": [world.address()]}]});
        let config = json!({"scrape_configs": [job], "rule_files": [repository("deploy/trimtab/files/alerts.yaml")]});
        world.write("prometheus.yml", config.to_string());
        // It does not say which port it got, so it has an address of its own.
        let address = format!("127.9.{}.{}:19090", fastrand::u8(..), fastrand::u8(1..255));
        let mut command = Command::new(trimtab_testbed::prometheus().unwrap());
        command.arg(format!("--web.listen-address={address}")).current_dir(world.path(""));
        let process = Process::spawn(&mut command, &world.path("prometheus.log")).unwrap();
        world.until(|| require(process.log().contains("Server is ready"), || process.log()));
        let prometheus = Self { address, _process: process };
        world.until(|| prometheus.value("up == 1"));
        prometheus
    }

    /// That of the first series.
    pub fn value(&self, query: &str) -> Result<f64, String> {
        let _ = trimtab_plugins::cryptography().install_default();
        let url = url::Url::parse_with_params(&format!("http://{}/api/v1/query", self.address), [("query", query)]);
        let request = reqwest::Client::builder().no_proxy().build().unwrap().get(url.unwrap());
        let text = in_time(async { request.send().await?.text().await }).unwrap();
        let answer: Value = serde_json::from_str(&text).unwrap();
        let value = answer["data"]["result"][0]["value"][1].as_str().and_then(|value| value.parse().ok());
        value.filter(|value: &f64| value.is_finite()).ok_or(format!("{query}: {text}"))
    }
}
