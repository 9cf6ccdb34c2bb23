//! A handler's source that was written against a release must still build, and return the same result.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

/// Returns the text of each file in a project, by its path within the project.
pub fn files(project: &Path) -> BTreeMap<String, String> {
    let paths = ignore::Walk::new(project).map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    let names = paths.map(|path| path.strip_prefix(project).unwrap().to_str().unwrap().to_owned());
    names.map(|name| (name.clone(), read(project, &name))).collect()
}

/// The project's scenario holds the result. `stepwell test` fixes the clock and the random numbers.
async fn a_released_source_builds_and_returns_the_same_result(language: &str) {
    // A build is slow, so a project that several releases share is built once.
    let releases = releases().into_iter().chain([root().join("tests/releases/next")]);
    let projects = BTreeSet::from_iter(releases.map(|release| files(&release.join("sources").join(language))));
    for project in projects {
        let folder = Folder::new();
        for (name, text) in project {
            folder.write(&format!("project/{name}"), text);
        }
        let mut test = folder.command(&["test", "project"]);
        // The tests of new projects use this folder too, so Cargo compiles the SDK's dependencies once.
        test.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects"));
        assert_mentions(Ran::of(test.spawn().unwrap()).await.ok(), &["ok ", "order.json"]);
    }
}

in_each_language!(a_released_source_builds_and_returns_the_same_result: rust, typescript, python, c);
