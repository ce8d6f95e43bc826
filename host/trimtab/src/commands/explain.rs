//! `trimtab explain`

use anyhow::Result;

use super::explanation::Explanation;
use super::output::{Format, print};
use super::subject::{Subject, preview};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// Print data in place of tables
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn explain(Arguments { subject, output }: Arguments) -> Result<()> {
    let previews = preview(subject).await?;
    let explanations =
        Vec::from_iter(previews.iter().map(|one| Explanation::new(&one.bound, &one.preview, one.only.as_ref())));
    print(&match output {
        Some(format) => format.render(&serde_json::json!({"items": explanations}))?,
        None => explanations.iter().map(Explanation::tables).collect::<Vec<_>>().join("\n"),
    })
}
