//! Listens for a job's ranks over TCP, for as long as the job runs.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Runtime;

use crate::protocol::{Body, Message, Topology};
use crate::records::{Recorded, Records};
use crate::roll_call::{PATIENCE, RollCall};

/// Open MPI forwards only variables with its own prefix. A command line would show the secret to
/// other users.
pub const VARIABLE: &str = "OMPI_RANKWISE_LISTENER";
/// The library tries no more.
const MAX_ADDRESSES: usize = 16;
/// All ranks connect at once. The kernel lowers this to its own limit.
const BACKLOG: u32 = 65_535;
const SECRET_LENGTH: usize = 32;
const SECRET_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_MESSAGE_BYTES: u64 = 1 << 30;

/// Gives each member its new rank, or `None` if all are to keep theirs.
pub type Renumber = Arc<dyn Fn(Topology) -> Option<Vec<u32>> + Send + Sync>;

/// What the library is to do.
#[derive(Default)]
pub struct Tasks {
    pub records: bool,
    pub renumber: Option<Renumber>,
}

pub struct Listener {
    runtime: Runtime,
    shared: Arc<Shared>,
    setting: String,
}

struct Shared {
    /// It shows a rank that it has reached this listener, before it sends the secret.
    greeting: String,
    secret: String,
    renumber: Option<Renumber>,
    roll_call: RollCall,
    heard: Mutex<Heard>,
}

/// What the ranks have said.
#[derive(Default)]
pub struct Heard {
    records: Records,
    /// Why some communicator was not offered to the mapper.
    reorder_fault: Option<String>,
}

impl Heard {
    pub fn into_recorded(self) -> Result<Recorded> {
        self.records.into_recorded()
    }

    /// Fails if ranks kept their numbers for some other cause than the mapper's choice.
    pub fn check_reordering(&self) -> Result<()> {
        self.records.check_started()?;
        self.reorder_fault.as_ref().map_or(Ok(()), |fault| Err(anyhow!("{fault}")))
    }
}

impl Listener {
    /// Port 0 is any free one.
    pub fn start(tasks: Tasks, port: u16) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let socket = runtime
            .block_on(async {
                listen(Ipv6Addr::UNSPECIFIED.into(), port)
                    .or_else(|_| listen(Ipv4Addr::UNSPECIFIED.into(), port))
            })
            .with_context(|| format!("cannot listen on port {port}"))?;
        let bound = socket.local_addr()?;
        let letters = [(tasks.records, "c"), (tasks.renumber.is_some(), "r")];
        let letters = letters.map(|(is_wanted, letter)| if is_wanted { letter } else { "" });
        let shared = Arc::new(Shared {
            greeting: random_word()?,
            secret: random_word()?,
            renumber: tasks.renumber,
            roll_call: RollCall::default(),
            heard: Mutex::default(),
        });
        let Shared { greeting, secret, .. } = &*shared;
        let addresses = own_addresses(bound.is_ipv6())?.join("/");
        let setting =
            format!("{}/{greeting}/{secret}/{}/{addresses}", letters.concat(), bound.port());
        runtime.spawn(accept_all(socket, Arc::clone(&shared)));
        Ok(Self { runtime, shared, setting })
    }

    /// The name and value that lead the library here.
    pub fn variable(&self) -> (&'static str, &str) {
        (VARIABLE, &self.setting)
    }

    /// After the job. A rank ends only once its record has arrived.
    pub fn stop(self) -> Heard {
        self.runtime.shutdown_background();
        std::mem::take(&mut self.shared.heard.lock())
    }
}

fn listen(address: IpAddr, port: u16) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv6() { TcpSocket::new_v6()? } else { TcpSocket::new_v4()? };
    socket.set_reuseaddr(true)?;
    socket.bind(SocketAddr::new(address, port))?;
    socket.listen(BACKLOG)
}

fn random_word() -> Result<String> {
    let mut bytes = [0; SECRET_LENGTH / 2];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("no random bytes: {error}"))?;
    Ok(hex::encode(bytes))
}

/// A node may not know this host's name, or reach it under that name.
fn own_addresses(has_ipv6: bool) -> Result<Vec<String>> {
    let mut interfaces = if_addrs::get_if_addrs().context("cannot list this host's addresses")?;
    interfaces.retain(|own| own.ip().is_ipv4() || (has_ipv6 && !own.is_link_local()));
    interfaces.sort_by_key(|own| (own.is_loopback(), own.ip().is_ipv6()));
    Ok(interfaces.iter().take(MAX_ADDRESSES).map(|own| own.ip().to_string()).collect())
}

async fn accept_all(socket: TcpListener, shared: Arc<Shared>) {
    loop {
        match socket.accept().await {
            Ok((connection, _)) => drop(tokio::spawn(serve(connection, Arc::clone(&shared)))),
            // Out of file descriptors, which come back as connections end.
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

async fn serve(mut connection: TcpStream, shared: Arc<Shared>) -> Result<()> {
    connection.set_nodelay(true)?;
    connection.write_all(shared.greeting.as_bytes()).await?;
    let mut secret = [0; SECRET_LENGTH];
    tokio::time::timeout(SECRET_TIMEOUT, connection.read_exact(&mut secret)).await??;
    ensure!(bool::from(secret.ct_eq(shared.secret.as_bytes())), "it is no rank of this job");
    let mut bytes = Vec::new();
    (&mut connection).take(MAX_MESSAGE_BYTES).read_to_end(&mut bytes).await?;
    let message = Message::parse(&String::from_utf8_lossy(&bytes));
    drop(bytes);
    let reply = match message {
        Ok(message) => shared.answer(message).await?,
        Err(fault) => {
            shared.heard.lock().reorder_fault = Some(format!("{fault:#}"));
            "keep".into()
        }
    };
    Ok(connection.write_all((reply + "\n").as_bytes()).await?)
}

impl Shared {
    async fn answer(&self, Message { rank, size, body }: Message) -> Result<String> {
        match body {
            Body::Unknown { library } => self.heard.lock().records.add_unknown_library(library),
            Body::Finish(record) => self.heard.lock().records.add_finish(rank, size, record),
            Body::Start { job } => {
                self.heard.lock().records.add_start(rank, size);
                if self.renumber.is_some() && self.may_reorder(job, rank, size).await {
                    return Ok("all".into());
                }
            }
            Body::Reorder(topology, neighbours) => {
                let renumber = self.renumber.clone().context("no reordering was asked for")?;
                let reply = move || renumber(topology).map(|ranks| neighbours.reply(&ranks));
                return Ok(tokio::task::spawn_blocking(reply).await?.unwrap_or("keep".into()));
            }
        }
        Ok("ok".into())
    }

    async fn may_reorder(&self, job: String, rank: u32, size: u32) -> bool {
        let are_all_present = self.roll_call.are_all_present(job, rank, size).await;
        if !are_all_present {
            self.heard.lock().reorder_fault = Some(format!(
                "not all of {size} ranks loaded the library and reached this host within \
                 {PATIENCE:?}"
            ));
        }
        are_all_present
    }
}
