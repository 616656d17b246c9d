//! Lists of the kept placements.

use rankwise_proto::v1;

use super::statistics::decoded;
use super::{Service, bad_token, page, page_size};
use crate::error::Result;
use crate::statistics::age_of;
use crate::store::Beyond;

/// The store cannot look inside a summary, so a filter reads them all, in batches.
const BATCH_SIZE: usize = 1000;
/// After so many, a page ends, however short it is.
const MAX_BATCHES: usize = 50;
/// It sorts after every id.
const AFTER_ALL: &str = "g";

/// An empty field matches all.
#[derive(Default, PartialEq)]
pub(crate) struct PlacementFilter<'a> {
    pub(crate) caller: &'a str,
    pub(crate) machine: &'a str,
    /// A part of the profile's name or of the pattern, in any letter case.
    pub(crate) job: &'a str,
}

impl PlacementFilter<'_> {
    fn matches(&self, summary: &v1::PlacementSummary) -> bool {
        let pinned = || format!("{}@{}", summary.machine, summary.machine_version);
        ["", &summary.caller].contains(&self.caller)
            && (["", &summary.machine].contains(&self.machine) || self.machine == pinned())
            && summary.traffic.to_lowercase().contains(&self.job.to_lowercase())
    }
}

fn checked(token: &str) -> Result<String> {
    age_of(token).map(|_| token.into()).ok_or_else(|| bad_token(token))
}

impl Service {
    /// With `only_of`, a page has only that user's placements, and so may be short or empty.
    pub(crate) async fn list_placements(
        &self,
        only_of: Option<&str>,
        request: v1::ListRequest,
    ) -> Result<v1::PlacementList> {
        let filter = PlacementFilter { caller: only_of.unwrap_or_default(), ..Default::default() };
        self.older_placements(&filter, &request.page_token, page_size(request.page_size)).await
    }

    /// From the newest down. An empty token is for the first page.
    pub(crate) async fn older_placements(
        &self,
        filter: &PlacementFilter<'_>,
        token: &str,
        size: usize,
    ) -> Result<v1::PlacementList> {
        let id = if token.is_empty() { AFTER_ALL.into() } else { checked(token)? };
        self.matching(filter, Beyond { id, is_newer: false }, size).await
    }

    /// From the oldest up.
    pub(crate) async fn newer_placements(
        &self,
        filter: &PlacementFilter<'_>,
        token: &str,
        size: usize,
    ) -> Result<v1::PlacementList> {
        self.matching(filter, Beyond { id: checked(token)?, is_newer: true }, size).await
    }

    async fn matching(
        &self,
        filter: &PlacementFilter<'_>,
        mut start: Beyond,
        size: usize,
    ) -> Result<v1::PlacementList> {
        let batch_size = if *filter == PlacementFilter::default() { size + 1 } else { BATCH_SIZE };
        let mut found = Vec::new();
        for _ in 0..MAX_BATCHES {
            let batch = self.summaries(&start, batch_size).await?;
            let last = batch.get(batch_size - 1).map(|last| last.id.clone());
            found.extend(batch.into_iter().filter(|summary| filter.matches(summary)));
            match last {
                Some(last) if found.len() <= size => start.id = last,
                _ => {
                    let (placements, next_page_token) = page(found, size, |last| last.id.clone());
                    return Ok(v1::PlacementList { placements, next_page_token });
                }
            }
        }
        Ok(v1::PlacementList { placements: found, next_page_token: start.id })
    }

    /// From the nearest on, with those that wait for the store.
    async fn summaries(&self, start: &Beyond, limit: usize) -> Result<Vec<v1::PlacementSummary>> {
        // Those that wait are taken first, so that none slips between the two.
        let mut summaries = self.recorder.waiting(start, limit);
        for row in self.catalog.store.placements(start, limit).await? {
            summaries.push(decoded(&row)?);
        }
        summaries.sort_unstable_by(
            |a, b| if start.is_newer { a.id.cmp(&b.id) } else { b.id.cmp(&a.id) },
        );
        summaries.dedup_by(|a, b| a.id == b.id);
        summaries.truncate(limit);
        Ok(summaries)
    }
}
