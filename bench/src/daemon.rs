//! A daemon on loopback with an empty store, which ends with this value.

use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

pub(crate) struct Daemon {
    pub(crate) address: String,
    pub(crate) folder: TempDir,
    process: Child,
}

fn program(name: &str, folder: &TempDir) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name(name));
    command.current_dir(folder).env("RANKWISE_ADMIN_TOKEN", "benchmark").env_remove("RUST_LOG");
    Ok(command)
}

impl Daemon {
    pub(crate) fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let (log, mut launch) = (folder.path().join("log"), program("rankwised", &folder)?);
        launch.args(["--listen", "127.0.0.1:0", "--database-url", "sqlite://store.db"]);
        let mut daemon =
            Self { address: String::new(), folder, process: launch.stderr(std::fs::File::create(&log)?).spawn()? };
        let listening = |_| {
            std::thread::sleep(Duration::from_millis(100));
            Some(std::fs::read_to_string(&log).ok()?.split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        };
        daemon.address = (0..100).find_map(listening).context("the daemon did not start")?;
        Ok(daemon)
    }

    /// Runs the command in the daemon's folder, and gives what it printed.
    pub(crate) fn ask(&self, arguments: &[&str]) -> Result<String> {
        let output = program("rankwise", &self.folder)?.args(["--server", &self.address]).args(arguments).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
