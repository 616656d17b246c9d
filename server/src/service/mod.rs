//! The operations, one method each, shared by REST and gRPC.

mod archive;
mod modes;
mod networks;
mod placement_lists;
mod placements;
mod rules;
mod statistics;
mod steps;
mod tokens;
mod traffic;

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use placement_lists::PlacementFilter;
pub(crate) use placements::Ticket;
use prost::Message;
use rankwise_api::names::{Reference, plain_name};
use rankwise_api::precondition::Precondition;
use rankwise_api::{self as api, Budget, Control, DescribedMachine, Import, Imported, quoted};
use rankwise_proto::v1;
pub(crate) use rules::RuleFile;
pub(crate) use steps::USUAL_WINDOW_SECONDS;

use crate::access::{Admin, Caller, Policy, Tokens};
use crate::catalog::{Catalog, Encoded, Found};
use crate::documents::{Document, TaggedRules};
use crate::error::{Error, Kind, Result};
use crate::options::{Options, StepOptions};
use crate::pool::Pool;
use crate::rule_files::RuleFiles;
use crate::single_flight::Flights;
use crate::statistics::{Finished, Recorder, Statistics};
use crate::time;
use crate::watch::Watch;
use tokio::sync::Mutex;

const MAX_PER_PAGE: u32 = 1000;
/// A machine's description as a reply and as its encoding takes so many times its stored size.
const DESCRIPTION_COPIES: u64 = 24;
/// A description up to this size is answered at once, off any pool.
const SMALL_DESCRIPTION: u64 = 16 << 10;
/// A host's name in a reply, and again when that is encoded.
const HOST_BYTES: u64 = 96;

pub(crate) struct Service {
    catalog: Arc<Catalog>,
    pub(crate) policy: Policy,
    pub(crate) memory: Arc<Budget>,
    pool: Arc<Pool>,
    /// For what a starting job waits on, which must not queue behind placements.
    pub(crate) look_ups: Pool,
    /// For the large JSON bodies of work, which must be read before it can join its twin on the
    /// pool.
    pub(crate) bodies: Pool,
    files: RuleFiles,
    placing: Flights<Arc<Finished>>,
    /// For the long work of readers, who have no rate, so that it holds up neither look-ups nor
    /// placements.
    pub(crate) reads: Pool,
    pub(crate) statistics: Arc<Statistics>,
    recorder: Recorder,
    step_limits: StepOptions,
    /// The part of its state that never changes.
    identity: v1::DaemonState,
    started: Instant,
    reporting: Mutex<()>,
    reading_counts: Mutex<()>,
}

impl Service {
    pub(crate) fn new(
        catalog: Arc<Catalog>,
        policy: Policy,
        options: &Options,
        address: SocketAddr,
    ) -> Self {
        let load = &options.load;
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let jobs = load.jobs.map_or(cores.clamp(2, 8), NonZeroUsize::get);
        let threads = load.threads.map_or(cores.min(8), usize::from);
        let memory = Budget::new(load.memory());
        let statistics = Arc::new(Statistics::new());
        Self {
            pool: Arc::new(
                Pool::new(jobs, load.queue, threads, Arc::clone(&memory)).in_background(),
            ),
            look_ups: Pool::new(2, None, 1, Arc::clone(&memory)),
            bodies: Pool::new(2, None, 1, Arc::clone(&memory)).in_background(),
            files: RuleFiles::new(),
            placing: Flights::new(),
            reads: Pool::new(2, None, 1, Arc::clone(&memory)).in_background(),
            recorder: Recorder::start(
                Arc::clone(&catalog),
                options.keep,
                Arc::clone(&memory),
                statistics.dropped_records(),
            ),
            statistics,
            step_limits: options.steps,
            identity: v1::DaemonState {
                name: format!(
                    "{}:{}",
                    rustix::system::uname().nodename().to_string_lossy(),
                    address.port()
                ),
                release: env!("CARGO_PKG_VERSION").into(),
                started: time::to_text(time::now_ms()),
                ..Default::default()
            },
            started: Instant::now(),
            reporting: Mutex::default(),
            reading_counts: Mutex::default(),
            catalog,
            policy,
            memory,
        }
    }

    /// Ends the calls that would otherwise never end.
    pub(crate) fn close(&self) {
        self.catalog.close();
    }

    pub(crate) fn watch(&self, caller: Arc<Caller>, request: v1::WatchRequest) -> Result<Watch> {
        Watch::start(Arc::clone(&self.catalog), caller, request)
    }

    pub(crate) fn check_ready(&self) -> Result<()> {
        let store = &self.catalog.store;
        if !store.is_reachable() {
            return Err(Kind::Unavailable.because("the store cannot be reached"));
        }
        if !store.is_writable() {
            return Err(Kind::Unavailable.because("the store takes no writes; is its disk full?"));
        }
        Ok(())
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.check_ready().is_ok()
    }

    /// Whether it started in the last ten minutes.
    pub(crate) fn is_new(&self) -> bool {
        self.started.elapsed() < Duration::from_secs(600)
    }

    /// For a page that takes longer to draw than an async thread may be held.
    pub(crate) async fn drawn<T: Send + 'static>(
        &self,
        draw: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.reads.run(Arc::default(), |_: &Control| draw()).await
    }

    pub(crate) fn tokens(&self) -> &Tokens {
        &self.catalog.tokens
    }

    async fn find<D: Document>(&self, reference: &str) -> Result<Found<D>> {
        self.catalog.get(Reference::parse(reference, D::NOUN)?).await
    }

    /// A stored machine, or a preset, whose version is 0.
    pub(crate) async fn machine(&self, reference: &str) -> Result<Found<DescribedMachine>> {
        match api::network::preset(reference) {
            Some(preset) => Ok(Found {
                document: Arc::new(preset.map_err(|cause| {
                    Kind::NotFound
                        .because(cause.to_string())
                        .with_reason(DescribedMachine::NOT_FOUND)
                })?),
                name: reference.into(),
                version: 0,
            }),
            None => self.find(reference).await,
        }
    }

    /// The machine that a request names, or the one that it carries, whose version is 0.
    async fn machine_of(
        &self,
        reference: &str,
        inline: Option<v1::Machine>,
    ) -> Result<Found<DescribedMachine>> {
        let Some(description) = inline else { return self.machine(reference).await };
        if !reference.is_empty() {
            return Err(Kind::Invalid.because("give `machine` or `inline_machine`, not both"));
        }
        let lease = self.memory.lease();
        let build = move |control: &Control| {
            let machine = DescribedMachine::within(description, control);
            Ok(machine
                .map_err(|error| Error::from(error).about("inline_machine"))?
                .counted_in(lease))
        };
        let document = Arc::new(self.bodies.run(Arc::default(), build).await?);
        Ok(Found { document, name: String::new(), version: 0 })
    }

    pub(crate) async fn put_machine(
        &self,
        admin: &Admin,
        request: v1::PutMachineRequest,
    ) -> Result<v1::StoredMachine> {
        let v1::PutMachineRequest { name, content, format, topology } = request;
        plain_name(&name, DescribedMachine::NOUN)?;
        let read = move |control: &Control| {
            let control = Some(control);
            let import =
                Import { format: &format, topology: &topology, control, ..Import::default() };
            let Imported { machine, warnings, .. } = import.read(content.as_slice())?;
            let rule_set = machine.description().rule_set.as_deref();
            rule_set
                .map(|name| Reference::parse(name, TaggedRules::NOUN))
                .transpose()
                .map_err(|error| Error::from(error).about("rule_set"))?;
            Ok((Encoded::new(machine), warnings))
        };
        let (encoded, warnings) = self.pool.run(Arc::default(), read).await?;
        let stored = self
            .catalog
            .put((&name, &admin.author()), encoded, &Precondition::default(), None)
            .await?;
        Ok(v1::StoredMachine { warnings, ..stored.document.to_reply(&name, stored.version) })
    }

    pub(crate) async fn get_machine(&self, request: v1::NameRequest) -> Result<v1::StoredMachine> {
        let found = self.machine(&request.name).await?;
        let bytes = found.document.description().encoded_len() as u64;
        let describe = move |control: &Control| {
            control.claim(DESCRIPTION_COPIES * bytes)?;
            Ok(found.document.to_reply(&found.name, found.version))
        };
        if bytes <= SMALL_DESCRIPTION {
            return describe(&Control::default());
        }
        self.look_ups.run(Arc::default(), describe).await
    }

    pub(crate) async fn list_hosts(&self, request: v1::ListHostsRequest) -> Result<v1::HostList> {
        let mut reference = request.name.clone();
        let mut first = 0;
        if !request.page_token.is_empty() {
            let parts = request
                .page_token
                .split_once('-')
                .and_then(|(v, at)| Some((v.parse().ok()?, at.parse().ok()?)));
            let (version, at): (u32, _) = parts.ok_or_else(|| bad_token(&request.page_token))?;
            // A preset has no versions.
            if !reference.starts_with(api::network::PRESET_PREFIX) {
                reference = format!(
                    "{}@{version}",
                    Reference::parse(&reference, DescribedMachine::NOUN)?.name
                );
            }
            first = at;
        }
        let Found { document, version, .. } = self.machine(&reference).await?;
        let list = move |control: &Control| {
            let page = api::host_page(document.cluster(), first, request.page_size);
            control.claim(HOST_BYTES * page.len() as u64)?;
            let next = Some(page.end).filter(|&next| next < document.cluster().node_count());
            Ok((document.cluster().hosts_from(page.start).take(page.len()).collect(), next))
        };
        let (hosts, next) = self.reads.run(Arc::default(), list).await?;
        Ok(v1::HostList {
            hosts,
            version,
            next_page_token: next.map(|at| format!("{version}-{at}")).unwrap_or_default(),
        })
    }

    pub(crate) async fn describe_host(
        &self,
        request: v1::HostRequest,
    ) -> Result<v1::HostDescription> {
        let Found { document, version: machine_version, .. } = self.machine(&request.name).await?;
        let describe = move |control: &Control| {
            control.claim(DESCRIPTION_COPIES * document.description().encoded_len() as u64)?;
            Ok(v1::HostDescription { machine_version, ..document.describe_host(&request)? })
        };
        self.reads.run(Arc::default(), describe).await
    }

    /// The last write to a name, which may be its deletion. It needs no store.
    pub(crate) fn last_write<D: Document>(&self, name: &str) -> Option<v1::Version> {
        self.catalog.last_write::<D>(name)
    }

    pub(crate) async fn list<D: Document>(
        &self,
        request: v1::ListRequest,
    ) -> Result<v1::VersionList> {
        Ok(self.list_some::<D>(request, |_| true))
    }

    fn list_some<D: Document>(
        &self,
        request: v1::ListRequest,
        is_listed: impl Fn(&str) -> bool,
    ) -> v1::VersionList {
        let size = page_size(request.page_size);
        let found = self.catalog.list::<D>(&request.page_token, size + 1, is_listed);
        let (versions, next_page_token) = page(found, size, |last| last.name.clone());
        v1::VersionList { versions, next_page_token }
    }

    pub(crate) async fn history<D: Document>(
        &self,
        request: v1::HistoryRequest,
    ) -> Result<v1::VersionList> {
        plain_name(&request.name, D::NOUN)?;
        self.history_of::<D>(request).await
    }

    /// The caller has checked the name.
    async fn history_of<D: Document>(
        &self,
        request: v1::HistoryRequest,
    ) -> Result<v1::VersionList> {
        let size = page_size(request.page_size);
        let before = match request.page_token.as_str() {
            "" => u32::MAX,
            token => {
                token.parse().ok().filter(|&version| version > 1).ok_or_else(|| bad_token(token))?
            }
        };
        let versions = self.catalog.history::<D>(&request.name, before, size + 1).await?;
        let (versions, next_page_token) = page(versions, size, |last| last.version.to_string());
        Ok(v1::VersionList { versions, next_page_token })
    }

    pub(crate) async fn delete_machine(
        &self,
        admin: &Admin,
        request: v1::NameRequest,
    ) -> Result<v1::Version> {
        let name = plain_name(&request.name, DescribedMachine::NOUN)?;
        self.catalog
            .delete::<DescribedMachine>((name, &admin.author()), &Precondition::default())
            .await
    }
}

fn page_size(asked: Option<u32>) -> usize {
    asked.filter(|&size| size > 0).unwrap_or(u32::MAX).min(MAX_PER_PAGE) as usize
}

/// A page and the token of the next. `items` holds one more than `size` if there is one.
fn page<T>(mut items: Vec<T>, size: usize, token: impl Fn(&T) -> String) -> (Vec<T>, String) {
    let next = if items.len() > size { token(&items[size - 1]) } else { String::new() };
    items.truncate(size);
    (items, next)
}

/// A page token that is a number; `first` if there is none.
fn position(token: &str, first: i64) -> Result<i64> {
    if token.is_empty() { Ok(first) } else { token.parse().map_err(|_| bad_token(token)) }
}

fn bad_token(token: &str) -> Error {
    Kind::Invalid
        .because(format!("the page token {} is not one that this list gave", quoted(token)))
}
