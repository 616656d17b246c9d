//! Callers who prove their user to a real `munged`. `daemon` and `bin` are accounts of every Debian
//! system.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::*;

/// A `munged` with a key of its own, in a folder that all users can enter.
struct Cluster {
    munged: Running,
    home: Home,
}

impl Cluster {
    fn start() -> Self {
        let home = Home::new();
        std::fs::set_permissions(home.path(""), Permissions::from_mode(0o755)).unwrap();
        home.command("mungekey").args(["--create", "--keyfile", "key"]).succeeds();
        let mut munged = home.command("munged");
        munged.args(["--foreground", "--force"]).stderr(Stdio::null());
        for file in ["socket", "key-file", "pid-file", "seed-file"] {
            munged.arg(format!("--{file}")).arg(home.path(file.trim_end_matches("-file")));
        }
        let munged = Running(munged.spawn().unwrap());
        wait_until("munged listens", || home.path("socket").exists());
        Self { munged, home }
    }

    fn daemon(&self) -> Daemon {
        let socket = self.home.path("socket");
        Daemon::with(
            Store::Sqlite,
            &["--anonymous", "none", "--munge-socket", socket.to_str().unwrap()],
        )
    }

    /// The value of the header. `options` go to `munge`.
    fn proof(&self, options: &str) -> String {
        let mut munge = self.home.command("munge");
        munge.args(["--socket", "socket"]).args(options.split(' '));
        format!("Munge {}", munge.succeeds().trim())
    }

    /// The command, as a user who has only the site's `client.toml`.
    fn rankwise(&self, daemon: &Daemon, user: &str, arguments: &str) -> Command {
        let settings = format!("server = \"{}\"\nmunge_socket = \"socket\"\n", daemon.address);
        self.home.write("client.toml", settings);
        if !self.home.path("rankwise").exists() {
            self.home.command("cp").arg(program("rankwise")).arg(".").succeeds();
        }
        let mut command = self.home.command("setpriv");
        command.args(["--reuid", user, "--regid", "65534", "--clear-groups", "./rankwise"]);
        command.args(arguments.split(' ')).env("RANKWISE_CONFIG", self.home.path("client.toml"));
        // The login name is only a claim.
        command.env("USER", "daemon");
        command
    }
}

#[test]
fn only_a_fresh_credential_of_this_cluster_and_service_is_taken() {
    let mut cluster = Cluster::start();
    let daemon = cluster.daemon();
    let who = |proof: &str| daemon.send("GET /v1/whoami", &[("authorization", proof)], "");
    let own_name = Command::new("id").arg("-un").succeeds();
    let proof = cluster.proof("-s rankwise");
    let identity =
        json!({"role": "user", "user": own_name.trim(), "token": "munge", "shared": false});
    assert_eq!(who(&proof).ok(), identity);
    who(&proof).refused(401, "Replayed");

    let mut forged = cluster.proof("-s rankwise").into_bytes();
    forged[80] = if forged[80] == b'A' { b'B' } else { b'A' };
    who(str::from_utf8(&forged).unwrap()).refused(401, "Invalid credential");
    who(&Cluster::start().proof("-s rankwise")).refused(401, "Invalid credential");
    who(&cluster.proof("-s slurm")).refused(401, "its payload is not");
    who(&cluster.proof("--no-input")).refused(401, "its payload is not");
    who("Munge nonsense").refused(401, "credential is refused");
    who(&format!("Munge {}", "A".repeat(4000))).refused(401, "too long");
    let brief = cluster.proof("-s rankwise --ttl 1");
    std::thread::sleep(std::time::Duration::from_millis(2100));
    who(&brief).refused(401, "Expired");

    let with = |daemon: &Daemon, line: &str| {
        daemon.send(line, &[("authorization", &cluster.proof("-s rankwise"))], "")
    };
    with(&daemon, "GET /v1/backup").refused(403, "even to root");
    assert_eq!(with(&daemon, "GET /").status, 403);
    with(&Daemon::start(Store::Sqlite), "GET /v1/whoami").refused(401, "has no --munge-socket");

    let last = cluster.proof("-s rankwise");
    cluster.munged.0.kill().unwrap();
    who(&last).refused(503, "munged");
    assert_eq!(daemon.call("GET /v1/whoami", "").ok()["role"], "admin");
}

#[test]
#[ignore = "needs root"]
fn two_users_cannot_read_or_replace_what_the_other_has_as_root() {
    let cluster = Cluster::start();
    let daemon = cluster.daemon();
    let by = |user, arguments: &str| cluster.rankwise(&daemon, user, arguments);
    cluster.home.write("pair.csv", "0,1,5\n");
    daemon.put("/v1/traffic/shared", "0,1,7\n");
    assert!(by("daemon", "traffic put app pair.csv").succeeds().starts_with("daemon:app@1"));
    assert!(by("bin", "traffic put app pair.csv").succeeds().starts_with("bin:app@1"));
    let place = "place --machine preset:midplane --json --traffic-name";
    let placed: Value = by("daemon", &format!("{place} app")).succeeds().parse().unwrap();
    let kept = format!("/v1/placements/{}", placed["id"].as_str().unwrap());

    for other in ["bin", "root"] {
        for reading in
            ["traffic get", "traffic get --json", "traffic show", "traffic history", place]
        {
            by(other, &format!("{reading} daemon:app"))
                .fails_with("reading another user's profile");
        }
        by(other, "traffic put daemon:app pair.csv").fails_with("writing a profile of daemon");
        by(other, "traffic delete daemon:app").fails_with("writing a profile of daemon");
        by(other, "traffic list --for-user daemon").fails_with("acting for daemon");
        by(other, "traffic put :shared pair.csv").fails_with("even to root");
        let listed = by(other, "traffic list").succeeds();
        assert!(listed.contains("shared") && !listed.contains("daemon:"), "{listed}");
    }
    let get = |user: &str, path: &str| {
        let proof = cluster.proof(&format!("-s rankwise --uid {user}"));
        daemon.send(&format!("GET {path}"), &[("authorization", &proof)], "")
    };
    get("bin", "/v1/traffic/daemon:app@1/file").refused(403, "another user's profile");
    get("bin", &kept).refused(403, "another user's");
    get("bin", &format!("{kept}/file")).refused(403, "another user's");
    assert_eq!(get("bin", "/v1/placements").ok()["placements"], json!([]));
    assert_eq!(get("daemon", &kept).ok()["summary"]["traffic"], "daemon:app@1");
    get("54321", "/v1/whoami").refused(401, "no user with the UID 54321");

    let job_token = daemon.rankwise("token create jobs --role user --shared").succeeds();
    let claiming = |user: &str| {
        let mut command = daemon.rankwise("traffic put app pair.csv");
        daemon.home.write("pair.csv", "0,1,9\n");
        command.env("RANKWISE_TOKEN", job_token.trim()).env("USER", user);
        command
    };
    assert!(claiming("ada").succeeds().starts_with("ada:app@1"));
    claiming("daemon").fails_with("was written with another key or token");
}

#[test]
#[ignore = "needs root"]
fn a_job_starts_while_munged_hangs_as_root() {
    let cluster = Cluster::start();
    let daemon = cluster.daemon();
    Command::new("kill").args(["-STOP", &cluster.munged.0.id().to_string()]).succeeds();
    let output =
        cluster.rankwise(&daemon, "root", "exec --rules site -- echo started").with_input(b"");
    assert_eq!(output.stdout, b"started\n");
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("did not answer within"),
        "{output:?}"
    );
}
