//! Sends a query or an action, and tells what came of it.

use std::io::BufRead;

use serde::Deserialize;
use trimtab_sdk::{Context, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    to: String,
    at: String,
    act: bool,
    /// `METHOD /path`
    http: Option<String>,
    header: Option<String>,
    /// One line is read in answer.
    write: Option<String>,
    run: String,
    stdin: String,
}

impl Request {
    pub fn send(self, cx: &Context) -> Result<String> {
        let endpoint = cx.endpoint(&self.to).at(&self.at);
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if let Some((method, path)) = self.http.as_ref().and_then(|line| line.split_once(' ')) {
            let request = endpoint.http(method, path).header(self.header.as_deref().unwrap_or("x-own"), "x");
            let response = if self.act { request.act() } else { request.query() }?;
            return Ok(format!("{} {}", response.status, text(&response.body)));
        }
        if let Some(bytes) = self.write {
            let (mut connection, mut line) = (endpoint.connection(), String::new());
            if self.act { connection.act(bytes) } else { connection.query(bytes) }?;
            connection.read_line(&mut line)?;
            return Ok(line);
        }
        let command = endpoint.command(&self.run).stdin(self.stdin);
        let exit = if self.act { command.act() } else { command.query() }?;
        Ok(format!("{} {}{}", exit.code, text(&exit.stdout), text(&exit.stderr)))
    }
}
