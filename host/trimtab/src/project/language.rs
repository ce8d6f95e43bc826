//! The languages that have an SDK and a template.

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    Typescript,
    Go,
}

impl Language {
    pub const ALL: [Self; 4] = [Self::Rust, Self::Go, Self::Typescript, Self::Python];

    /// The file that identifies a project's language, and the file with its hooks.
    pub fn files(self) -> (&'static str, &'static str) {
        match self {
            Self::Rust => ("Cargo.toml", "src/lib.rs"),
            Self::Python => ("plugin.py", "plugin.py"),
            Self::Typescript => ("plugin.ts", "plugin.ts"),
            Self::Go => ("go.mod", "main.go"),
        }
    }
}

/// As `--lang` and the folders of `plugin-sdk/` have it.
impl std::fmt::Display for Language {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
