//! A handler of a Whitebox configuration.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use trimtab_spec::{Exec, Http, Period, PluginSpec, Tls, WhiteboxOptions};

use super::section::Section;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

pub fn read_handler(handler: &mut Section<'_>) -> Result<PluginSpec> {
    let mut spec = PluginSpec::default();
    let mut transport = match (handler.section("exec")?, handler.section("http")?, handler.section("wasm")?) {
        (Some(mut exec), None, None) => {
            spec.exec = Some(Exec {
                command: exec.required("command")?,
                args: exec.texts("args")?,
                working_dir: exec.text("workingDir")?.map(PathBuf::from),
                env: exec.text_map("env")?,
                ..Exec::default()
            });
            exec
        }
        (None, Some(mut http), None) => {
            let mut tls = read_tls(&mut http)?;
            if tls.cert_file.is_some() != tls.key_file.is_some() {
                http.warn("tls", "needs certFile and keyFile together, so no client certificate is sent");
                (tls.cert_file, tls.key_file) = (None, None);
            }
            spec.http = Some(Http { url: http.required("url")?, tls, ..Http::default() });
            http
        }
        (None, None, Some(mut wasm)) => {
            (spec.file, spec.args, spec.env) =
                (Some(wasm.required("file")?.into()), wasm.texts("args")?, wasm.text_map("env")?);
            wasm
        }
        _ => bail!("{} needs exactly one of exec, http and wasm", handler.path),
    };
    spec.whitebox = Some(Box::new(WhiteboxOptions {
        timeout: Some(Period(transport.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT))),
        debug: transport.flag("debug")? || std::env::var_os("WHITEBOX_DEBUG").is_some_and(|value| !value.is_empty()),
        ..WhiteboxOptions::default()
    }));
    spec.validate().with_context(|| handler.path.clone()).map(|()| spec)
}

pub fn read_tls(section: &mut Section<'_>) -> Result<Tls> {
    let Some(mut tls) = section.section("tls")? else { return Ok(Tls::default()) };
    let mut file = |key| anyhow::Ok(tls.text(key)?.map(PathBuf::from));
    Ok(Tls { cert_file: file("certFile")?, key_file: file("keyFile")?, ca_cert_file: file("caCertFile")? })
}
