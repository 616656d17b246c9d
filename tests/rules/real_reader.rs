//! Open MPI's own reader says what a classic file means.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use rankwise_api::rules::{self, Collective};
use serde_json::json;

use crate::properties::{LARGEST, open_mpi_set};
use crate::random::Random;
use crate::{accept, check, decide, export, numbers};

struct Reader {
    folder: tempfile::TempDir,
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Reader {
    /// Of the installation under `prefix`, or of the system's.
    fn start(prefix: Option<String>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("reader");
        let bin = prefix.map_or(String::new(), |prefix| prefix + "/bin/");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/rule_reader.c");
        let mut compile = Command::new(format!("{bin}mpicc"));
        assert!(
            compile
                .env("OMPI_CC", "cc")
                .arg(source)
                .arg("-o")
                .arg(&program)
                .status()
                .expect("see tests/run")
                .success()
        );
        let paths = Command::new(format!("{bin}ompi_info"))
            .args(["--path", "pkglibdir", "--parsable"])
            .output()
            .unwrap();
        let component =
            String::from_utf8(paths.stdout).unwrap().trim().replace("path:pkglibdir:", "")
                + "/mca_coll_tuned.so";
        let mut process = Command::new(program)
            .arg(component)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { folder, answers: BufReader::new(process.stdout.take().unwrap()), process }
    }

    fn say(&mut self, line: String) -> String {
        writeln!(self.process.stdin.as_ref().unwrap(), "{line}").unwrap();
        (&mut self.answers).lines().next().expect("the reader crashed").unwrap()
    }

    fn loads(&mut self, file: &str) -> bool {
        let path = self.folder.path().join("rules");
        std::fs::write(&path, file).unwrap();
        self.say(format!("file {}", path.display())) == "loaded"
    }

    fn ask(&mut self, collective: Collective, ranks: i64, key: i64) -> [i64; 4] {
        let answer = self.say(format!("ask {} {ranks} {key}", collective.index()));
        let numbers: Vec<i64> = answer
            .split(' ')
            .map(|number| i64::from(number.parse::<i32>().unwrap() as u32))
            .collect();
        if numbers[0] == 0 { [0; 4] } else { numbers.try_into().unwrap() }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.process.stdin.take();
        self.process.wait().unwrap();
    }
}

fn exports_choose_as_their_sets(reader: &mut Reader, library: &str) {
    let mut compared = 0;
    for seed in 0..400 {
        let mut random = Random::new(seed);
        let (set, collectives) = open_mpi_set(&mut random, library);
        let rules = accept(&set);
        let unlimited = export(&rules, "ompi-classic", "", None).map(|file| (file, i64::MAX));
        let limited = |_| {
            export(&rules, "ompi-classic", "", Some(LARGEST)).map(|file| (file, LARGEST.into()))
        };
        let Ok((file, largest)) = unlimited.or_else(limited) else { continue };
        assert!(reader.loads(&file), "{file}");
        for query in (0..60).map(|_| random.query(&collectives)) {
            let call =
                rules::query(rules.set(), &serde_json::from_value(query.clone()).unwrap()).unwrap();
            if (2..=largest).contains(&call.comm_size) && !call.inter_communicator {
                let key =
                    call.collective.size_key(call.comm_size, call.data_size, call.element_size);
                assert_eq!(
                    reader.ask(call.collective, call.comm_size, key),
                    numbers(&decide(&rules, &query)),
                    "{query} in\n{set}\n{file}"
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 10_000, "{compared}");
}

fn damaged_files_are_read_alike(reader: &mut Reader, library: &str) {
    let clean = "2 # two\n7 2\n2 2\n0 1 0 0\n64 2 4 512\n8 3\n0 6 0 0\n100 3 0 4096\n4096 5 0 0\n3 \
        1\n4 2\n0 3 0 0\n1024 4 0 0\n";
    let splinters = [
        "0",
        "1",
        "2",
        "4",
        "8",
        "9",
        " ",
        "\n",
        "#",
        "-",
        "+",
        "k",
        ".",
        "0x",
        ",",
        "\r",
        "\t",
        "- ",
        " 7",
        "4294967297",
    ];
    let mut accepted = 0;
    let mut dropped = 0;
    for seed in 0..3000 {
        let mut random = Random::new(seed);
        let mut file = format!("{}{clean}", random.pick(&["", "", "rule-file-version-2\n"]));
        for _ in 0..=random.below(3) {
            let at = random.below(file.len());
            file.replace_range(at..at + random.below(2), random.pick(&splinters));
        }
        let checked = check(&file, "ompi-classic", library);
        let says_dropped = checked
            .findings
            .iter()
            .any(|finding| finding.message.contains("would ignore the whole file"));
        // A count beyond 32 bits corrupts the reader's heap before it runs out of numbers.
        if says_dropped && file.contains("4294967297") {
            continue;
        }
        let loads = reader.loads(&file);
        assert_eq!(says_dropped, !loads, "{file:?}: {:?}", checked.findings);
        dropped += u32::from(!loads);
        let Some(rules) = checked.rules else { continue };
        accepted += 1;
        for collective in ["bcast", "alltoall", "allgather", "allreduce", "gather"] {
            for (ranks, key) in [2, 4, 7, 8, 90]
                .into_iter()
                .flat_map(|ranks| [0, 52, 64, 100, 1024, 5000].map(|key| (ranks, key)))
            {
                let ours = numbers(&decide(
                    &rules,
                    &json!({"collective": collective, "comm_size": ranks, "size_key": key}),
                ));
                assert_eq!(
                    ours,
                    reader.ask(Collective::named(collective).unwrap(), ranks, key),
                    "{collective} {ranks} {key} in {file:?}"
                );
            }
        }
    }
    assert!(accepted > 500 && dropped > 500, "{accepted} {dropped}");
}

#[test]
fn exports_of_random_sets_choose_as_their_sets_do() {
    exports_choose_as_their_sets(&mut Reader::start(None), "ompi-4.1");
}

#[test]
#[ignore = "slow"]
fn damaged_files_mean_what_the_reader_makes_of_them() {
    let version =
        String::from_utf8(Command::new("mpirun").arg("--version").output().unwrap().stdout)
            .unwrap();
    damaged_files_are_read_alike(
        &mut Reader::start(None),
        &format!("ompi-{}", version.split_whitespace().nth(3).unwrap()),
    );
}

#[test]
#[ignore = "needs Open MPI 5, which tests/run installs with micromamba"]
fn both_hold_under_open_mpi_5() {
    let mut reader =
        Reader::start(Some(std::env::var("RANKWISE_TEST_MPI").unwrap() + "/openmpi-5.0"));
    exports_choose_as_their_sets(&mut reader, "ompi-5.0");
    damaged_files_are_read_alike(&mut reader, "ompi-5.0");
}
