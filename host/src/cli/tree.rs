//! Draws the tree of a run's descendants, for `stepwell show`.

use super::client::{Client, escape};
use crate::engine::types::Run;

const CHILDREN_SHOWN: usize = 20;
const LINES: usize = 200;

/// Returns the drawing, or `None` if the run has no children.
pub async fn of(client: &mut Client<'_>, run: &Run) -> anyhow::Result<Option<String>> {
    let mut lines = Vec::new();
    draw(client, run, "", "", &mut lines).await?;
    Ok((lines.len() > 1).then(|| lines.join("\n")))
}

async fn draw(
    client: &mut Client<'_>,
    run: &Run,
    branch: &str,
    trunk: &str,
    lines: &mut Vec<String>,
) -> anyhow::Result<()> {
    let error = run.error.as_ref().map(|error| format!(" ({})", error.code)).unwrap_or_default();
    lines.push(format!("{branch}{}  {}  {}{error}", run.id, run.handler, run.status.as_str()));
    let most = if lines.len() < LINES { CHILDREN_SHOWN } else { 1 };
    let mut children = client.list::<Run>(&format!("/v1/runs?parent={}&", escape(&run.id)), most).await?;
    if children.next.is_some() || (most == 1 && children.items.pop().is_some()) {
        lines.push(format!("{trunk}├─ … more, which `stepwell runs --parent` lists"));
    }
    while let Some(child) = children.items.pop() {
        let (branch, stem) = if children.items.is_empty() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        Box::pin(draw(client, &child, &format!("{trunk}{branch}"), &format!("{trunk}{stem}"), lines)).await?;
    }
    Ok(())
}
