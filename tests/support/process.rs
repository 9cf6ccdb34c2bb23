//! The real binary, in a folder of its own.

use std::ops::Deref;
use std::process::Stdio;

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use super::*;

pub struct Folder(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub async fn of(child: Child) -> Self {
        let output = tokio::time::timeout(Duration::from_secs(600), child.wait_with_output()).await.unwrap().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails_with(&self, parts: &[&str]) {
        assert_eq!(self.code, Some(1), "{self:?}");
        assert_mentions(&self.stderr, parts);
    }
}

pub struct Serving {
    api: Api,
    pub child: Child,
}

impl Deref for Serving {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// Waits until the host is gone, since it holds its data folder for a moment after the signal was sent.
impl Drop for Serving {
    fn drop(&mut self) {
        let Some(process) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) else { return };
        self.child.start_kill().unwrap();
        // `NOWAIT` leaves the process for tokio to reap.
        let ended = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        rustix::io::retry_on_intr(|| waitid(WaitId::Pid(process), ended)).unwrap();
    }
}

impl Serving {
    /// Only Linux reports a process's peak. Elsewhere this returns `None`, and the tests do not measure memory.
    pub fn peak_memory_mib(&self) -> Option<usize> {
        cfg!(target_os = "linux").then(|| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id().unwrap())).unwrap();
            let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
            line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() / 1024
        })
    }

    /// Forgets the peak so far, which compiling may have set, and returns the memory that is in use.
    pub fn reset_peak_memory_mib(&self) -> Option<usize> {
        if cfg!(target_os = "linux") {
            std::fs::write(format!("/proc/{}/clear_refs", self.child.id().unwrap()), "5").unwrap();
        }
        self.peak_memory_mib()
    }

    #[track_caller]
    pub fn assert_peak_memory_below(&self, mib: usize) {
        self.assert_peak_memory_grew_less_than(mib, Some(0));
    }

    #[track_caller]
    pub fn assert_peak_memory_grew_less_than(&self, mib: usize, before: Option<usize>) {
        let Some(peak) = self.peak_memory_mib() else { return };
        let before = before.unwrap();
        println!("the host's peak went from {before} MiB to {peak} MiB");
        assert!(peak < before + mib, "it must grow by less than {mib} MiB");
    }

    pub async fn sigkill(mut self) {
        self.child.kill().await.unwrap();
    }
}

impl Folder {
    /// Creates a folder whose hosts use the shared cache of compiled code.
    pub fn new() -> Self {
        let folder = Self::bare();
        let cache = shared_cache();
        std::fs::create_dir_all(&cache).unwrap();
        std::fs::create_dir(folder.data()).unwrap();
        std::os::unix::fs::symlink(cache, folder.data().join("cache")).unwrap();
        folder
    }

    /// Creates an empty folder. A host prints paths without links, and on macOS the temporary folder is behind one.
    pub fn bare() -> Self {
        Self(tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn data(&self) -> PathBuf {
        self.path().join(".stepwell")
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.data().join("stepwell.db")).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Copies a component here, as `NAME.wasm`.
    pub fn copy(&self, file: &str, name: &str) {
        std::fs::copy(component(file), self.path().join(format!("{name}.wasm"))).unwrap();
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stepwell"));
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("STEPWELL_")) {
            command.env_remove(name);
        }
        // A test's `stepwell.toml` can name this as a relay's `secret_env`.
        command.env("RELAY_SECRET", "c2VzYW1l".repeat(4));
        command.args(words).current_dir(self.path()).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub async fn run(&self, words: &[&str]) -> Ran {
        Ran::of(self.command(words).spawn().unwrap()).await
    }

    pub async fn run_with_input(&self, words: &[&str], input: &str) -> Ran {
        let mut child = self.command(words).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        Ran::of(child).await
    }

    /// Returns the name and the `--help` text of each subcommand, after those of the program, whose name is empty.
    pub async fn helps(&self) -> Vec<(String, String)> {
        let (mut helps, mut left) = (Vec::new(), std::collections::VecDeque::from([String::new()]));
        while let Some(command) = left.pop_front() {
            let help = self.run(&Vec::from_iter(command.split_whitespace().chain(["--help"]))).await.ok();
            let rows = help
                .lines()
                .skip_while(|&line| line != "Commands:")
                .skip(1)
                .map_while(|row| row.split_whitespace().next());
            left.extend(rows.filter(|&name| name != "help").map(|name| format!("{command} {name}").trim().into()));
            helps.push((command, help));
        }
        helps
    }

    pub async fn serve(&self, flags: &[&str]) -> Serving {
        let mut command = self.command(&[&["serve", "--json", "--listen", "127.0.0.1:0"], flags].concat());
        let mut child = command.env("STEPWELL_LOG", "warn").stderr(Stdio::inherit()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].take();
        Serving { api: Api::at(url.as_str().expect(&line)), child }
    }

    pub async fn serve_probe(&self, flags: &[&str]) -> Serving {
        let host = self.serve(flags).await;
        host.deploy("probe", "probe-rust", json!({})).await;
        host
    }

    pub async fn signal(child: &Child, name: &str) {
        let script = format!("kill -{name} {}", child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &script]).status().await.unwrap().success());
    }

    /// Sends SIGSTOP and waits until every thread has stopped, since the threads do not all stop at once.
    pub async fn freeze(child: &Child) {
        Self::signal(child, "STOP").await;
        let process = Pid::from_raw(child.id().unwrap() as i32).unwrap();
        // The kernel tells the parent once the last thread has stopped.
        let stopped = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        until("it has stopped", async || waitid(WaitId::Pid(process), stopped).unwrap().map(drop)).await;
    }
}
