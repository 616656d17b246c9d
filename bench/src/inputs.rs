//! Seeded traffic. Generated ranks are shuffled, so that no mapper gains from their order.

use std::collections::HashMap;

use anyhow::Result;
use rand_mt::Mt;
use rankwise_placement::{Control, Rank, Traffic, TrafficBuilder};

fn unit(random: &mut Mt) -> f64 {
    f64::from(random.next_u32()) / f64::from(u32::MAX)
}

fn shuffled(ranks: u32, pairs: impl IntoIterator<Item = (u32, u32, f64)>) -> Traffic {
    let mut random = Mt::new(1);
    let mut labels = (0..ranks).map(Rank).collect::<Vec<_>>();
    labels.sort_by_cached_key(|_| random.next_u64());
    let mut builder = TrafficBuilder::new(true);
    for (a, b, bytes) in pairs {
        builder
            .add(labels[a as usize], labels[b as usize], bytes.round())
            .expect("the entry is valid");
    }
    builder.build(ranks).expect("the ranks are in range")
}

fn pairs(traffic: &Traffic) -> impl Iterator<Item = (u32, u32, f64)> {
    traffic.entries().map(|(a, b, bytes)| (a.0, b.0, bytes))
}

pub(crate) fn pattern(text: &str) -> Result<Traffic> {
    let traffic =
        rankwise_api::JobTraffic::Pattern(text.into()).build(None, &Control::default())?;
    Ok(shuffled(traffic.rank_count(), pairs(&traffic)))
}

/// The recorded example, in its own rank order.
pub(crate) fn droplets() -> Result<Traffic> {
    read(include_bytes!("../../examples/droplets.mtx.gz"))
}

pub(crate) fn read(file: &[u8]) -> Result<Traffic> {
    let read = rankwise_api::read_traffic(file, ("", ""), None, &Control::default())?;
    Ok(std::sync::Arc::unwrap_or_clone(read.profile.traffic))
}

/// Like the halo of an unstructured mesh: random points in a cube, each exchanging with the dozen
/// or so near it.
pub(crate) fn mesh(ranks: u32) -> Traffic {
    let mut random = Mt::new(2);
    let side = (f64::from(ranks) / 3.2).cbrt();
    let mut cells = HashMap::<[i32; 3], Vec<(u32, [f64; 3])>>::new();
    let mut pairs = Vec::new();
    for rank in 0..ranks {
        let point = [(); 3].map(|()| side * unit(&mut random));
        let [x, y, z] = point.map(|coordinate| coordinate as i32);
        let around =
            (0..27).filter_map(|i| cells.get(&[x + i % 3 - 1, y + i / 3 % 3 - 1, z + i / 9 - 1]));
        for (other, place) in around.flatten() {
            let gap = point.iter().zip(place).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
            pairs.extend((gap < 1.0).then_some((rank, *other, 10.0 + 100.0 * (1.0 - gap))));
        }
        cells.entry([x, y, z]).or_default().push((rank, point));
    }
    shuffled(ranks, pairs)
}

/// A mesh in which one rank also exchanges with all the others.
pub(crate) fn hub(ranks: u32) -> Traffic {
    shuffled(ranks, pairs(&mesh(ranks)).chain((1..ranks).map(|rank| (0, rank, 20.0))))
}

/// A few ranks have very many partners, and a few pairs carry most bytes.
pub(crate) fn power_law(ranks: u32) -> Traffic {
    let mut random = Mt::new(3);
    let pair = |_| {
        let [a, b] = [(); 2].map(|()| (unit(&mut random).powi(3) * f64::from(ranks - 1)) as u32);
        (a, b, 100.0 / (0.001 + unit(&mut random)).powf(0.7))
    };
    shuffled(ranks, (0..4 * ranks).map(pair))
}

/// Every pair exchanges a random amount.
pub(crate) fn dense(ranks: u32) -> Traffic {
    let mut random = Mt::new(4);
    let all = (0..ranks).flat_map(|a| (0..a).map(move |b| (a, b)));
    shuffled(ranks, all.map(|(a, b)| (a, b, 1.0 + 1e6 * unit(&mut random).powi(4))))
}
