//! A daemon on loopback with an empty store, which ends with this value.

use std::io::{Read, Write};
use std::net::TcpStream;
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
        Self::on("sqlite://store.db", &[])
    }

    pub(crate) fn on(url: &str, arguments: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let log = folder.path().join("log");
        let mut launch = program("rankwised", &folder)?;
        launch.args(["--listen", "127.0.0.1:0", "--database-url", url]).args(arguments);
        let mut daemon = Self {
            address: String::new(),
            folder,
            process: launch.stderr(std::fs::File::create(&log)?).spawn()?,
        };
        let listening = |_| {
            std::thread::sleep(Duration::from_millis(100));
            Some(
                std::fs::read_to_string(&log)
                    .ok()?
                    .split_once("listening on ")?
                    .1
                    .split_once('\n')?
                    .0
                    .to_owned(),
            )
        };
        daemon.address = (0..100).find_map(listening).context("the daemon did not start")?;
        Ok(daemon)
    }

    pub(crate) fn peak_megabytes(&self) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let peak = status
            .split_once("VmHWM:")
            .and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<u64>().ok());
        Ok(peak.context("the kernel gives no peak")? * 1024 / 1_000_000)
    }

    /// The command, for this daemon and in its folder.
    pub(crate) fn command(&self) -> Result<Command> {
        let mut command = program("rankwise", &self.folder)?;
        command.args(["--server", &self.address]);
        Ok(command)
    }

    /// Runs the command, and gives what it printed.
    pub(crate) fn ask(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command()?.args(arguments).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }
}

/// One request on a connection of its own, and the reply's status and body. Each of `headers` ends
/// its line.
pub(crate) fn exchange(
    address: &str,
    line: &str,
    headers: &str,
    body: &[u8],
) -> Result<(u16, String)> {
    let mut socket = TcpStream::connect(address)?;
    let mut reply = String::new();
    let head = format!(
        "{line} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    );
    socket.write_all(&[head.as_bytes(), body].concat())?;
    socket.read_to_string(&mut reply)?;
    let parts = reply
        .split_once("\r\n\r\n")
        .and_then(|(head, body)| Some((head.get(9..12)?.parse().ok()?, body.into())));
    parts.context("the reply is not HTTP")
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
