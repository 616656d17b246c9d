//! What `--examples` loads and shows. Every figure that the dashboard then has comes from work that
//! is done here.

use std::time::Instant;

use rankwise_proto::{DEFAULT_ADDRESS, v1};

use crate::access::{Admin, Caller};
use crate::error::Result;
use crate::service::{Service, Ticket};
use crate::transport::Port;

const MACHINES: [(&str, &[u8]); 2] = [
    ("midplane", include_bytes!("../../examples/midplane.json")),
    ("fat-tree", include_bytes!("../../examples/fat-tree.json")),
];
const TRAFFIC: (&str, &[u8]) = ("droplets", include_bytes!("../../examples/droplets.mtx.gz"));
/// Two versions, so that there is a difference to show.
const RULES: (&str, [&[u8]; 2]) = (
    "example",
    [
        include_bytes!("../../examples/bcast.json"),
        include_bytes!("../../examples/collectives.conf"),
    ],
);
const PATTERNS: [(&str, &str); 3] = [
    ("midplane", "stencil:32x16x16"),
    ("fat-tree", "stencil:16x8x8,points=27"),
    ("midplane", "fft:16x32"),
];

/// Stores the examples under those of their names that are free, places the job, and returns what
/// to tell the user.
pub(crate) async fn load(service: &Service, port: &Port) -> anyhow::Result<String> {
    let caller = Caller::examples();
    let admin = Admin::of(Caller::examples())?;
    let (profile, content) = TRAFFIC;
    let named = |name: &str| v1::NameRequest { name: name.into() };
    let mut report = match is_free(service.get_traffic(&caller, named(profile)).await)? {
        false => format!("Traffic \"{profile}\" is stored already.\n"),
        true => {
            let request = v1::PutTrafficRequest {
                name: profile.into(),
                content: content.into(),
                ..Default::default()
            };
            let ranks = service.put_traffic(&caller, request).await?.rank_count;
            format!("Traffic \"{profile}\" is a recorded run of LAMMPS on {ranks} ranks.\n")
        }
    };
    for (name, content) in MACHINES {
        if is_free(service.get_machine(named(name)).await)? {
            service
                .put_machine(
                    &admin,
                    v1::PutMachineRequest {
                        name: name.into(),
                        content: content.into(),
                        ..Default::default()
                    },
                )
                .await?;
        }
    }
    // An admin may have stored something else under these names, which is no reason not to start.
    let place = async |request| {
        timed(service, "Placements/Place", service.place(&caller, request, &Ticket::default()))
            .await
    };
    if is_free(service.describe_rule_set(RULES.0).await)? {
        use_rules(service, &admin).await?;
        for (machine, pattern) in PATTERNS {
            let _ = place(v1::PlaceRequest {
                machine: machine.into(),
                pattern: pattern.into(),
                effort: "fast".into(),
                ..Default::default()
            })
            .await;
        }
    }
    for (name, _) in MACHINES {
        let result = match place(v1::PlaceRequest {
            machine: name.into(),
            traffic_name: profile.into(),
            ..Default::default()
        })
        .await
        {
            Ok(placed) => {
                let saving =
                    100.0 * (1.0 - placed.cost / placed.default_cost.max(f64::MIN_POSITIVE));
                format!("its placement costs {saving:.1}% less than the default order")
            }
            Err(error) => error.to_string(),
        };
        report += &format!(
            "  On \"{name}\" ({}): {result}.\n",
            service.get_machine(named(name)).await?.summary
        );
    }
    let command = if std::env::var_os("CARGO").is_some() {
        "cargo run --release --bin rankwise --"
    } else {
        "rankwise"
    };
    let url = format!("{}://{}", if port.has_tls() { "https" } else { "http" }, port.address());
    let server = if url == format!("http://{DEFAULT_ADDRESS}") {
        String::new()
    } else {
        format!(" --server {url}")
    };
    let arguments = format!(
        "place --machine fat-tree --traffic {profile} --format rankfile --output ranks.txt"
    );
    Ok(format!(
        "{report}The dashboard is at {url}/\nNext, in another terminal:\n  {command} \
         {arguments}{server}"
    ))
}

fn is_free<T>(look_up: Result<T>) -> Result<bool> {
    look_up.map(|_| false).or_else(|error| if error.is_not_found() { Ok(true) } else { Err(error) })
}

/// These calls do not pass the gate, which times all others.
async fn timed<T>(
    service: &Service,
    operation: &'static str,
    call: impl Future<Output = Result<T>>,
) -> Result<T> {
    let started = Instant::now();
    call.await.inspect(|_| service.statistics.answered(operation, "ok", started.elapsed()))
}

async fn use_rules(service: &Service, admin: &Admin) -> Result<()> {
    let (name, versions) = RULES;
    for content in versions {
        service
            .put_rule_set(
                admin,
                v1::PutRuleSetRequest {
                    name: name.into(),
                    content: content.into(),
                    ..Default::default()
                },
            )
            .await?;
        let fetch =
            v1::RuleFileRequest { name: name.into(), library: "own".into(), ..Default::default() };
        timed(service, "RuleSets/GetRuleFile", service.get_rule_file(fetch)).await?;
    }
    for collective in ["bcast", "allreduce"] {
        let query = |(ranks, power): (u32, u32)| v1::Query {
            collective: collective.into(),
            comm_size: Some(ranks),
            data_size: Some(1 << power),
            ..Default::default()
        };
        let queries = [8, 128, 1024]
            .into_iter()
            .flat_map(|ranks| (0..24).map(move |power| (ranks, power)))
            .map(query)
            .collect();
        timed(
            service,
            "RuleSets/Decide",
            service.decide(v1::DecideRequest { name: name.into(), queries, explain: false }),
        )
        .await?;
    }
    Ok(())
}
