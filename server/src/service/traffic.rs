//! The operations on traffic profiles, which users may own.

use std::sync::Arc;

use rankwise_api::names::{OWNER_SIGN, Reference, owned_name};
use rankwise_api::precondition::{Precondition, Tags};
use rankwise_api::{self as api, Control, Profile, TrafficFile};
use rankwise_proto::v1;

use super::Service;
use crate::access::{Caller, Role};
use crate::catalog::{Encoded, Found};
use crate::error::{Error, Result};
use crate::store::Quotas;
use crate::time;

/// A line of a Matrix Market file, in a buffer that grows by doubling.
const LINE_BYTES: u64 = 64;
/// Both directions of a pair, as a message, encoded, and on their way to the store.
const STORED_PAIR_BYTES: u64 = 256;

impl Service {
    /// The stored name that a caller means: their own profile if they have one, or else the site's.
    async fn profile_name(&self, caller: &Caller, name: &str) -> Result<String> {
        let own = match (owned_name(name)?, caller.user()) {
            ((Some(""), plain), _) => return Ok(plain.into()),
            ((None, _), Some(user)) => format!("{user}{OWNER_SIGN}{name}"),
            _ if caller.may_read_profile(name) => return Ok(name.into()),
            _ => return Err(caller.refusal("reading another user's profile", "reader")),
        };
        let exists = |name: &str| self.catalog.newest::<Profile>(name).is_some();
        if !exists(&own) && !exists(name) {
            // Another daemon may have written either since the last poll. If the store is away, the
            // look-up will say so.
            let _ = self.catalog.refresh().await;
        }
        Ok(if exists(&own) { own } else { name.into() })
    }

    async fn profile(&self, caller: &Caller, reference: &str) -> Result<Found<Profile>> {
        let Reference { name, version } = Reference::split(reference)?;
        self.catalog.get(Reference { name: &self.profile_name(caller, name).await?, version }).await
    }

    /// With its stored name and version; nothing and 0 if no profile is named.
    pub(super) async fn stored_traffic(
        &self,
        caller: &Caller,
        reference: &str,
    ) -> Result<(Option<Arc<Profile>>, String, u32)> {
        if reference.is_empty() {
            return Ok((None, String::new(), 0));
        }
        self.profile(caller, reference)
            .await
            .map(|found| (Some(found.document), found.name, found.version))
    }

    fn quotas(&self, caller: &Caller) -> Option<Quotas> {
        (caller.role() != Some(Role::Admin)).then_some(Quotas {
            user: self.policy.quota,
            total: self.policy.total_quota,
            names: self.policy.name_quota,
        })
    }

    pub(crate) async fn put_traffic(
        &self,
        caller: &Caller,
        request: v1::PutTrafficRequest,
    ) -> Result<v1::StoredTraffic> {
        let v1::PutTrafficRequest { name, content, format, rank_count, file_name } = request;
        let (name, author) = caller.writes_profile(&name, self.tokens())?;
        let read = move |control: &Control| {
            let file = api::read_traffic(
                std::io::Cursor::new(content),
                (&format, &file_name),
                rank_count,
                control,
            )?;
            let TrafficFile { profile, warnings } = file.with_rank_count(rank_count)?;
            Ok((Encoded::new(profile), warnings))
        };
        // Held here, so that the memory counts until the profile is stored.
        let control = Arc::<Control>::default();
        let (encoded, warnings) = self.pool.run(Arc::clone(&control), read).await?;
        let stored = self
            .catalog
            .put((&name, &author), encoded, &Precondition::default(), self.quotas(caller))
            .await?;
        Ok(v1::StoredTraffic { warnings, ..stored.document.size(&name, stored.version) })
    }

    pub(crate) async fn get_traffic(
        &self,
        caller: &Caller,
        request: v1::NameRequest,
    ) -> Result<v1::StoredTraffic> {
        let found = self.profile(caller, &request.name).await?;
        Ok(found.document.size(&found.name, found.version))
    }

    pub(crate) async fn describe_traffic(
        &self,
        caller: &Caller,
        request: v1::NameRequest,
    ) -> Result<v1::TrafficDescription> {
        let Found { document, name, version } = self.profile(caller, &request.name).await?;
        let describe = move |control: &Control| Ok(document.describe(&name, version, control)?);
        self.reads.run(Arc::default(), describe).await
    }

    pub(crate) async fn add_comparison(
        &self,
        caller: &Caller,
        request: v1::AddComparisonRequest,
    ) -> Result<v1::StoredTraffic> {
        let comparison = v1::Comparison {
            created: time::to_text(time::now_ms()),
            ..api::compare(request.comparison.unwrap_or_default())?
        };
        let Found { document, name, version } = self.profile(caller, &request.name).await?;
        let in_full = if name.contains(OWNER_SIGN) { name } else { format!("{OWNER_SIGN}{name}") };
        let (name, author) = caller.writes_profile(&in_full, self.tokens())?;
        let encode = move |control: &Control| {
            control.claim(STORED_PAIR_BYTES * document.traffic.pair_count() as u64)?;
            Ok(Encoded::new(document.with_comparison(comparison)))
        };
        let control = Arc::<Control>::default();
        let encoded = self.pool.run(Arc::clone(&control), encode).await?;
        let unchanged =
            Precondition { if_match: Some(Tags::Versions(vec![version])), if_none_match: None };
        let stored =
            self.catalog.put((&name, &author), encoded, &unchanged, self.quotas(caller)).await?;
        Ok(stored.document.size(&name, stored.version))
    }

    pub(crate) async fn get_traffic_file(
        &self,
        caller: &Caller,
        request: v1::NameRequest,
    ) -> Result<v1::File> {
        let Found { document, version, .. } = self.profile(caller, &request.name).await?;
        let write = move |control: &Control| {
            control.claim(LINE_BYTES * document.traffic.pair_count() as u64)?;
            let mut content = Vec::new();
            api::write_traffic(&document.traffic, &mut content).map_err(Error::internal)?;
            Ok(v1::File { content, content_type: "text/plain".into(), version })
        };
        self.reads.run(Arc::default(), write).await
    }

    pub(crate) async fn list_traffic(
        &self,
        caller: &Caller,
        request: v1::ListRequest,
    ) -> Result<v1::VersionList> {
        Ok(self.list_some::<Profile>(request, |name| caller.may_read_profile(name)))
    }

    pub(crate) async fn traffic_history(
        &self,
        caller: &Caller,
        request: v1::HistoryRequest,
    ) -> Result<v1::VersionList> {
        let name = self.profile_name(caller, &request.name).await?;
        self.history_of::<Profile>(v1::HistoryRequest { name, ..request }).await
    }

    pub(crate) async fn delete_traffic(
        &self,
        caller: &Caller,
        request: v1::NameRequest,
    ) -> Result<v1::Version> {
        let (name, author) = caller.writes_profile(&request.name, self.tokens())?;
        self.catalog.delete::<Profile>((&name, &author), &Precondition::default()).await
    }

    pub(crate) async fn get_quota(
        &self,
        caller: &Caller,
        request: v1::NameRequest,
    ) -> Result<v1::Quota> {
        let (name, author) = caller.writes_profile(&request.name, self.tokens())?;
        let quotas = self.quotas(caller);
        let used = if name.contains(OWNER_SIGN) {
            self.catalog.usage::<Profile>(&name, &author, quotas).await?
        } else {
            0
        };
        Ok(v1::Quota {
            name,
            used_bytes: used as f64,
            limit_bytes: quotas.map(|quotas| quotas.user as f64),
        })
    }
}
