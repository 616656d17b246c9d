//! Plain `srun` and `mpirun` lines on a cluster that has the hook.

use std::collections::BTreeSet;

use serde_json::json;

use super::*;

const HOOKED: Slurm = Slurm { hook: true, ..Slurm::V24_11 };
/// Two nodes on each switch.
const JOB: &str = "-w n2,n3,n5,n6 -N 4 -n 8";
const DEFAULT_ORDER: &str = "n2 n2 n3 n3 n5 n5 n6 n6";

/// `step NAME LINE` runs a line as a job of its own. The program is `app`.
fn run(slurm: Slurm, mpi: Mpi, script: &str) -> Home {
    let home = Home::new();
    home.command("sh").args(["-c", &mpi.build("hooked", "app")]).succeeds();
    home.write("site.conf", always_bcast(3));
    let set_up = format!(
        r#"export SLURM_MPI_TYPE=pmix OMPI_MCA_plm_rsh_agent=/bin/false
        step() {{ job "$1" {JOB} --wrap "$2"; }}
        rankwise machine import test slurm/topology.conf"#
    );
    slurm.run(&home, &format!("{set_up}\n{script}\nrankwise stats --limit 99 --json >stats.json"));
    home
}

fn stats(home: &Home) -> Value {
    serde_json::from_str(&home.read("stats.json")).unwrap()
}

/// One field of each step, from the oldest on.
fn of_steps(home: &Home, field: &str) -> String {
    let stats = stats(home);
    let steps = stats["steps"].as_array().unwrap().iter().rev();
    steps.map(|step| step[field].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// How the ranks of a job ran. It fails if the job printed anything but their lines.
fn outcome(home: &Home, name: &str) -> String {
    let said = home.read(&format!("{name}.out"));
    assert!(said.lines().all(|line| line.starts_with("rank ")), "{name}: {said}");
    let ranks = ranks(home, name);
    let order = match hosts(home, name) {
        hosts if hosts == DEFAULT_ORDER => "default".into(),
        _ if halves_are_together(&ranks) && ranks[0][0] == "n2" => "placed".into(),
        hosts => hosts,
    };
    assert!(ranks.iter().all(|words| words[2..] == ranks[0][2..]), "{name}: {said}");
    [&order, &ranks[0][2], &ranks[0][3]].map(String::as_str).join(" ")
}

fn check_outcomes(home: &Home, expected: &[(&str, &str)]) {
    for (name, expected) in expected {
        assert_eq!(outcome(home, name), *expected, "{name}: {:#}", stats(home)["steps"]);
    }
}

fn goes_from_off_to_on(slurm: Slurm, mpi: Mpi, launcher: &str) {
    let script = format!(
        "rankwise rules put site site.conf
        rankwise machine import test slurm/topology.conf --rule-set site
        [ $(rankwise machine mode test) = off ]
        step off '{launcher} ./app'
        rankwise machine mode test observe
        step recorded '{launcher} ./app'
        step observed '{launcher} ./app'
        rankwise machine mode test on --partition all
        step placed '{launcher} ./app'
        RANKWISE_MODE=off step opted_out '{launcher} ./app'
        RANKWISE_MODE=observe step only_observed '{launcher} ./app'
        rankwise machine mode test --control 100%
        step control '{launcher} ./app'
        rankwise machine mode test --control 0 --least-saving 100%
        step slight '{launcher} ./app'
        echo changed >>app
        step changed '{launcher} ./app'
        rankwise traffic history root:app.8-ranks >history"
    );
    let home = run(slurm, mpi, &script);
    check_outcomes(
        &home,
        &[
            ("off", "default - -"),
            ("recorded", "default recorded -"),
            ("observed", "default - -"),
            ("placed", "placed - rules"),
            ("opted_out", "default - -"),
            ("only_observed", "default - -"),
            ("control", "default - rules"),
            ("slight", "default - rules"),
            ("changed", "default recorded rules"),
        ],
    );
    assert_eq!(
        of_steps(&home, "treatment"),
        "recorded observed placed observed control slight recorded"
    );
    assert_eq!(of_steps(&home, "job_id"), "2 3 4 6 7 8 9");
    assert_eq!(home.read("history").matches("recorded by the hook").count(), 2);

    let stats = stats(&home);
    let placed = &stats["steps"][4];
    for (field, expected) in [
        ("user", json!("root")),
        ("program", json!("app")),
        ("nodes", json!("n[2-3,5-6]")),
        ("rank_count", json!(8)),
        ("exit_status", json!(0)),
    ] {
        assert_eq!(placed[field], expected, "{placed}");
    }
    assert!(placed["step_id"].as_str().unwrap().parse::<u32>().is_ok(), "{placed}");
    assert!(stats["steps"][6]["predicted_saving"].as_f64().unwrap() > 0.01, "{stats}");
    assert_eq!(stats["launched"]["steps"], 1.0);
    let node_hours = 4.0 * placed["run_seconds"].as_f64().unwrap() / 3600.0;
    assert!((stats["launched"]["node_hours"].as_f64().unwrap() / node_hours - 1.0).abs() < 1e-9);
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn srun_goes_from_off_to_on_under_slurm_24_11_and_open_mpi_5() {
    goes_from_off_to_on(HOOKED, Mpi::OPEN_MPI_5, "srun -N 4");
}

#[test]
#[ignore = "needs root"]
fn mpirun_in_a_slurm_job_goes_from_off_to_on() {
    goes_from_off_to_on(Slurm { hook: true, ..Slurm::V22_05 }, Mpi::System, "mpirun");
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn other_steps_are_left_alone_under_slurm_24_11_and_open_mpi_5() {
    let script = r#"rankwise machine mode test on
        printf '#!/bin/sh\nexec ./app\n' >wrapped; chmod +x wrapped
        cat >job.sh <<'JOB'
#!/bin/bash
export RANKWISE_EXPLAIN=1
srun -n 1 -N 1 ./app
srun hostname
srun ./wrapped
srun -m cyclic ./app
srun --cpu-bind=none ./app
SLURM_DISTRIBUTION=cyclic srun ./app
srun -N 2 -n 4 ./app
srun ./app </dev/ptmx
RANKWISE_REPORT_PORT=none srun ./app
RANKWISE_MACHINE=other srun ./app
rankwise profile --output app.mtx -- srun ./app
unset RANKWISE_EXPLAIN
look='env | grep -v "^_=" | sort; ulimit -a; umask; grep ^Sig[BI] /proc/self/status; ls /proc/self/fd'
srun --label bash -c "$look" | grep '^0: ' >hooked
RANKWISE_UNHOOKED=1 srun --label bash -c "$look" | grep '^0: ' >unhooked
srun sh -c 'exit 7' 2>/dev/null; echo status $?
JOB
        job others -w n2,n3,n5,n6 -N 4 -n 8 job.sh"#;
    let home = run(HOOKED, Mpi::OPEN_MPI_5, script);
    let said = home.read("others.out");
    let reasons: Vec<&str> = said
        .lines()
        .filter_map(|line| line.split_once("left alone, as "))
        .map(|own| own.1)
        .collect();
    let expected = [
        "only some of the job's nodes",
        "hostname is not linked",
        "wrapped is not linked",
        "-m lays out",
        "--cpu-bind lays out",
        "SLURM_DISTRIBUTION lays out",
        "only some of the job's nodes",
        "interactive",
        "invalid value 'none'",
        "no machine is named",
    ];
    assert_eq!(reasons.len(), expected.len(), "{said}");
    assert!(reasons.iter().zip(expected).all(|(reason, own)| reason.contains(own)), "{said}");
    assert!(said.contains("app.mtx: 8 ranks") && said.contains("status 7"), "{said}");
    assert_eq!(of_steps(&home, "treatment"), "");

    let differs_by_step = |line: &&str| {
        ["PMIX_", "precondition", "_PORT", "STEP_ID", "STEPID", "_PID", "TMPDIR"]
            .iter()
            .any(|own| line.contains(own))
    };
    let [hooked, unhooked] = ["hooked", "unhooked"].map(|name| home.read(name));
    let [hooked, unhooked] = [&hooked, &unhooked].map(|text| BTreeSet::from_iter(text.lines()));
    let changed: Vec<&str> = hooked
        .symmetric_difference(&unhooked)
        .copied()
        .filter(|line| !differs_by_step(line))
        .collect();
    assert!(hooked.len() > 50 && changed.is_empty(), "{changed:?}");
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn steps_outlast_the_daemon_and_hear_signals_under_slurm_24_11_and_open_mpi_5() {
    let script = r#"rankwise machine mode test on
        step recorded 'srun ./app'
        cat >signals.sh <<'JOB'
#!/bin/bash
await() { until [ "$(grep -c ^rank "$1")" = 8 ]; do sleep 0.1; done; }
set -m
touch to_process to_group to_each killed
srun ./app wait >to_process & await to_process; kill -USR1 $!; wait $!
srun ./app wait >to_group & await to_group; kill -USR1 -- -$!; wait $!
srun ./app wait >to_each & await to_each; kill -USR1 $(pgrep -P $!) $!; wait $!
srun ./app wait >killed & await killed; launcher=$(pgrep -P $! srun); kill -KILL $!
while grep -qs '^State:.[^Z]' "/proc/$launcher/status"; do sleep 0.1; done
JOB
        job signals -w n2,n3,n5,n6 -N 4 -n 8 signals.sh
        kill -STOP $daemon
        RANKWISE_HOOK_TIMEOUT= RANKWISE_EXPLAIN=1 step frozen 'srun /bin/true; srun ./app; srun ./app'
        RANKWISE_HOOK_TIMEOUT= job quiet -w n1,n4 -N 2 -n 4 --wrap 'srun ./app'
        kill -KILL $daemon
        job down -w n7,n8 -N 2 -n 4 --wrap 'srun ./app'
        rankwised --database-url sqlite://store.db 2>log2 &
        until grep -q listening log2; do sleep 0.1; done"#;
    let home = run(HOOKED, Mpi::OPEN_MPI_5, script);
    for name in ["to_process", "to_group", "to_each"] {
        let said = home.read(name);
        assert!(halves_are_together(&ranks_in(&said)), "{said}");
        assert_eq!(said.matches("signals 1\n").count(), 8, "{said}");
    }
    let frozen = home.read("frozen.out");
    assert_eq!(frozen.matches("did not answer within 600.0ms").count(), 1, "{frozen}");
    assert_eq!(frozen.matches("did not answer a moment ago").count(), 1, "{frozen}");
    assert_eq!(frozen.matches("\nrank ").count(), 16, "{frozen}");
    assert_eq!(outcome(&home, "quiet"), "n1 n1 n4 n4 - -");
    assert_eq!(outcome(&home, "down"), "n7 n7 n8 n8 - -");
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn each_user_has_their_own_profile_and_steps_under_slurm_24_11_and_open_mpi_5() {
    let script = format!(
        r#"rankwise machine mode test on
        step first 'srun ./app'
        chmod 1777 . local; mkdir -m 777 theirs
        echo "munge_socket = '$PWD/slurm/munge.socket'" >client.toml
        as_user() {{
            setpriv --reuid=nobody --regid=nogroup --clear-groups env USER=root RANKWISE_CONFIG=$PWD/client.toml \
                XDG_DATA_HOME=$PWD/theirs XDG_CACHE_HOME=$PWD/theirs "$@"
        }}
        for name in theirs_first theirs_second; do
            as_user sbatch --wait -o $name.out {JOB} --export=ALL --wrap 'srun --export=PATH,HOME,OMPI_MCA_btl,OMPI_MCA_mpi_yield_when_idle ./app'
        done
        as_user rankwise stats --json >theirs.json
        ! as_user rankwise stats --user root 2>refusal"#
    );
    let home = run(HOOKED, Mpi::OPEN_MPI_5, &script);
    check_outcomes(
        &home,
        &[("theirs_first", "default recorded -"), ("theirs_second", "placed - -")],
    );
    assert_eq!(of_steps(&home, "user"), "root nobody nobody");
    let theirs: Value = serde_json::from_str(&home.read("theirs.json")).unwrap();
    assert_eq!((theirs["steps"].as_array().unwrap().len(), &theirs["user_count"]), (2, &json!(1)));
    assert!(home.read("refusal").contains("another user's steps"));
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn ranks_trade_their_cpus_within_a_node_under_slurm_24_11_and_open_mpi_5() {
    let script = format!(
        r#"cat >job.sh <<'JOB'
#!/bin/sh
srun ./app >usual.out
RANKWISE_UNHOOKED=1 RANKWISE_TASK=1 RANKWISE_TASK_PLACES_0=1:0:0:1:1:0:1:1 srun ./app >traded.out
JOB
        job both {JOB} job.sh"#
    );
    let home = run(HOOKED, Mpi::OPEN_MPI_5, &script);
    let masks = |name| ranks(&home, name).iter().map(|words| &words[1][..]).collect::<String>();
    assert_eq!(masks("usual"), "12121212");
    // The last node's places are no permutation, so its ranks stay.
    assert_eq!(masks("traded"), "21122112");
}

#[test]
#[ignore = "needs root, micromamba and Debian"]
fn only_steps_that_start_count_and_their_own_program_under_slurm_24_11_and_open_mpi_5() {
    let script = r#"rankwise machine mode test on
        mkdir sub only; printf '#!/bin/sh\n' >sub/app; chmod +x sub/app; cp app only/other
        job all_cpus -w n2,n3,n5,n6 -N 4 -n 4 --exclusive --wrap 'srun -n 8 ./app'
        step script 'RANKWISE_EXPLAIN=1 srun -D sub ./app'
        step elsewhere 'srun --chdir=only ./other'
        job refused -w n2,n3,n5,n6 -N 4 --wrap 'srun --ntasks-per-node=2 ./app || true'
        job array -w n2,n3,n5,n6 -N 4 -n 8 --array=3-4 --wrap 'srun ./app'
        for id in 5 5_4 1; do rankwise stats --job $id --json >job$id.json; done
        rankwise traffic show root:app.8-ranks --json >profile.json"#;
    let home = run(HOOKED, Mpi::OPEN_MPI_5, script);
    assert!(home.read("script.out").contains("app is not linked"));
    assert!(home.read("refused.out").contains("Unable to create step"));
    assert_eq!(of_steps(&home, "program"), "app other app app");
    assert_eq!(of_steps(&home, "treatment"), "recorded recorded placed placed");
    let json = |name| serde_json::from_str::<Value>(&home.read(name)).unwrap();
    let count = |name| json(name)["steps"].as_array().unwrap().len();
    assert_eq!(["job5.json", "job5_4.json", "job1.json"].map(count), [2, 1, 1]);
    let of_step = &json("job1.json")["steps"][0]["run_seconds"];
    assert_eq!(&json("profile.json")["recording"]["run_seconds"], of_step);
}

#[test]
#[ignore = "needs root"]
fn a_slurm_job_hears_one_interrupt_from_a_terminal_once() {
    let script = format!(
        r#"rankwise machine mode test on
        echo 'trap : INT; srun ./app wait </dev/null >ranks 2>said; echo $? >status' >job.sh
        touch ranks said
        await() {{ timeout 30 sh -c "until $1; do sleep 0.1; done"; }}
        press() {{
            await '[ $(grep -c ^rank ranks) = 8 ]'
            printf '\003'
            await 'grep -q interrupt said'
            sleep 0.5; scancel --signal=USR1 1.0 || true
            await '[ -e status ]'
        }}
        press | env --default-signal=INT script -qec 'exec salloc {JOB} bash job.sh' /dev/null >terminal || true"#
    );
    let home = run(Slurm { hook: true, ..Slurm::V22_05 }, Mpi::System, &script);
    assert_eq!(home.read("status"), "0\n", "{}", home.read("said"));
    assert_eq!(of_steps(&home, "treatment"), "recorded");
}

#[test]
#[ignore = "needs root"]
fn a_slurm_job_counts_the_wait_for_its_placement_as_run_time() {
    let script = r#"rankwise machine mode test on --least-saving 0
        step recorded 'srun ./app'
        step late "kill -STOP $daemon; (sleep 8; kill -CONT $daemon) & srun ./app""#;
    let home = run(Slurm { hook: true, ..Slurm::V22_05 }, Mpi::System, script);
    assert_eq!(of_steps(&home, "treatment"), "recorded placed");
    let late = &stats(&home)["steps"][0];
    assert!(late["run_seconds"].as_f64().unwrap() > 6.0, "{late}");
}

#[test]
fn a_task_gets_back_the_export_list_of_its_job() {
    let home = Home::new();
    for (widened, changes) in [
        ("PATH,RANKWISE_TASK,HOME", "export SLURM_EXPORT_ENV=PATH,HOME\n"),
        ("RANKWISE_TASK,OMPI_RANKWISE_LISTENER", "export SLURM_EXPORT_ENV=NONE\n"),
        ("ALL", ""),
    ] {
        let mut prolog = home.rankwise("hook-task .");
        prolog.envs([("RANKWISE_TASK", "1"), ("SLURM_EXPORT_ENV", widened)]);
        assert_eq!(prolog.succeeds(), format!("unset RANKWISE_TASK\n{changes}"));
    }
}
