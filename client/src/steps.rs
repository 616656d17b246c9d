//! The calls on the Slurm hook's modes, and on job steps.

use rankwise_proto::v1;
use rankwise_proto::v1::steps_client::StepsClient;

use crate::client::rpc;
use crate::{Client, Error};

impl Client {
    /// The mode in force on a machine, or on one of its partitions.
    pub async fn get_mode(&self, request: v1::ModeRequest) -> Result<v1::Mode, Error> {
        self.read(request, rpc!(StepsClient::get_mode)).await
    }

    /// Changes a machine's settings for the hook.
    pub async fn set_mode(&self, request: v1::SetModeRequest) -> Result<v1::Mode, Error> {
        self.write(request, rpc!(StepsClient::set_mode)).await
    }

    /// How the hook is to treat a step that is about to start.
    pub async fn plan_step(&self, request: v1::PlanStepRequest) -> Result<v1::StepPlan, Error> {
        self.read(request, rpc!(StepsClient::plan_step)).await
    }

    /// Stores a step that has started, or replaces an earlier report of it.
    pub async fn report_step(&self, request: v1::Step) -> Result<v1::Step, Error> {
        self.write(request, rpc!(StepsClient::report_step)).await
    }

    /// A page of the kept steps, from the newest down.
    pub async fn list_steps(&self, request: v1::StepsRequest) -> Result<v1::StepList, Error> {
        self.read(request, rpc!(StepsClient::list_steps)).await
    }

    /// Totals of the kept steps, in all and by user and program.
    pub async fn get_savings(&self, request: v1::StepsRequest) -> Result<v1::Savings, Error> {
        self.read(request, rpc!(StepsClient::get_savings)).await
    }

    /// Deletes a user's steps.
    pub async fn delete_steps(
        &self,
        request: v1::DeleteStepsRequest,
    ) -> Result<v1::DeletedSteps, Error> {
        self.write(request, rpc!(StepsClient::delete_steps)).await
    }
}
