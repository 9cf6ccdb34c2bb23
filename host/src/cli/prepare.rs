//! The two commands with which Python's builder calls this binary back. They are not for users, so they have a parser of
//! their own, and stay out of the help and the completions.

use std::fs;
use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;

use super::settings::engine_cache;
use crate::sandbox::prepare::{self, Mount};

/// The first argument that selects these commands.
pub const PREPARE: &str = "__prepare";

#[derive(Parser)]
enum Command {
    Link {
        from: PathBuf,
        to: PathBuf,
    },
    Advance {
        from: PathBuf,
        to: PathBuf,
        input: String,
        #[arg(long, num_args = 2, value_names = ["NAME", "FOLDER"])]
        read: Vec<PathBuf>,
        #[arg(long, num_args = 2, value_names = ["NAME", "FOLDER"])]
        write: Vec<PathBuf>,
    },
}

pub fn execute() -> anyhow::Result<()> {
    exit_with_parent();
    let read_file = |path: &PathBuf| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let (made, to) = match Command::parse_from(std::env::args_os().skip(1)) {
        Command::Link { from, to } => (prepare::link(&read_file(&from)?)?, to),
        Command::Advance { from, to, input, read, write } => {
            let mounts = Vec::from_iter(mounts(&read, false).chain(mounts(&write, true)));
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            (runtime.block_on(prepare::advance(&read_file(&from)?, &input, &mounts, engine_cache()))?, to)
        }
    };
    // The builder takes a file that exists for a whole one.
    let partial = to.with_added_extension("partial");
    let written = fs::write(&partial, made).and_then(|()| fs::rename(partial, &to));
    written.with_context(|| format!("cannot write {}", to.display()))
}

/// Top-level code may never end, and a builder that is killed cannot end its child. An orphan is given a new parent.
fn exit_with_parent() {
    let parent = parent_id();
    std::thread::spawn(move || {
        while parent_id() == parent {
            std::thread::sleep(Duration::from_millis(100));
        }
        std::process::exit(1);
    });
}

fn mounts(pairs: &[PathBuf], is_writable: bool) -> impl Iterator<Item = Mount> {
    let mount = move |[name, folder]: &[PathBuf; 2]| Mount {
        name: name.display().to_string(),
        folder: folder.clone(),
        is_writable,
    };
    pairs.as_chunks().0.iter().map(mount)
}
