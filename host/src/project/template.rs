//! The projects that `stepwell new` can write.

use anyhow::ensure;

use super::{Language, MANIFEST, Manifest, kit};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Template {
    /// A step and a sleep
    #[default]
    Hello,
    /// An AI agent with a tool, an approval and a chat page, in TypeScript or Python
    Agent,
}

impl Template {
    fn name(self) -> &'static str {
        match self {
            Self::Hello => "hello",
            Self::Agent => "agent",
        }
    }

    /// Returns the path and the text of each file of a project whose handler has that name.
    pub(super) fn files(self, language: Language, name: &str) -> anyhow::Result<Vec<(&'static str, String)>> {
        let mut files = Vec::new();
        // A template's manifest has only the settings that follow the name, the language and the edition.
        let mut settings = None;
        for (path, bytes) in kit::files(&format!("{}/templates/{}", language.kit_folder(), self.name())) {
            let text = str::from_utf8(bytes)?.replace("{{name}}", &package_name(name));
            if path == MANIFEST { settings = Some(text) } else { files.push((path, text)) }
        }
        ensure!(
            !files.is_empty(),
            "the template `{}` is not written in that language; give --lang typescript or --lang python",
            self.name()
        );
        files.push((MANIFEST, Manifest::text_for(name, language, settings.as_deref())));
        Ok(files)
    }
}

/// Turns a handler's name into a package name that Cargo, npm and pip all accept.
fn package_name(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let start = (!words.first().is_some_and(|word| word.starts_with(char::is_alphabetic))).then_some("handler");
    start.into_iter().chain(words).collect::<Vec<_>>().join("-").to_lowercase()
}
