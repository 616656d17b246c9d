use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Run, Running, wait_until};

/// A server of one test's own, which it may stop, crash and freeze.
pub(crate) struct Postgres(TempDir);

fn is_root() -> bool {
    Command::new("id").arg("-u").succeeds().trim() == "0"
}

impl Postgres {
    fn empty() -> Self {
        let server = Self(TempDir::with_prefix_in("rankwise-postgres.", "/tmp").unwrap());
        if is_root() {
            Command::new("chown").arg("postgres").arg(server.0.path()).succeeds();
        }
        server
    }

    pub(crate) fn new() -> Self {
        let server = Self::empty();
        server
            .command("initdb -D data -A trust -U postgres -E UTF8 --locale=C --no-sync")
            .succeeds();
        server.start();
        server
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres:///postgres?host={}&port=5432&user=postgres", self.0.path().display())
    }

    pub(crate) fn folder(&self) -> String {
        self.0.path().display().to_string()
    }

    /// A server that follows this one.
    pub(crate) fn standby(&self) -> Self {
        let standby = Self::empty();
        standby.command("pg_basebackup -D data -R -N -c fast -d").arg(self.url()).succeeds();
        standby.start();
        standby
    }

    /// A clean stop first sends the standby all that was written.
    pub(crate) fn take_over_from(&self, primary: &Self) {
        primary.command("pg_ctl -D data -s -w -m fast stop").succeeds();
        self.command("pg_ctl -D data -s -w promote").succeeds();
    }

    /// Starts it again, with TLS on a port of the loopback address.
    pub(crate) fn serve_tls(&self, port: u16, certificate: &Path, key: &Path) {
        for (name, file) in [("server.crt", certificate), ("server.key", key)] {
            // The server's user may not be able to open the file, so it gets a copy.
            std::fs::write(self.0.path().join(name), std::fs::read(file).unwrap()).unwrap();
            self.command(&format!("install -m 600 {name} data/{name}")).succeeds();
        }
        self.crash();
        let options =
            format!("-c listen_addresses=127.0.0.1 -c ssl=on -p {port} -k {}", self.folder());
        self.command("pg_ctl -D data -s -w -l log start -o").arg(options).succeeds();
    }

    /// In front of it, on a port of the loopback address.
    pub(crate) fn pgbouncer(&self, port: u16, settings: &str) -> Running {
        let file = format!(
            "[databases]\npostgres = host={} port=5432 user=postgres\n[pgbouncer]\n\
             listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
             {settings}\n",
            self.folder()
        );
        std::fs::write(self.0.path().join("pgbouncer.ini"), file).unwrap();
        let running =
            Running(self.command("/usr/sbin/pgbouncer -q pgbouncer.ini").spawn().unwrap());
        wait_until("PgBouncer listens", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        running
    }

    /// Postgres refuses to run as root.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("setpriv");
        command.args(
            ["--reuid=postgres", "--regid=postgres", "--clear-groups"].iter().filter(|_| is_root()),
        );
        command.args(line.split(' ')).current_dir(self.0.path());
        command
    }

    /// Its commits are asynchronous, and late, unless a client asks otherwise.
    pub(crate) fn start(&self) {
        let careless = "-c synchronous_commit=off -c wal_writer_delay=10s";
        let options =
            format!("-c listen_addresses='' {careless} -p 5432 -k {}", self.0.path().display());
        self.command("pg_ctl -D data -s -w -l log start -o").arg(options).succeeds();
    }

    /// With no checkpoint, so that the next start has to recover.
    pub(crate) fn crash(&self) {
        self.command("pg_ctl -D data -s -w -m immediate stop").succeeds();
    }

    /// To the server and all its processes. `STOP` looks to a client like a partition.
    pub(crate) fn signal(&self, name: &str) {
        let script = format!(
            "main=$(head -n 1 data/postmaster.pid); kill -{name} $main; kill -{name} $(cat \
             /proc/$main/task/*/children); true"
        );
        Command::new("sh").args(["-c", &script]).current_dir(self.0.path()).succeeds();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if self.0.path().join("data/postmaster.pid").exists() {
            self.signal("CONT");
            self.crash();
        }
    }
}

/// Keeps everyone else from some tables until it is dropped.
pub(crate) struct TableLock(Child);

impl TableLock {
    pub(crate) fn on(url: &str, tables: &str) -> Self {
        let mut lock = Self(
            Command::new("psql")
                .arg(url)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        writeln!(lock.0.stdin.as_ref().unwrap(), "BEGIN; LOCK TABLE {tables};").unwrap();
        assert!(
            BufReader::new(lock.0.stdout.as_mut().unwrap())
                .lines()
                .any(|line| line.unwrap() == "LOCK TABLE")
        );
        lock
    }
}

impl Drop for TableLock {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
