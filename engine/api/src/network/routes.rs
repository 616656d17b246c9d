use rankwise_proto::v1;
use rankwise_topology::{CoreId, LinkEnds, Links, Location, Network};

use crate::{Control, Error, Machine, invalid};

/// The most hosts on all the paths of a reply.
const MOST_HOSTS: u64 = 1 << 23;

pub fn find_routes(machine: &Machine, request: &v1::RoutesRequest, control: &Control) -> Result<v1::Routes, Error> {
    let (links, metric, mut listed) = (Links::new(machine.network()), machine.metric(), 0);
    let route = |pair: &v1::HostPair| {
        let (from, to) = (machine.node_named(&pair.src)?, machine.node_named(&pair.dst)?);
        let [one, other] = [from, to].map(|node| metric.address(Location { node, core: CoreId(0) }));
        let mut route =
            v1::Route { distance: metric.distance(one, other), hops: links.hops(from, to), ..Default::default() };
        if let Network::Torus(_) = machine.network() {
            listed += u64::from(route.hops) + 1;
            if listed > MOST_HOSTS {
                return Err(invalid(format!(
                    "the paths pass more than the limit of {MOST_HOSTS} hosts; send fewer pairs"
                )));
            }
            route.hosts.reserve_exact(route.hops as usize + 1);
            route.hosts.push(machine.host_name(from));
            links.route(from, to, |link| {
                if let LinkEnds::Torus { to, .. } = links.ends(link) {
                    route.hosts.push(machine.host_name(to));
                }
            });
        }
        Ok(route)
    };
    Ok(v1::Routes { routes: super::each("pair", &request.pairs, control, route)?, ..Default::default() })
}
