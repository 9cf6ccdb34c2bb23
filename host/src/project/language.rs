//! What differs between the languages' projects, but for the build itself.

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
    /// Its folder in the kit.
    pub(super) fn home(self) -> &'static str {
        match self {
            Self::Rust => "guest-sdk/rust",
            Self::Typescript => "guest-sdk/typescript",
            Self::Python => "guest-sdk/python",
            Self::C => "guest-sdk/c",
        }
    }

    /// The part of the kit that a project gets a copy of, and where in `.build`.
    pub(super) fn sdk(self) -> (&'static str, &'static str) {
        match self {
            Self::Rust => ("guest-sdk/rust", "sdk"),
            Self::Typescript => ("guest-sdk/typescript/src", "sdk"),
            Self::Python => ("guest-sdk/python/stepwell", "sdk/stepwell"),
            Self::C => ("guest-sdk/c/src", "sdk"),
        }
    }

    /// How the names of a project's source files end.
    pub(super) fn endings(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &[".rs", "Cargo.toml"],
            Self::Typescript => &[".ts", ".mts", ".js", ".mjs", "package.json", "package-lock.json", "tsconfig.json"],
            Self::Python => &[".py", "pyproject.toml"],
            Self::C => &[".c", ".h"],
        }
    }

    pub(super) fn ignored(self) -> &'static str {
        match self {
            Self::Rust => "target\n",
            Self::Typescript => "node_modules\n",
            Self::Python => "__pycache__\n",
            Self::C => "",
        }
    }
}
