use rankwise_proto::v1;
use rankwise_topology::{CoreId, LinkEnds, Links, Location};

use crate::{Cluster, Control, Error, invalid};

/// The most hosts on all the paths of a reply.
const MAX_HOSTS: u64 = 1 << 23;

pub fn find_routes(
    cluster: &Cluster,
    request: &v1::RoutesRequest,
    control: &Control,
) -> Result<v1::Routes, Error> {
    let mut links_of = vec![None; cluster.parts().len()];
    let mut listed = 0;
    let route = |pair: &v1::HostPair| {
        let (part, from) = cluster.locate(&pair.src)?;
        let (other_part, to) = cluster.locate(&pair.dst)?;
        let machine = &cluster.parts()[part];
        let address = |node| machine.metric().address(Location { node, core: CoreId(0) });
        let distance =
            (part == other_part).then(|| machine.metric().distance(address(from), address(to)));
        let Some(distance) = distance.filter(|distance| distance.is_finite()) else {
            return Ok(v1::Route { unreachable: true, ..Default::default() });
        };
        let links = links_of[part].get_or_insert_with(|| Links::of(machine));
        let mut route = v1::Route { distance, hops: links.hops(from, to), ..Default::default() };
        // Only a torus's routes pass through hosts.
        if machine.network().geometry().torus().is_some() {
            listed += u64::from(route.hops) + 1;
            if listed > MAX_HOSTS {
                return Err(invalid(format!(
                    "the paths pass more than the limit of {MAX_HOSTS} hosts; send fewer pairs"
                )));
            }
            control.claim(64 * u64::from(route.hops + 1))?;
            route.hosts.reserve_exact(route.hops as usize + 1);
            route.hosts.push(machine.host_name(from));
            links.route(from, to, |link, _| {
                if let LinkEnds::Torus { to, .. } = links.ends(link) {
                    route.hosts.push(machine.host_name(to));
                }
            });
        }
        Ok(route)
    };
    Ok(v1::Routes {
        routes: super::each("pair", &request.pairs, control, route)?,
        ..Default::default()
    })
}
