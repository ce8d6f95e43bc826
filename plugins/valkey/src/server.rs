//! One pod's server, over a connection that lasts for the call.

use std::io::{BufRead, Read};

use trimtab_sdk::{Connection, Context, Error, Result, Value};

pub const PORT: &str = "6379";
/// Each server starts as a replica of this, so a primary that returns takes no writes.
pub const NOWHERE: [&str; 2] = ["127.0.0.1", "0"];
pub const NO_ONE: [&str; 2] = ["NO", "ONE"];

pub struct Server<'c> {
    pub name: String,
    /// Null if there is none.
    pub pod: Value,
    /// Absent if it does not answer, and `error` then says why.
    pub info: Option<Info>,
    pub error: String,
    connection: Connection<'c>,
}

#[derive(Clone, Default)]
pub struct Info {
    /// Absent for a primary.
    pub source: Option<[String; 2]>,
    pub is_linked: bool,
    /// It has keys, or a log of writes that have removed them.
    pub has_data: bool,
    /// After a full sync, its volume lacks what it has in memory until this ends.
    pub is_rewriting: bool,
    /// Names the history that the offset counts in. A restart gives it a new one.
    pub id: String,
    pub offset: i64,
    /// The ID and the offset that it had when it was promoted.
    pub before: (String, i64),
}

impl<'c> Server<'c> {
    pub fn look_at(cx: &'c Context, name: String, pod: Value, password: &str) -> Self {
        let connection = cx.endpoint("valkey").at(&name).connection();
        let mut server = Self { name, pod, info: None, error: String::new(), connection };
        if server.is_running() {
            let looked = server.query(&["AUTH", password]).and_then(|_| server.refresh());
            server.error = looked.err().map(|error| format!(": {error}")).unwrap_or_default();
        }
        server
    }

    pub fn is_running(&self) -> bool {
        self.pod["status"]["containerStatuses"][0]["state"]["running"].is_object()
    }

    pub fn address(&self) -> &str {
        self.pod["status"]["podIP"].as_str().unwrap_or_default()
    }

    pub fn follow(&mut self, [host, port]: [&str; 2]) -> Result<()> {
        self.connection.act(format!("REPLICAOF {host} {port}\r\n"))?;
        self.reply().and_then(|_| self.refresh())
    }

    fn refresh(&mut self) -> Result<()> {
        let text = self.query(&["INFO", "replication", "persistence", "keyspace"])?;
        let field =
            |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default();
        let info = Info {
            source: (field("role") != "master").then(|| ["master_host", "master_port"].map(|name| field(name).into())),
            is_linked: field("master_link_status") == "up",
            has_data: text.contains(":keys=") || field("aof_current_size") != field("aof_base_size"),
            is_rewriting: field("aof_rewrite_in_progress") == "1" || field("aof_rewrite_scheduled") == "1",
            id: field("master_replid").into(),
            offset: field("master_repl_offset").parse()?,
            before: (field("master_replid2").into(), field("second_repl_offset").parse::<i64>()? - 1),
        };
        self.info = (field("loading") == "0").then_some(info);
        Ok(())
    }

    fn query(&mut self, words: &[&str]) -> Result<String> {
        let words = Vec::from_iter(words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())));
        self.connection.query(format!("*{}\r\n{}", words.len(), words.concat()))?;
        self.reply()
    }

    fn reply(&mut self) -> Result<String> {
        let (mut line, mut text) = (String::new(), String::new());
        self.connection.read_line(&mut line)?;
        match line.trim_end().split_at_checked(1) {
            Some(("+", _)) => {}
            Some(("$", length)) => {
                _ = (&mut self.connection).take(length.parse::<u64>()? + 2).read_to_string(&mut text)?
            }
            _ => return Err(Error::new("NoAnswer", format!("{} answers {:?}", self.name, line.trim_end()))),
        }
        Ok(text)
    }
}

impl Info {
    pub fn is_primary(&self) -> bool {
        self.source.is_none()
    }

    /// A host may have promoted it, and stopped before the status said so.
    pub fn offset_in(&self, id: &str) -> Option<i64> {
        (self.id == id).then_some(self.offset).or((self.is_primary() && self.before.0 == id).then_some(self.before.1))
    }

    pub fn follows(&self, source: [&str; 2]) -> bool {
        self.source.as_ref().is_some_and(|own| *own == source)
    }
}
