//! A target for each parser. None may panic, hang or exhaust memory, and what is accepted must hold
//! up in use.

use rankwise_api::hostlist::{self, Hostlist};
use rankwise_api::precondition::Tags;
use rankwise_api::rules::{self, timings};
use rankwise_api::{
    self as api, Budget, Control, DescribedMachine, Text, cpu_list, names, network, slurm_job,
};
use rankwise_launch::line::{Found, LaunchLine, Outline};
use rankwise_launch::node::report::Report;
use rankwise_proto::v1;

/// True if the input was accepted.
pub type Target = fn(&[u8]) -> bool;

/// `fuzz/run` takes the names from the files in `fuzz/seeds`, and a test keeps the two alike.
pub const TARGETS: &[(&str, Target)] = &[
    ("backup", backup),
    ("binding", |input| api::binding::read(&String::from_utf8_lossy(input)).is_ok()),
    ("columns", columns),
    ("cpu-list", |input| as_text(input, cpus)),
    ("devices", devices),
    ("hostfile", |input| Text::open(input).and_then(api::hostfile::read).is_ok()),
    ("hostlist", |input| as_text(input, hosts)),
    ("launch-line", |input| as_text(input, launch)),
    ("machine-hwloc", |input| machine(input, "hwloc")),
    ("machine-ibnetdiscover", |input| machine(input, "ibnetdiscover")),
    ("machine-kubernetes", |input| machine(input, "kubernetes")),
    ("machine-native", |input| machine(input, "")),
    ("machine-scotch", |input| machine(input, "scotch")),
    ("machine-slurm", |input| machine(input, "slurm")),
    ("machine-slurm-nodes", |input| machine(input, "slurm-nodes")),
    ("machine-slurm-yaml", |input| machine(input, "slurm-yaml")),
    ("node-cpus", |input| as_text(input, node_report)),
    ("pattern", |input| {
        as_text(input, |text| api::JobTraffic::Pattern(text.into()).build(None, &small()).is_ok())
    }),
    ("placement", |input| api::read_placement(input, "").is_ok()),
    ("request", request),
    ("rules-mpich-json", |input| rule_file(input, "mpich-json")),
    ("rules-native", |input| rule_file(input, "")),
    ("rules-ompi-classic", |input| rule_file(input, "ompi-classic")),
    ("rules-ompi-json", |input| rule_file(input, "ompi-json")),
    ("timings", |input| Text::open(input).and_then(timings::read).is_ok()),
    ("traffic-csv", |input| traffic(input, "")),
    ("traffic-grf", |input| traffic(input, "grf")),
    ("traffic-mat", |input| traffic(input, "mat")),
    ("traffic-metis", |input| traffic(input, "metis")),
    ("traffic-mtx", |input| traffic(input, "mtx")),
    ("traffic-prof", |input| traffic(input, "prof")),
    ("words", |input| as_text(input, words)),
];

fn as_text(input: &[u8], target: impl Fn(&str) -> bool) -> bool {
    str::from_utf8(input).is_ok_and(target)
}

/// Keeps valid but large inputs from taking the fuzzer's time.
fn small() -> Control {
    let control = Control::default();
    control.limit_memory(Budget::new(7 << 20).lease());
    control
}

fn hosts(text: &str) -> bool {
    let Ok(list) = Hostlist::parse(text) else { return false };
    if list.count() <= 4096 {
        let names: Vec<_> = list.hosts().collect();
        assert_eq!(names.len(), list.count() as usize);
        let written = hostlist::write(&names);
        assert_eq!(
            Hostlist::parse(&written).unwrap().hosts().collect::<Vec<_>>(),
            names,
            "{written}"
        );
    }
    true
}

fn cpus(text: &str) -> bool {
    let Ok(cpus) = cpu_list::parse(text) else { return false };
    assert_eq!(cpu_list::parse(&cpu_list::write(&cpus)).unwrap(), cpus);
    let list = cpu_list::CpuList::parse(text).unwrap();
    assert!(
        list.in_order().zip(0..).all(|(cpu, at)| list.nth(at) == Some(cpu) && list.contains(cpu))
    );
    true
}

fn node_report(text: &str) -> bool {
    let reports = Report::read_all(text);
    for (&rank, report) in &reports {
        assert_eq!(Report::read_all(&report.lines(rank).join("\n")).get(&rank), Some(report));
    }
    !reports.is_empty()
}

fn launch(text: &str) -> bool {
    let words: Vec<_> = text.split(' ').map(Into::into).collect();
    Outline::of(&words);
    let Found::Line(line) = LaunchLine::find(&words) else { return false };
    let Found::Line(again) = LaunchLine::find(&line.words()) else {
        panic!("{line:?} is no longer a line")
    };
    assert_eq!((&again.options, &again.program), (&line.options, &line.program));
    rankwise_launch::line::program_name(&line.words()).is_some()
}

/// The parsers of single words and short lines.
fn words(text: &str) -> bool {
    let accepted = [
        names::Reference::parse(text, "name").is_ok(),
        names::owned_name(text).is_ok(),
        !Tags::parse(text).is_empty(),
        api::grpc_timeout(text).is_some(),
        api::duration(text).is_ok(),
        api::read_settings(text, Some("/".as_ref())).is_ok(),
        rules::Library::parse(text).is_ok(),
        slurm_job::counts(text).is_ok(),
        !slurm_job::held_cpus(text, "1").is_empty(),
    ];
    accepted.contains(&true)
}

fn columns(input: &[u8]) -> bool {
    network::read_numbers(input, &["a", "b"]).is_ok()
        | network::read_host_pairs(input).is_ok()
        | network::read_messages(input).is_ok()
}

/// No mutation gets past gzip's checksum, so the input is zipped here.
fn backup(input: &[u8]) -> bool {
    let Ok(length) = u16::try_from(input.len()) else { return false };
    let stored = [
        &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff, 1][..],
        &length.to_le_bytes(),
        &(!length).to_le_bytes(),
        input,
    ]
    .concat();
    let Ok(mut reader) = api::BackupReader::new(stored.as_slice()) else { return false };
    std::iter::from_fn(|| reader.next_page().ok()?).count() > 0
}

/// An empty `format` also tries the recognisers.
fn traffic(input: &[u8], format: &str) -> bool {
    let Ok(read) = api::read_traffic(input, (format, ""), None, &small()) else { return false };
    let read = read.profile;
    read.describe("fuzzed", 1, &small()).ok();
    assert!(read.traffic.total_bytes().is_finite());
    if read.traffic.rank_count() <= 1 << 12 {
        let mut written = Vec::new();
        api::write_traffic(&read.traffic, &mut written).unwrap();
        let again = api::read_traffic(written.as_slice(), ("", ""), None, &Control::default())
            .unwrap()
            .profile
            .traffic;
        assert_eq!(
            (again.rank_count(), again.pair_count()),
            (read.traffic.rank_count(), read.traffic.pair_count())
        );
        api::traffic_from_wire(api::traffic_to_wire(&read.traffic)).expect("what is stored opens");
    }
    true
}

fn devices(input: &[u8]) -> bool {
    let nodes = "NodeName=n[1-2] Sockets=2 CoresPerSocket=2 ThreadsPerCore=2".as_bytes();
    let Ok(file) = api::DeviceFile::read(input, None, &|_, _| Err(String::new())) else {
        return false;
    };
    let devices = api::DeviceOptions { files: vec![file], ..Default::default() };
    let Ok(imported) = api::Import { devices, ..Default::default() }.read(nodes) else {
        return false;
    };
    let request =
        v1::PlaceRequest { pattern: "ring:3".into(), gpus_per_rank: Some(1), ..Default::default() };
    place(&imported.machine, request)
}

fn machine(input: &[u8], format: &str) -> bool {
    let Ok((machine, _)) = DescribedMachine::read(input, format, "") else { return false };
    machine.to_reply("m", 1);
    if machine.cluster().node_count() <= 1 << 10 {
        DescribedMachine::new(machine.description().clone()).expect("what is stored opens");
        for host in machine.cluster().hosts_from(0).take(8) {
            machine.cluster().locate(&host).expect("a listed host is found");
        }
        let request = v1::PlaceRequest {
            pattern: "ring:3".into(),
            effort: "fast".into(),
            ..Default::default()
        };
        place(&machine, request);
    }
    true
}

fn place(machine: &DescribedMachine, mut request: v1::PlaceRequest) -> bool {
    let control = small();
    let traffic = api::JobTraffic::new(None, request.traffic.take(), &request.pattern);
    let placed = traffic
        .and_then(|mut traffic| api::place(machine.cluster(), &mut traffic, &request, &control));
    placed
        .inspect(|placed| assert!(placed.cost.is_finite() && placed.lower_bound.is_finite()))
        .is_ok()
}

/// A request's JSON, with the hostlists, CPU lists and patterns inside it.
fn request(input: &[u8]) -> bool {
    let Ok(request) = api::from_json::<v1::PlaceRequest>(input) else { return false };
    let file = br#"{"network": {"torus": {"dims": [3, 4], "hop_cost": 5}},
        "node": {"levels": [{"name": "core", "count": 4, "cost": 1}], "threads_per_core": 2}}"#;
    place(
        &DescribedMachine::read(&file[..], "", "").unwrap().0,
        v1::PlaceRequest { effort: "fast".into(), ..request },
    )
}

fn rule_file(input: &[u8], format: &str) -> bool {
    let request = v1::PutRuleSetRequest {
        content: input.into(),
        format: format.into(),
        ..Default::default()
    };
    let Ok(read) = rules::check(&request).and_then(rules::Checked::accepted) else { return false };
    let stored = rules::Rules::from_record(read.to_record()).expect("what is stored opens");
    assert!(
        rules::diff(read.set(), stored.set(), &Default::default())
            .map_or(true, |differences| differences.is_empty())
    );
    true
}
