use std::process::{Child, Command};

use serde_json::Value;

use super::{Home, Run, Store, TOKEN, program, wait_until};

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
        let url = store.create(&home);
        Self::on(home, &url, arguments)
    }

    pub(crate) fn on(home: Home, url: &str, arguments: &[&str]) -> Self {
        let mut daemon = Self::launch(home, url, |launch| launch.args(arguments));
        daemon.await_address();
        daemon
    }

    /// Starts it, and does not wait for it to listen.
    pub(crate) fn launch(
        home: Home,
        url: &str,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let mut launch = home.command(program("rankwised"));
        launch.env("RANKWISE_LISTEN", "127.0.0.1:0");
        if !url.is_empty() {
            launch.args(["--database-url", url]).env("RANKWISE_ADMIN_TOKEN", TOKEN);
        }
        let process = spawn(&home, adjust(&mut launch));
        Self { home, address: String::new(), database_url: url.into(), launch, process }
    }

    /// By a command that ends in the daemon's program.
    pub(crate) fn started_by(home: Home, mut launch: Command, url: &str) -> Self {
        launch.args(["--listen", "127.0.0.1:0", "--database-url", url]);
        let process = spawn(&home, launch.env("RANKWISE_ADMIN_TOKEN", TOKEN));
        let mut daemon =
            Self { home, address: String::new(), database_url: url.into(), launch, process };
        daemon.await_address();
        daemon
    }

    /// Another daemon on the same store.
    pub(crate) fn replica(&self) -> Self {
        Self::on(Home::new(), &self.database_url, &[])
    }

    /// Kills it with no chance to tidy up, and starts it again.
    pub(crate) fn restart(&mut self) {
        self.kill();
        self.process = spawn(&self.home, &mut self.launch);
        self.await_address();
    }

    pub(crate) fn kill(&mut self) {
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

    pub(crate) fn await_address(&mut self) {
        wait_until("the daemon listens", || {
            let log = self.log();
            assert!(self.process.try_wait().unwrap().is_none(), "the daemon ended: {log}");
            let address =
                log.split_once("listening on ").and_then(|(_, rest)| rest.split_once(['\n', '"']));
            address
                .map(|(address, _)| self.address = address.replace("0.0.0.0", "127.0.0.1"))
                .is_some()
        });
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.home.path("log")).unwrap()
    }

    /// Whether any thread of a job is alive.
    pub(crate) fn is_searching(&self) -> bool {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.process.id())).unwrap();
        let mut names = threads
            .filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("comm")).ok());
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
    pub(crate) fn send(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Reply {
        try_send(&self.address, line, headers, body.as_ref()).unwrap()
    }

    pub(crate) fn call_as(&self, token: &str, line: &str, body: impl AsRef<[u8]>) -> Reply {
        self.send(line, &[("authorization", &format!("Bearer {token}"))], body)
    }

    /// Makes a token with the command, and returns its secret.
    pub(crate) fn token(&self, arguments: &str) -> String {
        self.rankwise(&format!("token create {arguments}")).succeeds().trim().into()
    }

    /// Runs a statement on its Postgres.
    pub(crate) fn sql(&self, statement: &str) -> String {
        Command::new("psql")
            .args(["-XAt", "-v", "ON_ERROR_STOP=1", "-c", statement, &self.database_url])
            .succeeds()
    }

    /// The most memory that it has had, in bytes.
    pub(crate) fn peak_memory(&self) -> u64 {
        self.memory("VmHWM:")
    }

    /// The bytes of its program and libraries that are paged in.
    pub(crate) fn code_in_memory(&self) -> u64 {
        self.memory("RssFile:")
    }

    fn memory(&self, field: &str) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let kibibytes = status.split_once(field).unwrap().1.split_whitespace().next().unwrap();
        1024 * kibibytes.parse::<u64>().unwrap()
    }

    /// `name` includes any labels.
    pub(crate) fn metric(&self, name: &str) -> u64 {
        let text = self.call("GET /metrics", "").text;
        let start = format!("rankwise_{name} ");
        text.lines().find_map(|line| line.strip_prefix(&start)).unwrap().parse().unwrap()
    }

    /// As the admin.
    pub(crate) fn call(&self, line: &str, body: impl AsRef<[u8]>) -> Reply {
        self.call_as(TOKEN, line, body)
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

pub(crate) fn try_send(
    address: &str,
    line: &str,
    headers: &[(&str, &str)],
    body: &[u8],
) -> Result<Reply, ureq::Error> {
    let (method, path) = line.split_once(' ').unwrap();
    let mut request =
        ureq::http::Request::builder().method(method).uri(format!("http://{address}{path}"));
    for &(name, value) in headers {
        request = request.header(name, value);
    }
    let config =
        ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
    let mut response = config.build().new_agent().run(request.body(body).unwrap())?;
    let text = response.body_mut().with_config().limit(1 << 28).read_to_string()?;
    let status = response.status().as_u16();
    let headers = response.headers().clone();
    Ok(Reply {
        status,
        text,
        etag: headers.get("etag").map_or("", |value| value.to_str().unwrap()).into(),
        headers,
    })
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
    headers: ureq::http::HeaderMap,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    /// Returns the error's code.
    #[track_caller]
    pub(crate) fn refused(self, status: u16, cause: &str) -> String {
        let error = serde_json::from_str::<Value>(&self.text)
            .unwrap_or_else(|_| panic!("{}", self.text))["error"]
            .take();
        assert!(
            self.status == status && error["message"].as_str().unwrap().contains(cause),
            "{} {error}",
            self.status
        );
        error["code"].as_str().unwrap().into()
    }
}
