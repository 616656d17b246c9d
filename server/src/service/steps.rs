//! The job steps that really started, and what they saved.

use std::sync::Arc;
use std::time::Duration;

use rankwise_api::names::user_of;
use rankwise_api::precondition::{Precondition, Tags};
use rankwise_api::steps::{self, Group, Treatment};
use rankwise_api::{Control, Profile, record_id};
use rankwise_proto::v1;

use super::{Service, bad_token, page, page_size};
use crate::access::{Admin, Caller};
use crate::documents::{BY_THE_HOOK, Document};
use crate::error::{Kind, Result};
use crate::statistics::first_id_within;
use crate::store::StepFilter;
use crate::time;

pub(crate) const USUAL_WINDOW_SECONDS: u32 = 30 * 86_400;
/// How far a node's clock may be from the daemon's. MUNGE allows five minutes.
const CLOCK_SLACK_SECONDS: f64 = 600.0;
/// How many of a program's steps decide whether it is slower when placed.
const COMPARED_STEPS: usize = 200;
const PRUNE_EVERY: Duration = Duration::from_secs(600);
/// A group of steps, as a row and as its sums.
const GROUP_BYTES: u64 = 1 << 10;

/// A step that is fit to be stored.
pub(super) fn checked(step: v1::Step) -> Result<v1::Step> {
    let started = record_id::moment_of(&step.id).ok_or_else(|| {
        Kind::Invalid.because("the id must be 20 hexadecimal digits in lower case")
    })?;
    let started_ms = time::to_ms(started);
    let age_seconds = (time::now_ms() - started_ms) as f64 / 1000.0;
    if step.run_seconds > age_seconds + CLOCK_SLACK_SECONDS {
        return Err(Kind::Invalid.because("by its id and run_seconds, the step ends in the future"));
    }
    let user = user_of(&step.user)?;
    Ok(v1::Step { started: time::to_text(started_ms), user, ..steps::checked(step)? })
}

fn filter(caller: &Caller, request: &v1::StepsRequest) -> Result<StepFilter> {
    let v1::StepsRequest { window_seconds, user, program, job_id, .. } = request.clone();
    steps::check_word("program", &program)?;
    steps::check_word("job_id", &job_id)?;
    // Users know a step as JOB.STEP.
    let job_id = job_id.split('.').next().unwrap_or_default().into();
    let user = if user.is_empty() { user } else { user_of(&user)? };
    let user = match caller.sees_steps_of() {
        Some(own) if user.is_empty() || user == own => own.into(),
        Some(_) => return Err(caller.refusal("reading another user's steps", "reader")),
        None => user,
    };
    let window = Duration::from_secs(window_seconds.unwrap_or(USUAL_WINDOW_SECONDS).into());
    Ok(StepFilter { first_id: first_id_within(window), user, program, job_id })
}

impl Service {
    pub(crate) async fn report_step(&self, caller: &Caller, step: v1::Step) -> Result<v1::Step> {
        let mut step = checked(v1::Step { user: caller.owner_of_step(&step.user)?, ..step })?;
        if step.id < first_id_within(self.step_limits.keep_steps_for) {
            return Err(Kind::Invalid.because("the step started before the oldest that are kept"));
        }
        step.found_slower = self.is_found_slower(&step).await?;
        if !self.catalog.store.put_step(&step).await? {
            return Err(
                Kind::Exists.because("the id is that of another step, or of one that ended")
            );
        }
        Ok(step)
    }

    /// Each later step of a slower program carries the finding on, as the older ones are pruned.
    async fn is_found_slower(&self, step: &v1::Step) -> Result<bool> {
        let store = &self.catalog.store;
        let program = (&step.user[..], &step.program[..], step.rank_count);
        if step.treatment == Treatment::Slower.name() {
            return Ok(store.was_found_slower(program).await?);
        }
        if steps::LogTimes::of(step).count == 0.0 {
            return Ok(false);
        }
        let recent = store.steps_of_program(program, COMPARED_STEPS).await?;
        let is_alike = |other: &&v1::Step| {
            other.id != step.id
                && other.node_count == step.node_count
                && other.machine == step.machine
        };
        Ok(steps::is_slower(recent.iter().filter(is_alike).chain([step])))
    }

    pub(crate) async fn list_steps(
        &self,
        caller: &Caller,
        request: v1::StepsRequest,
    ) -> Result<v1::StepList> {
        let before = match request.page_token.as_str() {
            "" => "g",
            token => record_id::moment_of(token).map(|_| token).ok_or_else(|| bad_token(token))?,
        };
        let size = page_size(request.page_size);
        let filter = filter(caller, &request)?;
        let _alone = self.reading_counts.lock().await;
        let found = self.catalog.store.steps(&filter, before, size + 1).await?;
        let (steps, next_page_token) = page(found, size, |last| last.id.clone());
        Ok(v1::StepList { steps, next_page_token })
    }

    pub(crate) async fn savings(
        &self,
        caller: &Caller,
        request: v1::StepsRequest,
    ) -> Result<v1::Savings> {
        let filter = filter(caller, &request)?;
        let limit = page_size(request.page_size);
        let _alone = self.reading_counts.lock().await;
        self.added_up(&filter, move |groups| steps::savings(groups, limit)).await
    }

    pub(super) async fn added_up<T: Send + 'static>(
        &self,
        filter: &StepFilter,
        add: impl FnOnce(&[Group]) -> T + Send + 'static,
    ) -> Result<T> {
        let store = &self.catalog.store;
        let lease = self.memory.lease();
        lease.claim(GROUP_BYTES * store.count_step_groups(filter).await?)?;
        let groups = store.step_groups(filter).await?;
        self.reads.run(Arc::default(), move |_: &Control| Ok(add(&groups))).await
    }

    pub(crate) async fn delete_steps(
        &self,
        admin: &Admin,
        request: v1::DeleteStepsRequest,
    ) -> Result<v1::DeletedSteps> {
        let v1::DeleteStepsRequest { user, program } = request;
        steps::check_word("program", &program)?;
        let filter = StepFilter { user: user_of(&user)?, program, ..Default::default() };
        let count = self.catalog.store.delete_steps(&filter).await?;
        tracing::info!("{} deleted {count} steps of {}", admin.author().name, filter.user);
        Ok(v1::DeletedSteps { count: count as f64 })
    }

    /// Keeps the steps, and the profiles that the hook recorded, within their limits.
    pub(crate) async fn keep_pruning_steps(self: Arc<Self>) {
        let limits = self.step_limits;
        loop {
            if let Err(error) = self.prune_steps().await {
                tracing::debug!("old steps or profiles stay for now: {error}");
            }
            tokio::time::sleep(PRUNE_EVERY.min(limits.keep_steps_for).min(limits.profile_age))
                .await;
        }
    }

    async fn prune_steps(&self) -> Result<()> {
        let oldest = first_id_within(self.step_limits.keep_steps_for);
        self.catalog.store.prune_steps(&oldest, self.step_limits.keep_steps_size.0).await?;
        let author = Admin::of(Caller::expiry())?.author();
        for head in
            self.catalog.heads(Profile::KIND, "").iter().filter(|head| self.has_expired(head))
        {
            let unchanged = Precondition {
                if_match: Some(Tags::Versions(vec![head.version])),
                if_none_match: None,
            };
            self.catalog.delete::<Profile>((&head.name, &author), &unchanged).await?;
        }
        Ok(())
    }

    /// Whether this is a user's profile that the hook recorded too long ago.
    pub(super) fn has_expired(&self, profile: &v1::Version) -> bool {
        let oldest_ms = time::now_ms() - self.step_limits.profile_age.as_millis() as i64;
        profile.summary.ends_with(BY_THE_HOOK)
            && profile.name.contains(rankwise_api::names::OWNER_SIGN)
            && time::from_text(&profile.created).is_some_and(|created| created < oldest_ms)
    }
}
