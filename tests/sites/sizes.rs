//! A profile that is a grid, at other numbers of ranks.

use std::sync::Arc;

use rankwise_api::{Control, DescribedMachine, JobTraffic, Profile, Traffic, traffic_to_wire};
use rankwise_proto::v1;

fn built(mut traffic: JobTraffic, ranks: Option<u32>) -> Result<Arc<Traffic>, String> {
    traffic.build(ranks, &Control::default()).map_err(|error| error.to_string())
}

fn pattern(text: &str) -> v1::Traffic {
    traffic_to_wire(&built(JobTraffic::Pattern(text.into()), None).unwrap())
}

fn at_size(traffic: v1::Traffic, ranks: u32) -> Result<v1::Traffic, String> {
    built(JobTraffic::Inline(traffic), Some(ranks)).map(|traffic| traffic_to_wire(&traffic))
}

fn grid(traffic: v1::Traffic) -> Option<v1::Grid> {
    Profile::from_wire(traffic).unwrap().describe("", 0, &Control::default()).unwrap().grid
}

fn declaring(extents: &[u32], periodic: &[bool], traffic: v1::Traffic) -> v1::Traffic {
    let cartesian =
        vec![v1::CartesianTopology { extents: extents.into(), periodic: periodic.into() }];
    v1::Traffic { recording: Some(v1::Recording { cartesian, ..Default::default() }), ..traffic }
}

/// Rank 0 also exchanges so many bytes with every other.
fn with_hub(mut traffic: v1::Traffic, bytes: f64) -> v1::Traffic {
    for rank in 1..traffic.rank_count {
        traffic.src.push(0);
        traffic.dst.push(rank);
        traffic.bytes.push(bytes);
    }
    traffic
}

#[test]
fn a_grid_grows_and_shrinks_with_its_weights() {
    for (small, ranks, large) in [
        ("stencil:8x8x8,bytes=1x2x4", 1024, "stencil:16x8x8,bytes=1x2x4"),
        ("stencil:8x8x8,bytes=1x2x4", 27, "stencil:3x3x3,bytes=1x2x4"),
        ("stencil:4x4,bytes=8", 36, "stencil:6x6,bytes=8"),
        ("stencil:2x4x4,bytes=8", 128, "stencil:4x4x8,bytes=8"),
        ("stencil:3x12,wrap=noxyes,bytes=8", 144, "stencil:6x24,wrap=noxyes,bytes=8"),
        ("stencil:5x5x5,points=27,bytes=1024", 216, "stencil:6x6x6,points=27,bytes=1024"),
        ("stencil:6x5,points=9,wrap=no,bytes=64", 56, "stencil:8x7,points=9,wrap=no,bytes=64"),
        ("ring:4,bytes=3", 7, "ring:7,bytes=3"),
        ("fft:8x4,bytes=64", 64, "fft:8x8,bytes=64"),
    ] {
        assert_eq!(at_size(pattern(small), ranks), Ok(pattern(large)), "{small}");
    }
}

#[test]
fn a_declared_topology_tells_what_small_traffic_cannot() {
    let small = || pattern("stencil:2x2x1,bytes=8");
    assert!(at_size(small(), 64).unwrap_err().contains("may be those of a collective"));
    let declared = declaring(&[2, 2, 1], &[true; 3], small());
    assert_eq!(at_size(declared, 64), Ok(pattern("stencil:4x4x4,bytes=8")));
    // A topology that the traffic does not follow counts for nothing.
    for extents in [&[4, 4][..], &[0, 16], &[u32::MAX, u32::MAX]] {
        let unused = declaring(extents, &[true; 2], pattern("ring:16"));
        assert_eq!(at_size(unused, 32), Ok(pattern("ring:32")));
    }
}

#[test]
fn the_recorded_library_decides_how_the_ranks_are_divided() {
    for (open_mpi, large) in [(true, "stencil:12x6"), (false, "stencil:9x8")] {
        let recording = Some(v1::Recording { open_mpi: Some(open_mpi), ..Default::default() });
        assert_eq!(
            at_size(v1::Traffic { recording, ..pattern("stencil:4x3") }, 72),
            Ok(pattern(large))
        );
    }
}

#[test]
fn the_reply_says_what_was_assumed() {
    let machine = br#"{"network": {"torus": {"dims": [8, 8], "hop_cost": 1}}}"#;
    let (machine, _) = DescribedMachine::read(&machine[..], "", "").unwrap();
    let mut traffic = JobTraffic::Inline(with_hub(pattern("stencil:5x5,bytes=1000"), 40.0));
    let control = Control::default();
    let request = v1::PlaceRequest { rank_count: Some(64), ..Default::default() };
    let placed = rankwise_api::place(machine.cluster(), &mut traffic, &request, &control).unwrap();
    let assumed = "the profile is a periodic 5x5 grid of 25 ranks; for 64 it is taken to be a \
        periodic 8x8 grid, numbered in the same way and with the same mean bytes along each axis, \
        and without the 1.6% of bytes outside the grid";
    assert_eq!((placed.optimal, &placed.warnings[..]), (true, &[assumed.to_owned()][..]));
    let v1::Placement { hosts, cores, .. } = placed;
    let given = v1::ScoreRequest { hosts, cores, rank_count: Some(64), ..Default::default() };
    let score = rankwise_api::score(machine.cluster(), &mut traffic, &given, &control).unwrap();
    assert_eq!(score.warnings, [assumed]);
}

#[test]
fn any_other_profile_is_refused_at_another_size() {
    let mut shuffled = pattern("stencil:5x7");
    for rank in shuffled.src.iter_mut().chain(&mut shuffled.dst) {
        *rank = *rank * 12 % 35;
    }
    let found = grid(shuffled.clone()).unwrap();
    let mut extents: Vec<u32> = found.axes.iter().map(|axis| axis.extent).collect();
    extents.sort_unstable();
    assert_eq!((extents, found.in_rank_order), (vec![5, 7], false));

    let star = with_hub(v1::Traffic { rank_count: 9, ..Default::default() }, 1.0);
    assert_eq!(grid(star.clone()), None);
    for (traffic, cause) in [
        (shuffled, "not numbered along the axes"),
        (star, "it is no grid"),
        (with_hub(pattern("stencil:5x5,bytes=1000"), 800.0), "it is no grid"),
        (pattern("ring:32,group=8"), "it is no grid"),
        (pattern("stencil:3x2x2x2x2"), "may be those of a collective"),
        (v1::Traffic { rank_count: 1, ..Default::default() }, "it is no grid"),
    ] {
        let refusal = at_size(traffic, 64).unwrap_err();
        assert!(refusal.contains("but the job has 64") && refusal.contains(cause), "{refusal}");
    }
    assert!(
        at_size(pattern("ring:8"), 0).is_err() && at_size(pattern("ring:8"), u32::MAX).is_err()
    );
    let fixed = built(JobTraffic::Pattern("ring:8".into()), Some(9)).unwrap_err();
    assert_eq!(fixed, "the traffic has 8 ranks, but the job has 9");
}
