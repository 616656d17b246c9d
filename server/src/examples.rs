//! What `--examples` loads and shows.

use std::sync::OnceLock;

use rankwise_proto::{DEFAULT_ADDRESS, v1};

use crate::access::{Admin, Caller};
use crate::service::Service;
use crate::transport::Port;

const MACHINES: [(&str, &[u8]); 2] = [
    ("midplane", include_bytes!("../../examples/midplane.json")),
    ("fat-tree", include_bytes!("../../examples/fat-tree.json")),
];
const TRAFFIC: (&str, &[u8]) = ("droplets", include_bytes!("../../examples/droplets.mtx.gz"));

/// Stores the examples under those of their names that are free, places the job, and returns what to tell the user.
pub(crate) async fn load(service: &Service, port: &Port) -> anyhow::Result<String> {
    let (caller, admin, address) = (Caller::examples(), Admin::of(Caller::examples())?, port.address());
    let named = |name: &str| v1::NameRequest { name: name.into() };
    let (profile, content) = TRAFFIC;
    let mut report = match service.get_traffic(&caller, named(profile)).await {
        Ok(_) => format!("Traffic \"{profile}\" is stored already.\n"),
        Err(error) if error.is_not_found() => {
            let request = v1::PutTrafficRequest { name: profile.into(), content: content.into(), ..Default::default() };
            let ranks = service.put_traffic(&caller, request).await?.rank_count;
            format!("Traffic \"{profile}\" is a recorded run of LAMMPS on {ranks} ranks.\n")
        }
        Err(error) => return Err(error.into()),
    };
    for (name, content) in MACHINES {
        let machine = match service.get_machine(named(name)).await {
            Err(error) if error.is_not_found() => {
                let request =
                    v1::PutMachineRequest { name: name.into(), content: content.into(), ..Default::default() };
                service.put_machine(&admin, request).await?
            }
            stored => stored?,
        };
        let request = v1::PlaceRequest { machine: name.into(), traffic_name: profile.into(), ..Default::default() };
        // An admin may have stored something else under these names, which is no reason not to start.
        let result = service.place(&caller, request, &OnceLock::new()).await.map_or_else(
            |error| error.to_string(),
            |placed| {
                let saving = 100.0 * (1.0 - placed.cost / placed.default_cost.max(f64::MIN_POSITIVE));
                format!("its placement costs {saving:.1}% less than the default order")
            },
        );
        report += &format!("  On \"{name}\" ({}): {result}.\n", machine.summary);
    }
    let command =
        if std::env::var_os("CARGO").is_some() { "cargo run --release --bin rankwise --" } else { "rankwise" };
    let url = if port.has_tls() { format!("https://{address}") } else { address.to_string() };
    let server = if url == DEFAULT_ADDRESS { String::new() } else { format!(" --server {url}") };
    let arguments = format!("place --machine fat-tree --traffic {profile} --format rankfile --output ranks.txt");
    Ok(format!("{report}Next, in another terminal:\n  {command} {arguments}{server}"))
}
