mod chromium;
mod cluster;
mod daemon;
mod postgres;
mod samples;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

pub(crate) use chromium::Chromium;
pub(crate) use cluster::{Mpi, SMALL_CLUSTER, Slurm, provided};
pub(crate) use daemon::*;
pub(crate) use postgres::{Postgres, TableLock};
pub(crate) use samples::*;
use tempfile::TempDir;

pub(crate) const TOKEN: &str = "a-token-for-tests";

#[derive(Clone, Copy)]
pub(crate) enum Store {
    Sqlite,
    Postgres,
}

impl Store {
    /// The URL of an empty one.
    pub(crate) fn create(self, home: &Home) -> String {
        let Self::Postgres = self else {
            return format!("sqlite://{}", home.path("a store%?.db").display());
        };
        let socket = std::env::var("RANKWISE_TEST_POSTGRES")
            .expect("tests/run starts Postgres for this test");
        let name = home.0.path().file_name().unwrap().to_str().unwrap().replace('.', "");
        Command::new("createdb")
            .args(["-h", &socket, "-p", "5432", "-U", "postgres", &name])
            .succeeds();
        format!("postgres:///{name}?host={socket}&port=5432&user=postgres")
    }
}

/// Makes two tests of each function that takes a [`Store`].
macro_rules! on_both_stores {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn sqlite() {
                super::$name(crate::harness::Store::Sqlite);
            }

            #[test]
            fn postgres() {
                super::$name(crate::harness::Store::Postgres);
            }
        }
    )+};
}
pub(crate) use on_both_stores;

pub(crate) fn program(name: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{name} is not built; run the tests with tests/run");
    path
}

pub(crate) fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub(crate) trait Run {
    fn with_input(&mut self, input: &[u8]) -> Output;

    /// Its standard output.
    fn succeeds(&mut self) -> String {
        let output = self.with_input(b"");
        assert!(
            output.status.success(),
            "{}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn fails_with(&mut self, cause: &str) {
        let output = self.with_input(b"");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && errors.contains(cause),
            "{}: {errors}",
            output.status
        );
        assert_eq!(output.stdout, b"");
    }
}

impl Run for Command {
    fn with_input(&mut self, input: &[u8]) -> Output {
        let spawned =
            self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            spawned.unwrap_or_else(|error| panic!("cannot start {self:?}: {error}; see tests/run"));
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap()
    }
}

/// A folder that serves as a user's home and working folder.
pub(crate) struct Home(TempDir);

impl Home {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Builds one of the test programs, and returns the `mpirun` for it.
    pub(crate) fn build(&self, name: &str, mpi: Mpi) -> String {
        self.command("sh").args(["-c", &mpi.build(name, name)]).succeeds();
        mpi.mpirun()
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("RANKWISE_") || name == "RUST_LOG")
        {
            command.env_remove(name);
        }
        command
            .current_dir(self.0.path())
            .env("XDG_DATA_HOME", self.path("data"))
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("XDG_CONFIG_HOME", self.path("config"))
            .env("RANKWISE_CONFIG", "/dev/null");
        command
    }

    /// The command, with arguments that hold no blanks.
    pub(crate) fn rankwise(&self, arguments: &str) -> Command {
        let mut command = self.command(program("rankwise"));
        command.args(arguments.split_whitespace());
        command
    }
}
/// A process that ends with this value.
pub(crate) struct Running(pub(crate) std::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
