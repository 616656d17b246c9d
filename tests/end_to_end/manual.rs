//! The manual's commands, as printed.
//!
//! Those of the README, the quick start and the page on Slurm run beside a real Slurm, in a network of
//! their own, where the default port is free.

use crate::harness::*;

fn shell_lines(page: &str) -> Vec<String> {
    let text = std::fs::read_to_string(in_project(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0);
    blocks.flat_map(str::lines).map(String::from).collect()
}

/// The lines of a page's shell blocks, as one script.
fn script(page: &str) -> String {
    let step = |line: &str| match line {
        // That is what runs this.
        "tests/run" => String::new(),
        // The reader leaves it running in a terminal of its own.
        _ if line.contains("rankwised") => format!(
            "(cd \"$project\"; exec {line}) & until curl -sf 127.0.0.1:7447/readyz; do kill -0 $!; \
             sleep 1; done\n"
        ),
        // What these make belongs in the checkout, and what the others make does not.
        _ if line.starts_with("cargo ") || line.contains("$PWD") => {
            format!("cd \"$project\"; {line}; cd -\n")
        }
        _ => format!("{line}\n"),
    };
    shell_lines(page).iter().map(|line| step(line)).collect()
}

fn follow(page: &str) -> (Home, String) {
    let home = Home::new();
    let project = in_project("").canonicalize().unwrap();
    home.build("broadcast", Mpi::System);
    std::fs::rename(home.path("broadcast"), home.path("myapp")).unwrap();
    std::os::unix::fs::symlink(project.join("examples"), home.path("examples")).unwrap();
    let mut slurm = home.command("timeout");
    slurm.arg("3000").arg(in_project("tests/slurm")).args([
        "bash",
        "-exc",
        &format!("mount --bind slurm /etc/slurm\n{}", script(page)),
    ]);
    // Cargo's own variables would make the build differ from a user's.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_") && name != "CARGO_HOME")
    {
        slurm.env_remove(name);
    }
    let said = slurm
        .envs(SMALL_CLUSTER)
        .env("project", project)
        .env("CARGO_NET_OFFLINE", "true")
        .succeeds();
    (home, said)
}

/// One test, as the second page would only wait for the first one's build.
#[test]
#[ignore = "needs root"]
fn the_readme_and_the_quick_start_work_as_printed() {
    let (home, said) = follow("README.md");
    assert!(
        said.contains("% less than the default order") && said.contains("mycluster@1"),
        "{said}"
    );
    assert!(
        home.read("ranks.txt").lines().count() == 128
            && home.read("placement.html").contains("Traffic before and after")
    );
    assert!(home.read("slurm-1.out").contains("myapp@3: 8 ranks"), "{}", home.read("slurm-1.out"));
    for (name, words) in [("slurm-2.out", "In 3 rounds of 8"), ("slurm-3.out", "8 ranks on")] {
        assert!(home.read(name).contains(words), "{}", home.read(name));
    }

    let (home, said) = follow("docs/quick-start.md");
    for words in [
        "cluster@1",
        "\"hostlist\":\"cn[",
        "coll_tuned_dynamic_rules_filename",
        "\"placements\":6.0",
        "rankwise_placements_total 6",
    ] {
        assert!(said.contains(words), "{words}: {said}");
    }
    assert!(home.read("rules.conf").contains("32768"));
}

#[test]
fn the_examples_for_gpus_work_as_printed() {
    let home = Home::new();
    std::os::unix::fs::symlink(in_project("examples"), home.path("examples")).unwrap();
    let lines = shell_lines("docs/gpus.md").into_iter().filter(|line| line.contains("examples/"));
    let said: Vec<String> = lines
        .map(|line| home.rankwise(line.strip_prefix("rankwise ").unwrap()).succeeds())
        .collect();
    assert!(said[0].contains("0 (nvidia)") && said[1].contains(r#""nics":["mlx5_3"]"#), "{said:?}");
    assert_eq!(said[2].lines().count(), 32);
}

#[test]
fn the_dashboards_questions_are_answered_as_printed() {
    let daemon = Daemon::with(Store::Sqlite, &["--examples"]);
    let page = std::fs::read_to_string(in_project("docs/monitoring.md")).unwrap();
    let rows = page.lines().filter(|line| line.starts_with("| Wh") && line.contains('?'));
    let quoted: Vec<&str> = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect();
    assert_eq!(quoted.len(), 7);
    for own in quoted {
        match own.strip_prefix("rankwise ") {
            Some(command) => drop(daemon.rankwise(command).succeeds()),
            None => {
                let reply = daemon.send(&format!("GET {own}"), &[], "");
                assert!(reply.status == 200 && !reply.text.contains("role=\"alert\""), "{own}");
            }
        }
    }
}

/// Lays the package's files over the system's, for this test's processes alone.
const WITH_PACKAGE: &str = r#"
    mkdir etc etc.work var var.work slurm
    mount -t overlay -o "lowerdir=$PWD/root/usr:/usr" none /usr
    mount -t overlay -o "lowerdir=$PWD/root/etc:/etc,upperdir=$PWD/etc,workdir=$PWD/etc.work" none /etc
    mount -t overlay -o "lowerdir=/var/lib,upperdir=$PWD/var,workdir=$PWD/var.work" none /var/lib
    mount --bind slurm /etc/slurm
    exec "$@""#;

/// There is no systemd here, and the nodes share the daemon's loopback address.
const ADMIN: &str = r#"
    socket="munge_socket = '$PWD/slurm/munge.socket'"
    systemctl() {
        echo "$socket" >>/etc/rankwise/rankwised.toml
        mkdir -p /var/lib/rankwise
        rankwised --config /etc/rankwise/rankwised.toml &
        until curl -sf 127.0.0.1:7447/readyz; do kill -0 $!; sleep 0.1; done
    }
    editor() { echo "$socket" >>"$1"; }
    sbatch() { env -u RANKWISE_TOKEN_FILE sbatch "$@"; }"#;

#[test]
#[ignore = "needs root"]
fn the_page_on_slurm_leads_from_nothing_to_placed_jobs() {
    let home = Home::new();
    let mut build = home.command(in_project("deploy/debian/build"));
    build.arg("--programs").arg(program("rankwise").parent().unwrap()).args(["--output", "."]);
    let package = build.env("DPKG_DEB_COMPRESSOR_TYPE", "none").succeeds();
    home.command("dpkg-deb").args(["--extract", package.trim(), "root"]).succeeds();
    home.command("sh").args(["-c", &Mpi::System.build("hooked", "myapp")]).succeeds();
    for name in ["examples", "deploy"] {
        std::os::unix::fs::symlink(in_project(name), home.path(name)).unwrap();
    }
    let lines = shell_lines("docs/slurm.md").join("\n");
    let mut site = home.command("timeout");
    site.args(["600", "unshare", "--mount", "bash", "-ec", WITH_PACKAGE, "bash"]);
    site.arg(in_project("tests/slurm")).args(["bash", "-exc", &format!("{ADMIN}\n{lines}")]);
    site.envs(SMALL_CLUSTER)
        .env_remove("RANKWISE_CONFIG")
        .env("RANKWISE_STAGE", home.path("local"));
    site.envs([("TEST_CLUSTER", "mycluster"), ("RANKWISE_HOOK_TIMEOUT", "20")]);
    let said = site.env("TMPDIR", home.path("local")).succeeds();

    let treatments = said
        .lines()
        .filter(|line| line.contains(" n["))
        .flat_map(|line| line.split_whitespace().nth(5));
    assert_eq!(treatments.collect::<Vec<_>>(), ["recorded", "placed", "recorded"], "{said}");
    let placed = home.read("slurm-3.out");
    assert!(placed.contains("rank 4 n1") && placed.matches("rules\n").count() == 8, "{placed}");
    // The last job's id depends on how many trial submissions came before it.
    let last = home.command("sh").args(["-c", "cat $(ls -v slurm-*.out | tail -n 1)"]).succeeds();
    for said in [home.read("slurm-6.out"), last] {
        assert!(said.contains("8 ranks on 4 nodes"), "{said}");
    }
}
