//! The operations on rule sets.

use std::sync::Arc;

use axum::body::Bytes;
use rankwise_api::Control;
use rankwise_api::names::{Reference, plain_name};
use rankwise_api::precondition::{Precondition, Tags};
use rankwise_api::rules::{self, Format, Target};
use rankwise_proto::v1;

use super::Service;
use crate::access::Admin;
use crate::catalog::{Encoded, Found};
use crate::documents::{Document, TaggedRules};
use crate::error::{Kind, Result};

/// A set as a message and as its encoding takes so many times its own memory.
const WIRE_COPIES: u64 = 4;

/// A `RuleFile` that shares its content with the cache.
pub(crate) struct RuleFile {
    /// `None` if the caller has it already.
    pub(crate) content: Option<Bytes>,
    pub(crate) name: String,
    pub(crate) version: u32,
    pub(crate) target: Target,
    pub(crate) etag: String,
}

impl From<RuleFile> for v1::RuleFile {
    fn from(RuleFile { content, name, version, target, etag }: RuleFile) -> Self {
        Self {
            not_modified: content.is_none(),
            content: content.unwrap_or_default().into(),
            content_type: target.format.content_type().into(),
            library: target.library.to_string(),
            format: target.format.name().into(),
            version,
            name,
            etag,
        }
    }
}

impl Found<TaggedRules> {
    /// The digest tells this version from one of the same number under another name or in another
    /// store.
    fn etag(&self) -> String {
        format!("\"{}-{:016x}\"", self.version, self.document.digest)
    }

    fn to_reply(&self) -> v1::StoredRuleSet {
        v1::StoredRuleSet {
            etag: self.etag(),
            ..self.document.rules.to_reply(&self.name, self.version)
        }
    }
}

impl Service {
    async fn version(&self, name: &str, version: u32) -> Result<Found<TaggedRules>> {
        self.catalog.get(Reference { name, version: Some(version) }).await
    }

    /// The versions of a name that a header's tags stand for.
    async fn tagged(&self, name: &str, header: Option<&str>) -> Result<Option<Tags>> {
        let Some(header) = header else { return Ok(None) };
        let mut versions = Vec::new();
        for (version, digest) in Tags::parse(header) {
            match self.version(name, version).await {
                Ok(found) if digest.is_none_or(|digest| digest == found.document.digest) => {
                    versions.push(version)
                }
                Err(error) if !error.is_not_found() => return Err(error),
                _ => {}
            }
        }
        Ok(Some(if header.trim() == "*" { Tags::Any } else { Tags::Versions(versions) }))
    }

    pub(crate) async fn put_rule_set(
        &self,
        admin: &Admin,
        request: v1::PutRuleSetRequest,
    ) -> Result<v1::StoredRuleSet> {
        let name = plain_name(&request.name, TaggedRules::NOUN)?.to_owned();
        let precondition = Precondition {
            if_match: self.tagged(&name, request.if_match.as_deref()).await?,
            if_none_match: self.tagged(&name, request.if_none_match.as_deref()).await?,
        };
        let check =
            move |control: &Control| Ok(rules::check_within(&request, control)?.accepted()?);
        let read = self.pool.run(Arc::default(), check).await?;
        let base = self.base(read.base()).await?;
        let encode = move |control: &Control| {
            let over = base.as_ref().map(|base| &base.document.rules);
            read.claim_analysis(over, read.max_comm_size(), control)?;
            let rules = match base {
                Some(Found { document, name, version }) => {
                    read.over(&document.rules, format!("{name}@{version}"))?
                }
                None => read,
            };
            Ok(Encoded::new(TaggedRules::new(rules)))
        };
        let encoded = self.pool.run(Arc::default(), encode).await?;
        Ok(self
            .catalog
            .put((&name, &admin.author()), encoded, &precondition, None)
            .await?
            .to_reply())
    }

    async fn base(&self, reference: Option<&str>) -> Result<Option<Found<TaggedRules>>> {
        let Some(reference) = reference else { return Ok(None) };
        let base =
            self.find::<TaggedRules>(reference).await.map_err(|error| error.about("the base"))?;
        base.document.rules.check_is_base(reference)?;
        Ok(Some(base))
    }

    pub(crate) async fn get_rule_file(&self, request: v1::RuleFileRequest) -> Result<RuleFile> {
        let found = self.find::<TaggedRules>(&request.name).await?;
        let target = found.document.rules.target(&request)?;
        let base = request.base.as_deref().or(found.document.rules.base());
        let needed = if target.format == Format::MpichJson { base } else { None };
        let base = self.base(needed).await?.map(|base| base.document);
        let mut etag = found.etag();
        // The set pins its own base, but one in the request can move on.
        if request.base.is_some()
            && let Some(base) = &base
        {
            etag.insert_str(etag.len() - 1, &format!("-{:016x}", base.digest));
        }
        let Found { document, name, version } = found;
        // There is no end to the files that these fields can ask for, and each takes an export.
        let is_usual = request.base.is_none() && request.max_comm_size.is_none();
        let pool = if is_usual { &self.look_ups } else { &self.reads };
        let content = self.files.get(document, base, target, pool).await?;
        self.statistics.fetched(&name, version);
        let is_known = request.if_none_match.is_some_and(|header| Tags::lists(&header, &etag));
        Ok(RuleFile { content: (!is_known).then_some(content), name, version, target, etag })
    }

    pub(crate) async fn get_machine_rule_file(
        &self,
        request: v1::RuleFileRequest,
    ) -> Result<RuleFile> {
        let Found { document, name, .. } = self.machine(&request.name).await?;
        let unnamed = || {
            Kind::NotFound
                .because(format!("the machine \"{name}\" names no rule_set"))
                .with_reason(TaggedRules::NOT_FOUND)
        };
        let name = document.description().rule_set.clone().ok_or_else(unnamed)?;
        self.get_rule_file(v1::RuleFileRequest { name, ..request }).await
    }

    pub(crate) async fn get_rule_set(&self, request: v1::NameRequest) -> Result<v1::StoredRuleSet> {
        let found = self.find::<TaggedRules>(&request.name).await?;
        let describe = move |control: &Control| {
            control.claim(WIRE_COPIES * found.document.memory() as u64)?;
            Ok(v1::StoredRuleSet {
                rules: Some(found.document.rules.to_wire()),
                ..found.to_reply()
            })
        };
        self.look_ups.run(Arc::default(), describe).await
    }

    /// Without its graphs.
    pub(crate) async fn describe_rule_set(&self, reference: &str) -> Result<v1::StoredRuleSet> {
        Ok(self.find::<TaggedRules>(reference).await?.to_reply())
    }

    /// For a person to read, so it counts as no fetch.
    pub(crate) async fn native_rule_file(&self, reference: &str) -> Result<v1::File> {
        let Found { document, version, .. } = self.find::<TaggedRules>(reference).await?;
        let target = document
            .rules
            .target(&v1::RuleFileRequest { format: "native".into(), ..Default::default() })?;
        let content = self.files.get(document, None, target, &self.reads).await?.into();
        Ok(v1::File { content, content_type: "text/plain".into(), version })
    }

    pub(crate) async fn map_rule_set(&self, request: v1::RuleMapRequest) -> Result<v1::RuleMap> {
        let Found { document, version, .. } = self.find::<TaggedRules>(&request.name).await?;
        self.drawn(move || Ok(v1::RuleMap { version, ..document.rules.map(&request)? })).await
    }

    /// For a person, so it counts as no decision. It also gives any warnings.
    pub(crate) async fn explain(
        &self,
        reference: &str,
        call: v1::Query,
    ) -> Result<(v1::Decision, Vec<String>)> {
        let Found { document, .. } = self.find::<TaggedRules>(reference).await?;
        let explain = move |control: &Control| Ok(document.rules.explain(&call, control)?);
        self.reads.run(Arc::default(), explain).await
    }

    pub(crate) async fn delete_rule_set(
        &self,
        admin: &Admin,
        request: v1::DeleteRuleSetRequest,
    ) -> Result<v1::Version> {
        let name = plain_name(&request.name, TaggedRules::NOUN)?;
        let if_match = self.tagged(name, request.if_match.as_deref()).await?;
        self.catalog
            .delete::<TaggedRules>(
                (name, &admin.author()),
                &Precondition { if_match, if_none_match: None },
            )
            .await
    }

    pub(crate) async fn roll_back(
        &self,
        admin: &Admin,
        request: v1::RollBackRequest,
    ) -> Result<v1::StoredRuleSet> {
        let name = plain_name(&request.name, TaggedRules::NOUN)?;
        let mut if_match = self.tagged(name, request.if_match.as_deref()).await?;
        let version = match request.version {
            Some(version) => version,
            None => {
                let newest =
                    self.catalog.history::<TaggedRules>(name, u32::MAX, 1).await?.remove(0);
                // "The one before" must not shift under a write that comes between.
                if_match =
                    if_match.or((!newest.deleted).then(|| Tags::Versions(vec![newest.version])));
                self.version_before(name, newest.version).await?
            }
        };
        let Found { document, .. } = self.version(name, version).await?;
        let encode = move |control: &Control| {
            control.claim(WIRE_COPIES * document.memory() as u64)?;
            Ok(Encoded::again(document, version))
        };
        let encoded = self.pool.run(Arc::default(), encode).await?;
        Ok(self
            .catalog
            .put(
                (name, &admin.author()),
                encoded,
                &Precondition { if_match, if_none_match: None },
                None,
            )
            .await?
            .to_reply())
    }

    /// Two deletions are never neighbours.
    async fn version_before(&self, name: &str, version: u32) -> Result<u32> {
        let earlier = if version > 1 {
            self.catalog.history::<TaggedRules>(name, version, 2).await?
        } else {
            Vec::new()
        };
        let none = || Kind::Invalid.because(format!("{name}@{version} has no version before it"));
        earlier
            .iter()
            .find(|earlier| !earlier.deleted)
            .map(|earlier| earlier.version)
            .ok_or_else(none)
    }

    pub(crate) async fn decide(&self, request: v1::DecideRequest) -> Result<v1::Decisions> {
        let Found { document, version, .. } = self.find::<TaggedRules>(&request.name).await?;
        let is_quick = rules::is_quick(document.rules.set(), &request);
        let statistics = Arc::clone(&self.statistics);
        let decide = move |control: &Control| {
            let decisions = rules::decide(document.rules.set(), &request, control)?;
            statistics.decided(&request.queries, &decisions);
            Ok(v1::Decisions { version, decisions })
        };
        if is_quick {
            decide(&Control::default())
        } else {
            Box::pin(self.look_ups.run(Arc::default(), decide)).await
        }
    }

    pub(crate) async fn diff_rule_sets(&self, request: v1::DiffRequest) -> Result<v1::RuleDiff> {
        let after = self.find::<TaggedRules>(&request.name).await?;
        let before = match (request.from.as_str(), request.from.parse()) {
            ("", _) => {
                self.version(&after.name, self.version_before(&after.name, after.version).await?)
                    .await?
            }
            (_, Ok(version)) => self.version(&after.name, version).await?,
            (other, Err(_)) => self.find(other).await?,
        };
        let compare = move |control: &Control| {
            let differences =
                rules::diff(before.document.rules.set(), after.document.rules.set(), control)?;
            let warnings = rules::diff_notes(&before.document.rules, &after.document.rules);
            Ok(v1::RuleDiff {
                from_version: before.version,
                version: after.version,
                differences,
                warnings,
            })
        };
        self.reads.run(Arc::default(), compare).await
    }
}
