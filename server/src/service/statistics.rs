//! Statistics and the records of placements.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use rankwise_api::{Control, Placed, quoted, steps};
use rankwise_proto::v1;

use super::Service;
use crate::error::{Error, Kind, Result};
use crate::statistics::{Window, age_of, first_id_within, unzip};
use crate::store::{Part, StepFilter};
use crate::time;

const REPORT_EVERY: Duration = Duration::from_secs(5);
const REPORTS_BETWEEN_PRUNINGS: u64 = 120;
/// For a record of this daemon's that is asked for to reach the store.
const RECORD_TIMEOUT: Duration = Duration::from_secs(30);
/// As long as a person would wait for a page.
const SOON: Duration = Duration::from_secs(10);
/// A record of this age may still be on its way from another daemon.
const YOUNG: Duration = Duration::from_secs(2);
/// A rank in a record that is decoded and sent.
const RANK_BYTES: u64 = 192;

pub(super) fn decoded<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(Error::internal)
}

fn is_visible(summary: &v1::PlacementSummary, only_of: Option<&str>) -> bool {
    only_of.is_none_or(|user| user == summary.caller)
}

impl Service {
    /// Takes the counts to the store for as long as the daemon runs.
    pub(crate) async fn keep_reporting(self: Arc<Self>) {
        for turn in 0u64.. {
            self.catalog.store.probe_writing().await;
            if self.report().await.is_ok() && turn.is_multiple_of(REPORTS_BETWEEN_PRUNINGS) {
                let _ = self.catalog.store.prune_counts(time::now_ms()).await.map_err(Error::from);
            }
            tokio::time::sleep(REPORT_EVERY).await;
        }
    }

    /// Saves what is still in memory, as the daemon stops.
    pub(crate) async fn sign_off(&self) {
        if self.report().await.is_ok() {
            self.recorder.settle(None).await;
            let _ = self.catalog.store.forget_daemon(&self.identity.name).await;
        }
    }

    async fn report(&self) -> Result<()> {
        let _alone = self.reporting.lock().await;
        let state = self.state().await;
        let catalog = Arc::clone(&self.catalog);
        let statistics = Arc::clone(&self.statistics);
        let counts = statistics.take(self.pool.take_deepest());
        // In a task of its own, as counts that are taken must not go down with a caller who leaves.
        let write = async move {
            let mut is_sent = false;
            let written = catalog
                .store
                .add_counts(
                    &counts,
                    (&state.name, time::now_ms(), state.encode_to_vec()),
                    &mut is_sent,
                )
                .await;
            // After a commit whose outcome is unknown, a second try could count them twice.
            written.inspect_err(|_| {
                statistics.put_back(if is_sent { Default::default() } else { counts })
            })
        };
        Ok(tokio::spawn(write).await.map_err(Error::internal)??)
    }

    pub(crate) async fn state(&self) -> v1::DaemonState {
        let (running, waiting) = self.pool.load();
        v1::DaemonState {
            reported: time::to_text(time::now_ms()),
            jobs_running: running as u32,
            jobs_waiting: waiting as u32,
            memory_bytes: self.memory.used() as f64,
            memory_limit_bytes: self.memory.limit() as f64,
            cache_bytes: self.catalog.cache_bytes().await as f64,
            ..self.identity.clone()
        }
    }

    pub(crate) async fn metrics(&self) -> String {
        let (running, waiting) = self.pool.load();
        let cache = self.catalog.cache_bytes().await;
        let store = &self.catalog.store;
        let memory = &self.memory;
        self.statistics.exposition([
            store.is_reachable().into(),
            store.is_writable().into(),
            running as u64,
            waiting as u64,
            memory.used(),
            memory.peak(),
            memory.limit(),
            cache,
        ])
    }

    pub(crate) async fn stats(&self, request: v1::StatsRequest) -> Result<v1::Stats> {
        let window = Window::ending_now(request.window_seconds)?;
        let store = &self.catalog.store;
        // One at a time, so that dashboards cannot take all of the store's connections.
        let _alone = self.reading_counts.lock().await;
        self.report().await?;
        let rows = store.counts(window.span, window.step, window.counts_from).await?;
        let daemons = store
            .daemons(time::now_ms())
            .await?
            .iter()
            .map(|state| decoded(state))
            .collect::<Result<_>>()?;
        let first_id = first_id_within(window.asked);
        let filter = StepFilter { first_id, ..Default::default() };
        let launched = Some(self.added_up(&filter, |groups| steps::launched(groups)).await?);
        Ok(v1::Stats { daemons, launched, ..window.stats(&rows) })
    }

    /// For a placement that this daemon has just made.
    pub(crate) async fn is_stored_soon(&self, id: &str) -> bool {
        let written = tokio::time::timeout(SOON, self.recorder.settle(Some(id)));
        !id.is_empty() && self.is_ready() && written.await.is_ok()
    }

    async fn placement_summary(&self, id: &str) -> Result<v1::PlacementSummary> {
        let unknown =
            || Kind::NotFound.because(format!("no placement with the id {} is kept", quoted(id)));
        age_of(id).ok_or_else(unknown)?;
        let store = &self.catalog.store;
        let written = tokio::time::timeout(RECORD_TIMEOUT, self.recorder.settle(Some(id)));
        if store.while_reachable(async { Ok(written.await) }).await?.is_err() {
            return Err(Kind::Busy
                .because(format!("the record of placement {id} is still being written"))
                .retry_after(YOUNG));
        }
        loop {
            match store.placement_part(id, Part::Summary).await? {
                Some(summary) => return decoded(&summary),
                None if age_of(id) < Some(YOUNG) => tokio::time::sleep(YOUNG / 20).await,
                None => return Err(unknown()),
            }
        }
    }

    /// A record without its mapping, which is as quick for a million ranks as for ten.
    pub(crate) async fn placement_outline(&self, id: &str) -> Result<v1::PlacementRecord> {
        let summary = Some(self.placement_summary(id).await?);
        let picture = self.catalog.store.placement_part(id, Part::Picture).await?;
        Ok(v1::PlacementRecord {
            summary,
            picture: picture.as_deref().map(unzip).transpose()?,
            ..Default::default()
        })
    }

    pub(crate) async fn get_placement(
        &self,
        only_of: Option<&str>,
        request: v1::NameRequest,
    ) -> Result<v1::PlacementRecord> {
        let outline = self.placement_outline(&request.name).await?;
        if !outline.summary.as_ref().is_some_and(|summary| is_visible(summary, only_of)) {
            return Err(Kind::Forbidden.because("the placement is another user's"));
        }
        let Some(mapping) = self.catalog.store.placement_part(&request.name, Part::Mapping).await?
        else {
            return Ok(outline);
        };
        let read = move |control: &Control| {
            control.claim(
                RANK_BYTES
                    * u64::from(outline.summary.as_ref().map_or(0, |summary| summary.rank_count)),
            )?;
            let id = request.name;
            let v1::PlacementRecord { placement, request, .. } = unzip(&mapping)?;
            let placement = placement.map(|placement| v1::Placement { id, ..placement });
            Ok(v1::PlacementRecord { placement, request, ..outline })
        };
        self.reads.run(Arc::default(), read).await
    }

    pub(crate) async fn get_placement_file(
        &self,
        only_of: Option<&str>,
        asked: v1::PlacementFileRequest,
    ) -> Result<v1::File> {
        let record =
            self.get_placement(only_of, v1::NameRequest { name: asked.name.clone() }).await?;
        let (Some(mut request), Some(reply)) = (record.request, record.placement) else {
            return Err(Kind::NotFound
                .because(format!("the mapping of placement {} is not kept", asked.name)));
        };
        let pin = if reply.machine_version > 0 {
            format!("@{}", reply.machine_version)
        } else {
            String::new()
        };
        let machine = self
            .machine_of(&format!("{}{pin}", request.machine), request.inline_machine.take())
            .await?;
        let write = move |control: &Control| {
            control.claim(RANK_BYTES * reply.hosts.len() as u64)?;
            let placed =
                Placed { cluster: machine.document.cluster(), request: &request, reply: &reply };
            let content = placed.file(&asked.format, &asked.part, control)?;
            Ok(v1::File { content, content_type: "text/plain".into(), version: machine.version })
        };
        self.reads.run(Arc::default(), write).await
    }
}
