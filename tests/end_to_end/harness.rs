use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const TOKEN: &str = "a-token-for-tests";

#[derive(Clone, Copy)]
pub(crate) enum Store {
    Sqlite,
    Postgres,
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
        assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn fails_with(&mut self, cause: &str) {
        let output = self.with_input(b"");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(1 | 2)) && errors.contains(cause), "{}: {errors}", output.status);
        assert_eq!(output.stdout, b"");
    }
}

impl Run for Command {
    fn with_input(&mut self, input: &[u8]) -> Output {
        let spawned = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {self:?}: {error}; see tests/run"));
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

    /// Builds a program with the MPI that a variable names, or the system's, and returns its `mpirun`.
    pub(crate) fn build(&self, name: &str, variable: Option<&str>) -> String {
        let bin = variable.map_or(String::new(), |name| std::env::var(name).unwrap() + "/bin/");
        let mut compile = self.command(format!("{bin}mpicc"));
        compile.envs([("OMPI_CC", "cc"), ("MPICH_CC", "cc")]).args(["-Wall", "-Wextra", "-Werror", "-o", name]);
        compile.args(variable.map(|_| format!("-Wl,-rpath,{bin}../lib")));
        compile.arg(in_project(&format!("tests/programs/{name}.c"))).succeeds();
        format!("{bin}mpirun")
    }

    /// Runs a script beside a real Slurm and a daemon, whose process is `$daemon`. If it fails, the `.out` files show.
    pub(crate) fn beside_slurm(&self, script: &str) {
        self.beside_slurm_of("", script);
    }

    /// `cores` is the part of a node's line in `slurm.conf` that describes its two CPUs; empty for two cores.
    pub(crate) fn beside_slurm_of(&self, cores: &str, script: &str) {
        let start = "rankwised --database-url sqlite://store.db 2>log & daemon=$!; until grep -q listening log; do sleep 0.1; done";
        let path = format!("{}:{}", program("rankwise").parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut slurm = self.command("timeout");
        slurm.arg("300").arg(in_project("tests/slurm")).args(["bash", "-ec", &format!("{start}\n{script}")]);
        let output =
            slurm.env("PATH", path).env("TEST_CORES", cores).env("RANKWISE_STAGE", self.path("local")).with_input(b"");
        let said = self.command("sh").args(["-c", "tail -n 40 -- *.out"]).with_input(b"").stdout;
        assert!(
            output.status.success(),
            "{}{}",
            String::from_utf8_lossy(&output.stderr),
            String::from_utf8_lossy(&said)
        );
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("RANKWISE_") || name == "RUST_LOG") {
            command.env_remove(name);
        }
        command
            .current_dir(self.0.path())
            .env("XDG_DATA_HOME", self.path("data"))
            .env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    /// The command, with arguments that hold no blanks.
    pub(crate) fn rankwise(&self, arguments: &str) -> Command {
        let mut command = self.command(program("rankwise"));
        command.args(arguments.split_whitespace());
        command
    }
}

pub(crate) struct Daemon {
    pub(crate) home: Home,
    pub(crate) address: String,
    /// Empty for the default store.
    pub(crate) database_url: String,
    launch: Command,
    process: Child,
}

impl Daemon {
    /// On an empty store, with [`TOKEN`].
    pub(crate) fn start(store: Store) -> Self {
        Self::with(store, &[])
    }

    pub(crate) fn with(store: Store, arguments: &[&str]) -> Self {
        let home = Home::new();
        let url = match store {
            Store::Sqlite => format!("sqlite://{}", home.path("a store%?.db").display()),
            Store::Postgres => {
                let socket = std::env::var("RANKWISE_TEST_POSTGRES").expect("tests/run starts Postgres for this test");
                let name = home.0.path().file_name().unwrap().to_str().unwrap().replace('.', "");
                Command::new("createdb").args(["-h", &socket, "-p", "5432", "-U", "postgres", &name]).succeeds();
                format!("postgres:///{name}?host={socket}&port=5432&user=postgres")
            }
        };
        Self::on(home, &url, arguments)
    }

    pub(crate) fn on(home: Home, url: &str, arguments: &[&str]) -> Self {
        let mut launch = home.command(program("rankwised"));
        launch.args(["--listen", "127.0.0.1:0"]).args(arguments);
        if !url.is_empty() {
            launch.args(["--database-url", url]).env("RANKWISE_ADMIN_TOKEN", TOKEN);
        }
        let process = spawn(&home, &mut launch);
        let mut daemon = Self { home, address: String::new(), database_url: url.into(), launch, process };
        daemon.await_address();
        daemon
    }

    /// Kills it with no chance to tidy up, and starts it again.
    pub(crate) fn restart(&mut self) {
        self.kill();
        self.process = spawn(&self.home, &mut self.launch);
        self.await_address();
    }

    fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub(crate) fn process_id(&self) -> u32 {
        self.process.id()
    }

    pub(crate) fn signal(&self, name: &str) {
        Command::new("sh").args(["-c", &format!("kill -{name} {}", self.process.id())]).succeeds();
    }

    pub(crate) fn terminate(&mut self) -> std::process::ExitStatus {
        self.signal("TERM");
        self.process.wait().unwrap()
    }

    fn await_address(&mut self) {
        wait_until("the daemon listens", || {
            let log = self.log();
            assert!(self.process.try_wait().unwrap().is_none(), "the daemon ended: {log}");
            let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            address.map(|(address, _)| self.address = address.into()).is_some()
        });
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.home.path("log")).unwrap()
    }

    /// Whether any thread of a job is alive.
    pub(crate) fn is_searching(&self) -> bool {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let mut names = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("comm")).ok());
        names.any(|name| name.trim() == "rankwise-job")
    }

    pub(crate) fn rankwise(&self, arguments: &str) -> Command {
        let mut command = self.home.rankwise(arguments);
        command.env("RANKWISE_SERVER", &self.address);
        if !self.database_url.is_empty() {
            command.env("RANKWISE_ADMIN_TOKEN", TOKEN);
        }
        command
    }

    /// `line` is a method and a path.
    pub(crate) fn send(&self, line: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Reply {
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = ureq::http::Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        let mut response = agent.run(request.body(body.as_ref()).unwrap()).unwrap();
        let etag = response.headers().get("etag").map_or("", |value| value.to_str().unwrap()).into();
        Reply { status: response.status().as_u16(), text: response.body_mut().read_to_string().unwrap(), etag }
    }

    /// As the admin.
    pub(crate) fn call(&self, line: &str, body: impl AsRef<[u8]>) -> Reply {
        self.send(line, &[("authorization", &format!("Bearer {TOKEN}"))], body)
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}"), &[], "").ok()
    }

    #[track_caller]
    pub(crate) fn put(&self, path: &str, file: impl ToString) -> Value {
        self.call(&format!("PUT {path}"), file.to_string()).ok()
    }

    pub(crate) fn post(&self, path: &str, request: &Value) -> Reply {
        self.send(&format!("POST {path}"), &[], request.to_string())
    }
}

fn spawn(home: &Home, launch: &mut Command) -> Child {
    let log = std::fs::File::create(home.path("log")).unwrap();
    launch.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) text: String,
    pub(crate) etag: String,
}

impl Reply {
    #[track_caller]
    pub(crate) fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    /// Returns the error's code.
    #[track_caller]
    pub(crate) fn refused(self, status: u16, cause: &str) -> String {
        let error =
            serde_json::from_str::<Value>(&self.text).unwrap_or_else(|_| panic!("{}", self.text))["error"].take();
        assert!(self.status == status && error["message"].as_str().unwrap().contains(cause), "{} {error}", self.status);
        error["code"].as_str().unwrap().into()
    }
}

pub(crate) fn levels(levels: &[(&str, u32, u32)]) -> Value {
    json!({"levels": levels.iter().map(|(name, count, cost)| json!({"name": name, "count": count, "cost": cost})).collect::<Value>()})
}

/// Two switches of two nodes, each with two sockets of two cores.
pub(crate) fn small_tree() -> Value {
    json!({
        "network": {"tree": levels(&[("switch", 2, 100), ("node", 2, 10)])},
        "node": levels(&[("socket", 2, 3), ("core", 2, 1)]),
    })
}

pub(crate) fn torus(dims: &[u32]) -> Value {
    json!({"network": {"torus": {"dims": dims, "hop_cost": 1}}})
}

/// Each of 16 ranks sends 5 bytes to the one 7 above it, which makes one ring.
pub(crate) fn ring_file() -> String {
    let entries: String = (0..16).map(|rank| format!("{} {} 5\n", rank + 1, (rank + 7) % 16 + 1)).collect();
    format!("%%MatrixMarket matrix coordinate integer general\n16 16 16\n{entries}")
}

/// What the ring costs at best on [`small_tree`]: two edges cross switches, two nodes and four sockets.
pub(crate) const RING_OPTIMUM: f64 = 5.0 * (2.0 * 100.0 + 2.0 * 10.0 + 4.0 * 3.0 + 8.0);

/// Traffic with no structure, on which no search ends early.
pub(crate) fn tangled_pairs(ranks: u64) -> impl Iterator<Item = (u64, u64, u64)> {
    (0..4 * ranks)
        .map(move |entry| (entry / 4, entry * entry % 999_983 * 2_654_435_761 % 1_000_003 % ranks, 1 + entry % 9))
}

/// The same for a request.
pub(crate) fn tangle(ranks: u64) -> Value {
    let (src, dst, bytes): (Vec<_>, Vec<_>, Vec<_>) = tangled_pairs(ranks).collect();
    json!({"rank_count": ranks, "src": src, "dst": dst, "bytes": bytes})
}

/// A classic rule file under which every broadcast uses one of Open MPI's algorithms.
pub(crate) fn always_bcast(algorithm: u32) -> String {
    format!("1\n7 1\n2 1\n0 {algorithm} 0 0\n")
}

/// An MPICH tree with what a job needs to start, and a binomial broadcast.
pub(crate) fn mpich_tree() -> Vec<u8> {
    std::fs::read(in_project("tests/rules/data/cases/mpich-total-size.json")).unwrap()
}
