use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rankwise_formats::*;

type Entries = Vec<(u32, u32, f64)>;

/// The rank count, and every directed entry in order.
fn directed(profile: Profile) -> (u32, Entries) {
    let traffic = profile.traffic;
    let mut entries: Entries =
        traffic.entries().map(|(src, dst, bytes)| (src.0, dst.0, bytes)).collect();
    if traffic.is_symmetric() {
        entries.extend(entries.clone().into_iter().map(|(src, dst, bytes)| (dst, src, bytes)));
    }
    entries.sort_by_key(|&(src, dst, _)| (src, dst));
    (traffic.rank_count(), entries)
}

fn matrix(file: &[u8]) -> Result<Profile, Error> {
    matrix_market::read(Text::open(file)?)
}

fn run(file: &[u8]) -> Result<Profile, Error> {
    let mut run = monitoring::Run::default();
    run.read(Text::open(file)?)?;
    run.finish(None)
}

fn table(file: &[u8]) -> Result<Bindings, Error> {
    placement_table::read(Text::open(file)?)
}

fn ranks(file: &[u8]) -> Result<Vec<rankfile::Rank>, Error> {
    Ok(rankfile::read(Text::open(file)?)?.0)
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// The same text as editors and tools save it.
fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let texts = [
        text.into(),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace('\n', " \n\n"),
        text.trim_end().into(),
        format!("\u{feff}{text}"),
    ];
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts.into_iter().map(String::into_bytes).chain([utf16, gzip(text.as_bytes())]).collect()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T, Error>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "expected {cause:?} in {message:?}");
}

#[test]
fn every_form_of_matrix_market_is_read() {
    let both_ways = vec![(0, 1, 5.0), (1, 0, 5.0), (1, 2, 7.5), (2, 1, 7.5)];
    for (file, entries) in [
        (
            "coordinate real general\n% note\n3 3 4\n1 2 2\n3 1 1e3\n2 2 9\n1 2 3\n",
            vec![(0, 1, 5.0), (2, 0, 1000.0)],
        ),
        ("Coordinate REAL Symmetric\n3,3,2\n2;1;5\n,,\n3\t2\t7.5\n", both_ways.clone()),
        ("coordinate pattern general\n3 3 1\n3 1\n", vec![(2, 0, 1.0)]),
        (
            "array integer general\n3 3\n0\n4\n0\n5\n0\n0\n0\n6\n0\n",
            vec![(0, 1, 5.0), (1, 0, 4.0), (1, 2, 6.0)],
        ),
        ("array real symmetric\n3 3\n1\n5\n0\n1\n7.5\n1\n", both_ways),
        ("coordinate unsigned-integer general\n3 3 0\n", vec![]),
    ] {
        for title in ["", "Traffic of the last run\n"] {
            for saved in as_saved(&format!("{title}%%MatrixMarket matrix {file}")) {
                assert!(matrix_market::recognises(&Text::open(&saved[..]).unwrap()));
                assert_eq!(directed(matrix(&saved).unwrap()), (3, entries.clone()), "{file}");
            }
        }
    }
    let doubled =
        matrix(b"%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n").unwrap();
    assert!(doubled.warnings[0].contains("counts twice") && doubled.traffic.total_bytes() == 4.0);
}

#[test]
fn a_banner_may_have_one_percent_sign() {
    let body = "matrix coordinate real symmetric\n%MatrixMarket matrix array, once\n3 3 1\n3 1 5\n";
    for start in ["%MatrixMarket", "%% MatrixMarket", "% matrixmarket"] {
        let file = format!("% MatrixMarket file of a run\n{start} {body}");
        assert!(matrix_market::recognises(&Text::open(file.as_bytes()).unwrap()));
        assert_eq!(directed(matrix(file.as_bytes()).unwrap()), (3, vec![(0, 2, 5.0), (2, 0, 5.0)]));
    }
}

#[test]
fn bad_matrices_name_the_line_and_the_cause() {
    for (file, cause) in [
        ("coordinate complex general\n", "line 1: the banner says \"complex\""),
        ("coordinate real skew-symmetric\n", "general or symmetric"),
        ("coordinate real\n", "line 1: the banner is cut short"),
        ("coordinate real general\n", "ends before"),
        ("coordinate real general\n2 3 0\n", "line 2: the matrix is 2 by 3"),
        ("coordinate real general\n0 0 0\n", "line 2: the job has 0 ranks"),
        (
            "coordinate real general\n2 2 99999999999\n",
            "line 2: the traffic has more than the limit",
        ),
        ("array real general\n4194304 4194304\n1\n", "ends after 1 of"),
        ("coordinate real general\n2 2 1\n\n0 1 5\n", "line 4: index 0 is out of range"),
        ("coordinate real general\r\n2 2 1\r\n\r\n0 1 5\r\n", "line 4: index 0 is out of range"),
        ("coordinate real general\n2 2 1\n1 2 -5\n", "line 3: -5.0 is not a number of bytes"),
        ("coordinate real general\n2 2 1\n1 2 nan\n", "line 3: NaN is not"),
        (
            "coordinate real general\n2 2 1\n1 2 1,5\n",
            "line 3: expected \"row column bytes\", with no comma",
        ),
        ("coordinate real general\n2 2 1\n1 2\n", "line 3: expected \"row column bytes\""),
        ("coordinate real general\n2 2 1\n1 2 5\n2 1 5\n", "line 4: more entries than the 1"),
    ] {
        refused(matrix(format!("%%MatrixMarket matrix {file}").as_bytes()), cause);
    }
    let zipped = gzip(b"%%MatrixMarket matrix coordinate real general\n2 2 0\n");
    refused(matrix(&zipped[..zipped.len() - 6]), "cannot read the file");
}

#[test]
#[ignore = "slow"]
fn a_line_past_the_limit_is_refused() {
    refused(matrix(&gzip(&vec![b'x'; 65 << 20])), "line 1: longer than the limit");
    let third_is_long = [&b"% one\r\n\n"[..], &vec![b'x'; 65 << 20]].concat();
    refused(matrix(&third_is_long), "line 3: longer than the limit");
    let graph = rankwise_formats::metis::read(Text::open(&third_is_long[..]).unwrap());
    refused(graph, "line 3: longer than the limit");
}

#[test]
fn a_long_file_keeps_its_entries_and_line_numbers_across_blocks() {
    let entries: Entries =
        (0..90_000).map(|k| (k / 300, 300 + k % 300, f64::from(k) / 4.0 + 1.0)).collect();
    let lines: String =
        entries.iter().map(|(i, j, bytes)| format!("{} {} {bytes}\n", i + 1, j + 1)).collect();
    for (padding, end) in (0..14)
        .map(|padding| (" ".repeat(padding), "\r\n"))
        .chain([(String::new(), "\n"), (String::new(), "\r")])
    {
        let file = format!(
            "%%MatrixMarket matrix coordinate real general{padding}\n600 600 90000\n{lines}"
        );
        assert!(
            directed(matrix(file.replace('\n', end).as_bytes()).unwrap()) == (600, entries.clone())
        );
        let damaged = file.replace("\n290 301 ", "\n290 601 ").replace('\n', end);
        refused(matrix(damaged.as_bytes()), "line 86703: index 601 is out of range");
    }
}

const RUN: &str = "\
# POINT TO POINT
E\t0\t1\t1000 bytes\t1 msgs sent\t0,0,1
I\t0\t1\t68 bytes\t2 msgs sent
# OSC
# COLLECTIVES
C\t0\t2\t68 bytes\t2 msgs sent
D\tMPI_COMM_WORLD\tprocs: 0,1,2
A2A\t0\t8 bytes\t1 msgs sent
D\tMPI_COMMUNICATOR 3\tprocs: 0,1
# POINT TO POINT
I\t1\t0\t4 bytes\t1 msgs sent\t0,1,
";

#[test]
fn monitoring_counts_messages_once_and_keeps_silent_ranks() {
    for text in [RUN.into(), RUN.to_lowercase(), RUN.replace('\t', " "), format!("My run\n{RUN}")] {
        for saved in as_saved(&text) {
            assert!(monitoring::recognises(&Text::open(&saved[..]).unwrap()));
            assert_eq!(directed(run(&saved).unwrap()), (3, vec![(0, 1, 1068.0), (1, 0, 4.0)]));
        }
    }
    let with = |lines: &str| run(format!("{RUN}{lines}").as_bytes());
    assert_eq!(
        directed(with("S 1 2 9 bytes\nR 1 2 5 bytes\n").unwrap()).1[2..],
        [(1, 2, 9.0), (2, 1, 5.0)]
    );
    assert!(with("D MPI_COMM_SELF procs: 0\n").unwrap().warnings[0].contains("rank 1 does not"));
    refused(
        with("D MPI_COMM_SELF procs: 0\nD MPI_COMM_SELF procs: 0\n"),
        "line 13: rank 0 reports a second time",
    );
    refused(with("D MPI_COMM_WORLD procs: 0,1\n"), "line 12: runs of 3 and of 2 ranks are mixed");
    refused(with("E 0 3 1 bytes\n"), "rank 3 is out of range");
    refused(with("E 0 99999999 1 bytes\n"), "line 12: rank 99999999 is beyond the limit");
    refused(with("E 0 1 1,000 bytes\n"), "line 12: expected");
    refused(with("E 0 1\n"), "line 12: the record is cut short");
    refused(with("X 0 1 1 bytes\n"), "line 12: \"X\" is not a kind");
    refused(run(b"nothing\n"), "no Open MPI monitoring output");
}

#[test]
fn placements_are_read_as_people_keep_them() {
    let expected = Bindings { hosts: vec!["b".into(), "a".into()], cores: vec![4, 0] };
    for text in [
        "0\tb\t4\n1\ta\t0\n",
        "My job\nRank,Host,Core\n1,a,0\n,,\n0,\"b\",4\n",
        "host;core;rank\nb;4;0\na;0;1\n",
        "cpu node rank\n4 b 0\n0 a 1\n",
        ",rank,host,core\n7,0,b,4\n8,1,a,0\n",
    ] {
        as_saved(text)
            .iter()
            .for_each(|saved| assert_eq!(table(saved).unwrap(), expected, "{text}"));
    }
    for saved in as_saved("# mine\nrank 0=b slots=4-5\nRANK 1 = a  SLOT = 0-1 # note\n") {
        assert!(rankfile::recognises(&Text::open(&saved[..]).unwrap()));
        assert_eq!(ranks(&saved), ranks(b"rank 0=b slot=4-5\nrank 1=a slot=0-1"));
        assert_eq!(ranks(&saved).unwrap()[0].slot[0].cores, Some(4..6));
    }
    refused(table(b"0 a 0\n0 a 1\n"), "line 2: rank 0 is listed twice");
    refused(table(b"0 a 0\n2 a 1\n"), "rank 1 is missing");
    refused(table(b"pu,machine,rank\n1,a,0\n0,a,1\n"), "line 1: a header must name the columns");
    refused(table(b"0.0 a 0\n1 a 1\n"), "rank 0 is missing (line 1,");
    refused(table(b"0 a 0\n1 a\n"), "line 2: expected 3 fields");
    refused(ranks(b"rank 0=a slot=1:x\n"), "line 1: slot \"1:x\"");
    refused(ranks(b"rank 0=+e slot=0\n"), "line 1: expected a relative host");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_written_matrix_reads_back_the_same(
        entries in prop::collection::vec((1..=9u32, 1..=9u32, 0.0..1e18f64), 0..40), symmetric: bool,
    ) {
        let lines: String = entries.iter().map(|(i, j, bytes)| format!("{i} {j} {bytes}\n")).collect();
        let symmetry = if symmetric { "symmetric" } else { "general" };
        let file = format!("%%MatrixMarket matrix coordinate real {symmetry}\n9 9 {}\n{lines}", entries.len());
        let traffic = matrix(file.as_bytes()).unwrap().traffic;
let mut written = Vec::new();
        matrix_market::write(&traffic, &mut written).unwrap();
        prop_assert_eq!(matrix(&written).unwrap().traffic, traffic);
    }

    #[test]
    fn damage_is_refused_in_few_words_or_read(damage in prop::collection::vec((any::<usize>(), any::<u8>()), 1..4)) {
        let samples = [RUN, "%%MatrixMarket matrix array real symmetric\n2 2\n1\n2\n3\n", "0 a 0\n", "rank 0=a slot=0-1\n"];
        for sample in samples {
            let mut file = sample.as_bytes().to_vec();
            damage.iter().for_each(|&(at, byte)| file[at % sample.len()] = byte);
            for error in [run(&file).err(), matrix(&file).err(), table(&file).err(), ranks(&file).err()].into_iter().flatten() {
                prop_assert!((1..400).contains(&error.to_string().len()));
            }
        }
    }
}
