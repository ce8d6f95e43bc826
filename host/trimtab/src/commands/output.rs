//! Data on stdout.

use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use trimtab_plan::text;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    /// Documents in YAML, and in JSON a `List` unless there is one object.
    pub fn render_objects(self, objects: &[Value]) -> Result<String> {
        match (self, objects) {
            (Self::Json, [only]) => self.render(only),
            (Self::Json, _) => self.render(&json!({"apiVersion": "v1", "kind": "List", "items": objects})),
            (Self::Yaml, _) => {
                Ok(objects.iter().map(|object| self.render(object)).collect::<Result<Vec<_>>>()?.join("---\n"))
            }
        }
    }

    pub fn render(self, data: &impl Serialize) -> Result<String> {
        let yaml = matches!(self, Self::Yaml).then(|| serde_saphyr::to_string(data)).transpose()?;
        // The YAML writer does not escape bidirectional controls. JSON does, and is valid YAML.
        match yaml.filter(|yaml| text::escape_json(yaml) == *yaml) {
            Some(yaml) => Ok(yaml),
            None => Ok(text::escape_json(&serde_json::to_string_pretty(data)?) + "\n"),
        }
    }
}

pub fn wants_colour(choice: clap::ColorChoice) -> bool {
    match choice {
        clap::ColorChoice::Auto => {
            std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        }
        choice => choice == clap::ColorChoice::Always,
    }
}

/// Ignores a closed pipe, such as after `head`.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Columns as kubectl lays them out.
pub fn table<const N: usize>(indent: &str, headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let cell = |text: String| if text.is_empty() { "-".into() } else { text::line(&text, 1024) };
    let rows: Vec<_> = std::iter::once(headings.map(String::from)).chain(rows).map(|row| row.map(cell)).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")).collect();
        format!("{indent}{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
