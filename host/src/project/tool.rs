//! Runs compilers and installers, and passes their output to standard error.

use std::io::ErrorKind;
use std::process::{Output, Stdio};

use anyhow::{anyhow, ensure};
use tokio::process::Command;

pub const BUILD_FAILED: &str = "the build failed; the cause is above";

/// A program that a build needs, and how to get it.
pub struct Tool {
    pub program: &'static str,
    pub remedy: &'static str,
}

impl Tool {
    pub fn command(&self) -> Command {
        Command::new(self.program)
    }

    pub async fn run(&self, command: &mut Command, failure: &str) -> anyhow::Result<()> {
        let status = self.output(command.stdout(std::io::stderr())).await?.status;
        ensure!(status.success(), "{failure}");
        Ok(())
    }

    /// Returns the command's standard output, or `None` if the command fails.
    pub async fn capture(&self, command: &mut Command) -> anyhow::Result<Option<String>> {
        let Output { status, stdout, .. } = self.output(command.stdout(Stdio::piped())).await?;
        Ok(status.success().then(|| String::from_utf8_lossy(&stdout).trim().into()))
    }

    /// Fails if the tool is older than `least`. `arguments` make the tool print its version, such as `3.11.2`.
    pub async fn check_version(&self, arguments: &[&str], least: [u32; 2]) -> anyhow::Result<()> {
        let found = self.capture(self.command().args(arguments)).await?.unwrap_or_default();
        let numbers = found.split('.').map_while(|number| number.parse::<u32>().ok());
        let Self { program, remedy } = self;
        let [major, minor] = least;
        ensure!(numbers.ge(least), "{program} is version {found}, and {major}.{minor} or later is needed; {remedy}");
        Ok(())
    }

    pub fn missing(&self) -> anyhow::Error {
        anyhow!("{} is needed for this build, and is not on the PATH; {}", self.program, self.remedy)
    }

    async fn output(&self, command: &mut Command) -> anyhow::Result<Output> {
        match command.stdin(Stdio::null()).kill_on_drop(true).spawn() {
            Ok(child) => Ok(child.wait_with_output().await?),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(self.missing()),
            Err(error) => Err(anyhow!("cannot run {}: {error}", self.program)),
        }
    }
}
