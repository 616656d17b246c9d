//! The operations, one method each, shared by REST and gRPC.

mod networks;
mod rules;

use std::sync::Arc;

use rankwise_api::{self as api, Control, DescribedMachine, Traffic, quoted};
use rankwise_proto::v1;
pub(crate) use rules::RuleFile;

use crate::auth::Admin;
use crate::catalog::{Catalog, Encoded, Found};
use crate::documents::{Document, TaggedRules};
use crate::error::{Error, Kind, Result};
use crate::pool::Pool;
use crate::precondition::Precondition;
use crate::reference::{Reference, plain_name};
use crate::rule_files::RuleFiles;
use crate::watch::Watch;

const MOST_VERSIONS_PER_PAGE: u32 = 1000;

pub(crate) struct Service {
    catalog: Arc<Catalog>,
    pub(crate) pool: Pool,
    /// For what a starting job waits on, which must not queue behind placements.
    pub(crate) look_ups: Pool,
    files: RuleFiles,
}

impl Service {
    pub(crate) fn new(catalog: Arc<Catalog>, pool: Pool) -> Self {
        Self { catalog, pool, look_ups: Pool::new(2, 1), files: RuleFiles::new() }
    }

    /// Ends the calls that would otherwise never end.
    pub(crate) fn close(&self) {
        self.catalog.close();
    }

    pub(crate) fn watch(&self, request: v1::WatchRequest) -> Result<Watch> {
        Watch::start(Arc::clone(&self.catalog), request)
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.catalog.is_reachable()
    }

    async fn find<D: Document>(&self, reference: &str) -> Result<Found<D>> {
        self.catalog.get(Reference::parse(reference, D::NOUN)?).await
    }

    /// A stored machine, or a preset, whose version is 0.
    async fn machine(&self, reference: &str) -> Result<Found<DescribedMachine>> {
        match api::network::preset(reference) {
            Some(preset) => Ok(Found {
                document: Arc::new(preset.map_err(|cause| Kind::NotFound.because(cause.to_string()))?),
                name: reference.into(),
                version: 0,
            }),
            None => self.find(reference).await,
        }
    }

    pub(crate) async fn put_machine(&self, admin: &Admin, request: v1::PutMachineRequest) -> Result<v1::StoredMachine> {
        let v1::PutMachineRequest { name, content, format, topology } = request;
        plain_name(&name, DescribedMachine::NOUN)?;
        let read = move |_: &Control| {
            let (machine, warnings) = DescribedMachine::read(content.as_slice(), &format, &topology)?;
            let rule_set = machine.description().rule_set.as_deref();
            rule_set
                .map(|name| Reference::parse(name, TaggedRules::NOUN))
                .transpose()
                .map_err(|error| error.about("rule_set"))?;
            Ok((Encoded::new(machine), warnings))
        };
        let (encoded, warnings) = self.pool.run(Arc::default(), read).await?;
        let stored = self.catalog.put(admin, &name, encoded, &Precondition::default()).await?;
        Ok(v1::StoredMachine { warnings, ..stored.document.to_reply(&name, stored.version) })
    }

    pub(crate) async fn get_machine(&self, request: v1::NameRequest) -> Result<v1::StoredMachine> {
        let found = self.machine(&request.name).await?;
        Ok(found.document.to_reply(&found.name, found.version))
    }

    pub(crate) async fn list_hosts(&self, request: v1::ListHostsRequest) -> Result<v1::HostList> {
        let (mut reference, mut first) = (request.name.clone(), 0);
        if !request.page_token.is_empty() {
            let parts =
                request.page_token.split_once('-').and_then(|(v, at)| Some((v.parse().ok()?, at.parse().ok()?)));
            let (version, at): (u32, _) = parts.ok_or_else(|| bad_token(&request.page_token))?;
            // A preset has no versions.
            if !reference.starts_with(api::network::PRESET_PREFIX) {
                reference = format!("{}@{version}", Reference::parse(&reference, DescribedMachine::NOUN)?.name);
            }
            first = at;
        }
        let Found { document, version, .. } = self.machine(&reference).await?;
        let list = move || api::list_hosts(document.cluster(), first, request.page_size);
        let (hosts, next) = tokio::task::spawn_blocking(list).await.map_err(Error::internal)?;
        Ok(v1::HostList {
            hosts,
            version,
            next_page_token: next.map(|at| format!("{version}-{at}")).unwrap_or_default(),
        })
    }

    pub(crate) async fn put_traffic(&self, admin: &Admin, request: v1::PutTrafficRequest) -> Result<v1::StoredTraffic> {
        let v1::PutTrafficRequest { name, content, format, rank_count, file_name } = request;
        plain_name(&name, Traffic::NOUN)?;
        let read = move |control: &Control| {
            let profile = api::read_traffic(std::io::Cursor::new(content), (&format, &file_name), rank_count, control)?;
            Ok((Encoded::new(profile.traffic), profile.warnings))
        };
        let (encoded, warnings) = self.pool.run(Arc::default(), read).await?;
        let stored = self.catalog.put(admin, &name, encoded, &Precondition::default()).await?;
        Ok(v1::StoredTraffic { warnings, ..api::describe_traffic(&stored.document, &name, stored.version) })
    }

    pub(crate) async fn get_traffic(&self, request: v1::NameRequest) -> Result<v1::StoredTraffic> {
        let found = self.find::<Traffic>(&request.name).await?;
        Ok(api::describe_traffic(&found.document, &found.name, found.version))
    }

    pub(crate) async fn get_traffic_file(&self, request: v1::NameRequest) -> Result<v1::File> {
        let Found { document, version, .. } = self.find::<Traffic>(&request.name).await?;
        let write = move |_: &Control| {
            let mut content = Vec::new();
            api::write_traffic(&document, &mut content).map_err(Error::internal)?;
            Ok(v1::File { content, content_type: "text/plain".into(), version })
        };
        self.pool.run(Arc::default(), write).await
    }

    pub(crate) async fn list<D: Document>(&self, request: v1::ListRequest) -> Result<v1::VersionList> {
        let size = page_size(request.page_size);
        Ok(page(self.catalog.list::<D>(&request.page_token, size + 1), size, |last| last.name.clone()))
    }

    pub(crate) async fn history<D: Document>(&self, request: v1::HistoryRequest) -> Result<v1::VersionList> {
        let (name, size) = (plain_name(&request.name, D::NOUN)?, page_size(request.page_size));
        let before = match request.page_token.as_str() {
            "" => u32::MAX,
            token => token.parse().ok().filter(|&version| version > 1).ok_or_else(|| bad_token(token))?,
        };
        Ok(page(self.catalog.history::<D>(name, before, size + 1).await?, size, |last| last.version.to_string()))
    }

    pub(crate) async fn delete<D: Document>(&self, admin: &Admin, request: v1::NameRequest) -> Result<v1::Version> {
        self.catalog.delete::<D>(admin, plain_name(&request.name, D::NOUN)?, &Precondition::default()).await
    }

    /// `control` lets the caller watch the progress.
    pub(crate) async fn place(&self, mut request: v1::PlaceRequest, control: Arc<Control>) -> Result<v1::Placement> {
        // Time in the queue counts against the limit, so a job that waited long does not also search long.
        api::start_time_limit(request.time_limit_seconds, &control)?;
        let Found { document, version: machine_version, .. } = self.machine(&request.machine).await?;
        let (stored, traffic_version) = self.stored_traffic(&request.traffic_name).await?;
        let work = move |control: &Control| {
            let traffic = api::job_traffic(stored, request.traffic.take(), &request.pattern, control)?;
            let placement = api::place(document.cluster(), &traffic, &request, control)?;
            Ok(v1::Placement { machine_version, traffic_version, ..placement })
        };
        self.pool.run(control, work).await
    }

    pub(crate) async fn score(&self, mut request: v1::ScoreRequest) -> Result<v1::PlacementScore> {
        let Found { document, version: machine_version, .. } = self.machine(&request.machine).await?;
        let (stored, traffic_version) = self.stored_traffic(&request.traffic_name).await?;
        let work = move |control: &Control| {
            let traffic = api::job_traffic(stored, request.traffic.take(), &request.pattern, control)?;
            let score = api::score(document.cluster(), &traffic, &request, control)?;
            Ok(v1::PlacementScore { machine_version, traffic_version, ..score })
        };
        self.pool.run(Arc::default(), work).await
    }

    pub(crate) async fn select_nodes(&self, request: v1::NodeSelectionRequest) -> Result<v1::NodeSelection> {
        let Found { document, version: machine_version, .. } = self.machine(&request.machine).await?;
        // A scheduler waits for this, so on a machine of a usual size it does not queue behind placements.
        let pool = if document.is_quick_to_select() { &self.look_ups } else { &self.pool };
        let work = move |control: &Control| {
            Ok(v1::NodeSelection { machine_version, ..api::select_nodes(document.cluster(), &request, control)? })
        };
        pool.run(Arc::default(), work).await
    }

    /// With its version; nothing and 0 if no profile is named.
    async fn stored_traffic(&self, reference: &str) -> Result<(Option<Arc<Traffic>>, u32)> {
        if reference.is_empty() {
            return Ok((None, 0));
        }
        self.find::<Traffic>(reference).await.map(|found| (Some(found.document), found.version))
    }
}

fn page_size(asked: Option<u32>) -> usize {
    asked.filter(|&size| size > 0).unwrap_or(u32::MAX).min(MOST_VERSIONS_PER_PAGE) as usize
}

/// `versions` holds one more than `size` if there is a next page.
fn page(mut versions: Vec<v1::Version>, size: usize, token: impl Fn(&v1::Version) -> String) -> v1::VersionList {
    let next_page_token = if versions.len() > size { token(&versions[size - 1]) } else { String::new() };
    versions.truncate(size);
    v1::VersionList { versions, next_page_token }
}

fn bad_token(token: &str) -> Error {
    Kind::Invalid.because(format!("the page token {} is not one that this list gave", quoted(token)))
}
