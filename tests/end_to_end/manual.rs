//! The commands of the README and the quick start, as printed.
//!
//! They run beside a real Slurm, in a network of their own, where the default port is free.

use crate::harness::*;

/// The lines of a page's shell blocks, as one script.
fn script(page: &str) -> String {
    let text = std::fs::read_to_string(in_project(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0);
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
    blocks.flat_map(str::lines).map(step).collect()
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
