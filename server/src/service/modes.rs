//! The Slurm hook's modes, and how it is to treat each step.

use std::sync::Arc;
use std::time::Duration;

use rankwise_api::names::plain_name;
use rankwise_api::precondition::{Precondition, Tags};
use rankwise_api::steps::{self, Mode, Settings, Treatment};
use rankwise_api::{DescribedMachine, Profile};
use rankwise_proto::v1;

use super::Service;
use crate::access::{Admin, Caller};
use crate::catalog::Encoded;
use crate::documents::Document;
use crate::error::{Kind, Result};
use crate::statistics::first_id_within;

/// A recording slows a step a little, so one that keeps failing is tried only so often in a day.
const RECORDINGS_IN_A_DAY: usize = 3;
const DAY: Duration = Duration::from_secs(86_400);
/// How many of a program's steps are searched for those tries.
const RECENT_STEPS: usize = 200;

impl Service {
    /// With their version, unless they were never set.
    async fn hook_settings(&self, machine: &str) -> Result<(Arc<Settings>, Option<u32>)> {
        self.machine(plain_name(machine, DescribedMachine::NOUN)?).await?;
        if self.catalog.newest::<Settings>(machine).is_none() {
            return Ok((Arc::default(), None));
        }
        self.find(machine).await.map(|found| (found.document, Some(found.version)))
    }

    pub(crate) async fn get_mode(&self, request: v1::ModeRequest) -> Result<v1::Mode> {
        Ok(self.hook_settings(&request.name).await?.0.to_reply(&request.partition))
    }

    pub(crate) async fn set_mode(
        &self,
        admin: &Admin,
        request: v1::SetModeRequest,
    ) -> Result<v1::Mode> {
        // Another daemon may have changed them since the last poll.
        self.catalog.refresh().await?;
        let (settings, version) = self.hook_settings(&request.name).await?;
        let changed = settings.changed(&request)?;
        let reply = changed.to_reply(&request.partition);
        if changed != *settings {
            let unchanged = Precondition {
                if_match: version.map(|version| Tags::Versions(vec![version])),
                if_none_match: version.is_none().then_some(Tags::Any),
            };
            let written = (&request.name[..], &admin.author());
            self.catalog.put(written, Encoded::new(changed), &unchanged, None).await?;
        }
        Ok(reply)
    }

    pub(crate) async fn plan_step(
        &self,
        caller: &Caller,
        request: v1::PlanStepRequest,
    ) -> Result<v1::StepPlan> {
        steps::check_word("program", &request.program)?;
        let (settings, _) = self.hook_settings(&request.machine).await?;
        let allowed = if request.observe_only { Mode::Observe } else { Mode::On };
        let mode = settings.mode(&request.partition).min(allowed);
        let mut plan = v1::StepPlan { mode: mode.name().into(), ..Default::default() };
        if mode == Mode::Off {
            return Ok(plan);
        }
        let user = caller.owner_of_step(&request.user)?;
        plan.least_saving = settings.0.least_saving;
        plan.profile = steps::profile_name(&user, &request.program, request.rank_count);

        let program = (&user[..], &request.program[..], request.rank_count);
        let treatment = if self.catalog.store.was_found_slower(program).await? {
            Treatment::Slower
        } else if let Some(profile) = self.current_profile(&plan.profile, &request).await? {
            plan.mpi_share = profile.mpi_share();
            match mode {
                Mode::On if is_drawn(settings.0.control_share) => Treatment::Control,
                Mode::On => Treatment::Placed,
                _ => Treatment::Observed,
            }
        } else if self.unfinished_recordings(program, &request).await? < RECORDINGS_IN_A_DAY {
            Treatment::Recorded
        } else {
            plan.note = format!(
                "{RECORDINGS_IN_A_DAY} recordings of the last day are under way or gave no profile"
            );
            Treatment::Unplaced
        };
        Ok(v1::StepPlan { treatment: treatment.name().into(), ..plan })
    }

    /// `None` if the program must be recorded. A profile that the user stored serves as it is.
    async fn current_profile(
        &self,
        name: &str,
        request: &v1::PlanStepRequest,
    ) -> Result<Option<Arc<Profile>>> {
        if self.catalog.heads(Profile::KIND, name).iter().any(|head| self.has_expired(head)) {
            return Ok(None);
        }
        let reference = rankwise_api::names::Reference { name, version: None };
        let profile = match self.catalog.get::<Profile>(reference).await {
            Err(error) if error.kind() == Kind::NotFound => return Ok(None),
            found => found?.document,
        };
        let is_current = profile.program_digest().is_none_or(|own| own == request.program_digest);
        Ok(is_current.then_some(profile))
    }

    async fn unfinished_recordings(
        &self,
        program: (&str, &str, u32),
        request: &v1::PlanStepRequest,
    ) -> Result<usize> {
        let first_id = first_id_within(DAY);
        let is_counted = |step: &&v1::Step| {
            step.id >= first_id
                && step.treatment == Treatment::Recorded.name()
                && step.program_digest == request.program_digest
                && (step.exit_status.is_none() || step.note.contains(steps::NO_PROFILE))
        };
        let recent = self.catalog.store.steps_of_program(program, RECENT_STEPS).await?;
        Ok(recent.iter().filter(is_counted).count())
    }
}

fn is_drawn(chance: f64) -> bool {
    f64::from(getrandom::u32().unwrap_or(0)) < chance * 2f64.powi(32)
}
