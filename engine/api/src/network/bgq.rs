use rankwise_proto::v1;
use rankwise_topology::bgq::{Cutoffs, Fifo, FifoRouter, Layout};

use super::each;
use crate::{Cluster, Control, Error, invalid};

/// The most ranks in a whole map, and processes in a listed layout.
const MAX_MAPPED: u32 = 1 << 26;
const MAX_LISTED: usize = 1 << 23;

fn layout(cluster: &Cluster, given: Option<&v1::Layout>) -> Result<(Layout, Vec<String>), Error> {
    let absent = v1::Layout::default();
    let v1::Layout { mapping, processes_per_node, threads_per_process, charm_compatible, map } =
        given.unwrap_or(&absent);
    let network = cluster.whole()?.network();
    let threads = threads_per_process.unwrap_or(1);
    let layout = match (mapping.as_str(), map.len()) {
        ("", 0) => Layout::mapped(network, "ABCDET", processes_per_node.unwrap_or(1), threads)?,
        (mapping, 0) => Layout::mapped(network, mapping, processes_per_node.unwrap_or(1), threads)?,
        ("", numbers) if numbers <= 6 * MAX_LISTED => {
            Layout::listed(network, map, *processes_per_node, threads)?
        }
        ("", _) => {
            return Err(invalid(format!(
                "the map has more than the limit of {MAX_LISTED} processes"
            )));
        }
        _ => return Err(invalid("give the layout a `mapping` or a `map`, not both")),
    };
    let warning = "T is not last in the mapping, so the consecutive ranks of one process's threads \
        lie on different nodes";
    let warnings = Vec::from_iter(layout.splits_processes().then(|| warning.into()));
    Ok((layout.charm_compatible(*charm_compatible), warnings))
}

pub fn locate_ranks(
    cluster: &Cluster,
    request: &v1::CoordinatesRequest,
    control: &Control,
) -> Result<v1::Locations, Error> {
    let (layout, warnings) = layout(cluster, request.layout.as_ref())?;
    let locate = |&rank: &u32| {
        let place = layout.place(rank)?;
        Ok(v1::Location {
            coords: place.coords.into(),
            folded: place.folded.into(),
            node: Some(place.node.0),
        })
    };
    Ok(v1::Locations {
        locations: each("item", &request.ranks, control, locate)?,
        rank_count: layout.rank_count(),
        folded_shape: layout.folded_extents().into(),
        warnings,
        ..Default::default()
    })
}

pub fn find_ranks(
    cluster: &Cluster,
    request: &v1::RanksRequest,
    control: &Control,
) -> Result<v1::Ranks, Error> {
    let (layout, warnings) = layout(cluster, request.layout.as_ref())?;
    let find = |v1::Location { coords, folded, node }: &_| {
        let rank = match (&coords[..], &folded[..]) {
            ([], []) => return Err(invalid("give `coords` or `folded`")),
            ([], folded) => layout.rank_at_folded(folded)?,
            (coords, _) => layout.rank_at(coords)?,
        };
        if node.is_some() || !(coords.is_empty() || folded.is_empty()) {
            let place = layout.place(rank)?;
            if node.is_some_and(|node| node != place.node.0)
                || !(folded.is_empty() || *folded == place.folded)
            {
                return Err(invalid(
                    "its `coords`, `folded` and `node` are not one place; give one of the first two",
                ));
            }
        }
        Ok(rank)
    };
    Ok(v1::Ranks {
        ranks: each("location", &request.locations, control, find)?,
        warnings,
        ..Default::default()
    })
}

pub fn map_fifos(
    cluster: &Cluster,
    request: &v1::FifoRequest,
    control: &Control,
) -> Result<v1::FifoMap, Error> {
    let cutoffs = request
        .cutoffs
        .as_ref()
        .map(|given| Cutoffs::new(&given.plus, &given.minus))
        .transpose()?;
    let router = FifoRouter::new(cluster.whole()?.network(), cutoffs)?;
    match (request.rank, &request.layout, &request.pairs[..]) {
        (Some(rank), given, []) => {
            whole_map(&router, layout(cluster, given.as_ref())?, rank, control)
        }
        (None, None, pairs) => {
            let fifo = |pair: &v1::FifoPair| {
                let end = |name: &str, coords| {
                    router.check(coords).map_err(|cause| invalid(format!("in `{name}`, {cause}")))
                };
                Ok(to_wire(router.fifo(end("local", &pair.local)?, end("remote", &pair.remote)?)))
            };
            Ok(v1::FifoMap { fifos: each("pair", pairs, control, fifo)?, ..Default::default() })
        }
        _ => Err(invalid("give `pairs`, or a `rank` with its `layout`")),
    }
}

fn whole_map(
    router: &FifoRouter,
    (layout, warnings): (Layout, Vec<String>),
    rank: u32,
    control: &Control,
) -> Result<v1::FifoMap, Error> {
    let local = layout.coords(rank)?;
    let count = layout.rank_count();
    if layout.ranks_per_node() > 64 {
        return Err(invalid(format!(
            "the layout has {} ranks on a node, and Blue Gene/Q has 64",
            layout.ranks_per_node()
        )));
    }
    if count > MAX_MAPPED {
        return Err(invalid(format!(
            "the layout has {count} ranks, and the limit for a whole map is {MAX_MAPPED}"
        )));
    }
    let digit = |other| match control.is_cancelled() {
        true => Err(Error::Cancelled),
        false => {
            Ok(char::from(b"0123456789ab"[router.fifo(&local, &layout.coords(other)?).index()]))
        }
    };
    let Cutoffs { plus, minus } = router.cutoffs(&local);
    Ok(v1::FifoMap {
        map: (0..count).map(digit).collect::<Result<_, _>>()?,
        legend: Fifo::all().map(to_wire).collect(),
        cutoffs: Some(v1::Cutoffs { plus: plus.into(), minus: minus.into() }),
        warnings,
        ..Default::default()
    })
}

fn to_wire(fifo: Fifo) -> v1::Fifo {
    v1::Fifo { name: fifo.name().into(), mask: fifo.mask() }
}
