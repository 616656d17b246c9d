//! The audit log, backups and restores.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use prost::Message;
use rankwise_api::names::{OWNER_SIGN, owned_name, plain_name, user_of};
use rankwise_api::steps::Settings;
use rankwise_api::{Control, DescribedMachine, Profile, quoted, record_id};
use rankwise_proto::v1;

use super::tokens::{TOKEN_ENCODING, token_name};
use super::{Service, bad_token, page, page_size, position, steps};
use crate::access::Admin;
use crate::catalog::token_ended;
use crate::documents::{Document, TaggedRules};
use crate::error::{Kind, Result};
use crate::store::{
    AuditFilter, Author, Clash, Content, RESTORE_KIND, Restorable, STEP_KIND, StepFilter,
    TOKEN_KIND,
};
use crate::time;

const KINDS: [&str; 6] = [
    DescribedMachine::KIND,
    Profile::KIND,
    TaggedRules::KIND,
    TOKEN_KIND,
    RESTORE_KIND,
    Settings::KIND,
];
const STEP_ENCODING: &str = "rankwise.v1.Step";
/// Starts the token of a page of steps. The id of the last step before that page follows.
const STEPS_TOKEN: &str = "steps-";
const PAGE_BYTES: i64 = 16 << 20;
/// A page is held by the database's driver, by the reply, and by the reply's encoding.
const COPIES: u64 = 6;

impl Service {
    pub(crate) async fn audit_log(
        &self,
        _: &Admin,
        request: v1::AuditRequest,
    ) -> Result<v1::AuditLog> {
        let size = page_size(request.page_size);
        let before = position(&request.page_token, i64::MAX)?;
        let entries =
            self.catalog.store.audit_log(&audit_filter(request)?, before, size + 1).await?;
        let (entries, next_page_token) = page(entries, size, |last| last.revision.to_string());
        Ok(v1::AuditLog { entries, next_page_token })
    }

    pub(crate) async fn backup(
        &self,
        _: &Admin,
        request: v1::ListRequest,
    ) -> Result<v1::BackupPage> {
        let size = page_size(request.page_size);
        if let Some(before) = request.page_token.strip_prefix(STEPS_TOKEN) {
            return self.backup_of_steps(before, size).await;
        }
        let after = position(&request.page_token, 0)?;
        let sizes = self.catalog.store.sizes_after(after, size).await?;
        let mut last = after;
        let mut bytes = 0;
        let mut count = 0;
        while let Some(&(revision, more)) =
            sizes.get(count).filter(|next| count == 0 || bytes + next.1 <= PAGE_BYTES)
        {
            last = revision;
            bytes += more;
            count += 1;
        }
        let lease = self.memory.lease();
        lease.claim(COPIES * bytes as u64)?;
        let records = self.catalog.store.records(after, last).await?;
        // Asked last, as a deletion may have erased some of these meanwhile, and must then follow
        // them.
        let is_last = self.catalog.store.sizes_after(last, 1).await?.is_empty();
        let next_page_token = if !is_last {
            last.to_string()
        } else if self.backup_of_steps("", 1).await?.records.is_empty() {
            String::new()
        } else {
            STEPS_TOKEN.into()
        };
        Ok(v1::BackupPage { records, next_page_token })
    }

    /// From the newest down, or from the one before an id.
    async fn backup_of_steps(&self, before: &str, size: usize) -> Result<v1::BackupPage> {
        let before = match before {
            "" => "g",
            id => record_id::moment_of(id).map(|_| id).ok_or_else(|| bad_token(id))?,
        };
        let found = self.catalog.store.steps(&StepFilter::default(), before, size + 1).await?;
        let (steps, next_page_token) =
            page(found, size, |last| format!("{STEPS_TOKEN}{}", last.id));
        let record = |step: &v1::Step| v1::BackupRecord {
            entry: Some(v1::AuditEntry { kind: STEP_KIND.into(), ..Default::default() }),
            encoding: STEP_ENCODING.into(),
            stored: step.encode_to_vec(),
            ..Default::default()
        };
        Ok(v1::BackupPage { records: steps.iter().map(record).collect(), next_page_token })
    }

    pub(crate) async fn restore(
        &self,
        admin: &Admin,
        request: v1::RestoreRequest,
    ) -> Result<v1::Restored> {
        let v1::RestoreRequest { records, check_only } = request;
        if records.is_empty() {
            return Err(Kind::Invalid.because("the request has no records"));
        }
        let (steps, records): (Vec<_>, Vec<_>) =
            records.into_iter().partition(|record| record.encoding == STEP_ENCODING);
        let memory = Arc::clone(&self.memory);
        let check = move |_: &Control| {
            let checked = |(at, record)| {
                // Each gives its memory back before the next is checked.
                let control = Control::default();
                control.limit_memory(memory.lease());
                restorable(record, &control).map_err(|cause| match cause.downcast() {
                    Ok(shortage @ rankwise_api::Error::Memory(_)) => shortage.into(),
                    Ok(cause) => Kind::Invalid.because(format!("record {at}: {cause}")),
                    Err(cause) => Kind::Invalid.because(format!("record {at}: {cause:#}")),
                })
            };
            let records =
                records.into_iter().enumerate().map(checked).collect::<Result<Vec<_>>>()?;
            Ok((records, steps.iter().map(restorable_step).collect::<Result<Vec<_>>>()?))
        };
        let (records, steps) = self.pool.run(Arc::default(), check).await?;
        let author = admin.author();
        let restored =
            self.catalog.store.restore(records, (!check_only).then_some(&author)).await?;
        let mut restored = restored.map_err(|clash| match clash {
            Clash::OtherWrite(named) => Kind::Exists
                .because(format!("the store has another {named}; restore into an empty store")),
            Clash::TokenEnded => token_ended(),
            Clash::Gap(named) => Kind::Stale.because(format!(
                "the store lacks the version before {named}; send the records in order"
            )),
        })?;
        let added = self.catalog.store.restore_steps(&steps, check_only).await?;
        restored.added += added;
        restored.present += steps.len() as u32 - added;
        // The next poll would do, but the caller may read at once.
        let _ = self.catalog.refresh().await;
        Ok(restored)
    }
}

/// A filter that can match nothing is refused, as an empty log would say that nothing was written.
fn audit_filter(request: v1::AuditRequest) -> Result<AuditFilter> {
    let v1::AuditRequest { kind, name, author, token, .. } = request;
    let kind = kind.to_ascii_lowercase();
    if !kind.is_empty() && !KINDS.contains(&kind.as_str()) {
        return Err(Kind::Invalid.because(format!("the kind must be one of {}", KINDS.join(", "))));
    }
    if !name.is_empty() {
        let unfit =
            |_| Kind::Invalid.because("the name must be NAME or USER:NAME, with no version");
        owned_name(&name).map_err(unfit)?;
    }
    if !token.is_empty() {
        token_name(&token)?;
    }
    let author = if author.is_empty() { author } else { user_of(&author)? };
    Ok(AuditFilter { kind, name: name.trim_start_matches(OWNER_SIGN).into(), author, token })
}

fn restorable_step(record: &v1::BackupRecord) -> Result<v1::Step> {
    let step = v1::Step::decode(&record.stored[..])
        .map_err(|error| Kind::Invalid.because(format!("a step cannot be read: {error}")))?;
    steps::checked(step).map_err(|error| error.about("a step"))
}

/// Nothing is stored that a later read would fail on.
fn restorable(record: v1::BackupRecord, control: &Control) -> anyhow::Result<Restorable> {
    let v1::BackupRecord { entry, encoding, stored, key_hash } = record;
    let v1::AuditEntry { kind, version, token, peer, request_id, .. } =
        entry.context("it has no entry")?;
    let version = version.context("it has no version")?;
    let created_ms =
        time::from_text(&version.created).context("its time is not in RFC 3339 form")?;
    let texts = [&version.author, &token, &peer, &request_id, &key_hash];
    ensure!(
        texts.iter().all(|text| !text.contains(char::is_control)),
        "its author holds a control character"
    );
    ensure!(version.version > 0, "versions count from 1");
    let is_owned = match kind == Profile::KIND {
        true => owned_name(&version.name)?.0.map(|owner| !owner.is_empty()),
        false => plain_name(&version.name, "document").map(|_| None)?,
    };
    ensure!(is_owned != Some(false), "its name has an empty owner");
    match (kind.as_str(), encoding.as_str()) {
        (_, "") if !stored.is_empty() => bail!("it has content and no encoding"),
        (_, encoding) if version.deleted && !encoding.is_empty() => {
            bail!("it is a deletion with content")
        }
        (RESTORE_KIND, "") => {}
        (DescribedMachine::KIND | Profile::KIND | TaggedRules::KIND | TOKEN_KIND, "") => {
            ensure!(version.deleted || is_owned.is_some(), "it has no content");
        }
        (DescribedMachine::KIND, _) => drop(DescribedMachine::decode(&encoding, &stored, control)?),
        (Profile::KIND, _) => drop(Profile::decode(&encoding, &stored, control)?),
        (TaggedRules::KIND, _) => drop(TaggedRules::decode(&encoding, &stored, control)?),
        (Settings::KIND, _) => drop(Settings::decode(&encoding, &stored, control)?),
        (TOKEN_KIND, TOKEN_ENCODING) => drop(v1::TokenRecord::decode(stored.as_slice())?),
        _ => bail!("its kind, {}, or its encoding is from a later release", quoted(&kind)),
    }
    let author = Author {
        name: version.author.clone(),
        token,
        peer,
        request_id,
        key_hash,
        token_digest: None,
    };
    Ok(Restorable {
        kind,
        version,
        created_ms,
        author,
        content: Content { encoding, bytes: stored },
    })
}
