//! The JavaScript runtime that TypeScript handlers run on, and their builder.

mod ai;
mod answers;
mod blobs;
mod crypto;
mod locales;
mod oracle;
mod packages;
mod release_1;
mod repository;
mod resolving;
mod runtime;
mod sides;
mod top_level;
mod workspaces;

use crate::support::*;

/// Writes the project `project`, whose entry is `source` after the SDK's imports, which take its first line.
fn project(edition: u32, source: &str, manifest: &str) -> Folder {
    let folder = Folder::new();
    let head = format!("name = \"project\"\nlanguage = \"typescript\"\nedition = {edition}\n");
    folder.write("project/handler.toml", head + manifest);
    folder.write(
        "project/handler.ts",
        format!("import {{ ensureOk, Failure, handler }} from \"@stepwell/sdk\";\n{source}"),
    );
    folder
}

/// Runs the project, and returns the run's output.
async fn output(folder: &Folder, flags: &[&str]) -> Value {
    folder.run(&[&["run", "project", "--json"], flags].concat()).await.json()["output"].take()
}
