//! The paths and file names that differ between languages. Each language's build has a file of its own.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Rust,
    #[value(alias = "ts")]
    Typescript,
    #[value(alias = "py")]
    Python,
    C,
}

impl Language {
    /// The language's folder in the kit.
    pub(super) fn kit_folder(self) -> &'static str {
        match self {
            Self::Rust => "guest-sdk/rust",
            Self::Typescript => "guest-sdk/typescript",
            Self::Python => "guest-sdk/python",
            Self::C => "guest-sdk/c",
        }
    }

    /// Returns each folder of the kit that is copied into a project, with the copy's path within `.build`.
    pub(super) fn sdk(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Rust => &[("guest-sdk/rust", "sdk")],
            Self::Typescript => &[("guest-sdk/typescript/src", "sdk"), ("guest-sdk/typescript/testing", "testing")],
            Self::Python => &[("guest-sdk/python/stepwell", "sdk/stepwell")],
            Self::C => &[("guest-sdk/c/src", "sdk")],
        }
    }

    /// The suffixes that mark a project's source files.
    pub(super) fn source_suffixes(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &[".rs", "Cargo.toml"],
            Self::Typescript => {
                &[".ts", ".mts", ".cts", ".tsx", ".js", ".mjs", ".cjs", ".jsx", "package.json", "tsconfig.json"]
            }
            Self::Python => &[".py", "pyproject.toml", "requirements.txt", "uv.lock", "poetry.lock"],
            Self::C => &[".c", ".h"],
        }
    }

    /// The language's own lines in a new project's `.gitignore`.
    pub(super) fn ignored(self) -> &'static str {
        match self {
            Self::Rust => "target\n",
            Self::Typescript => "node_modules\n",
            Self::Python => "__pycache__\n.venv\n",
            Self::C => "",
        }
    }
}
