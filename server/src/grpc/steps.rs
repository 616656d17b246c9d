use rankwise_proto::v1;
use rankwise_proto::v1::steps_server::Steps;
use tonic::Request;

use super::{Grpc, Reply, admin, caller, reply};

#[tonic::async_trait]
impl Steps for Grpc {
    async fn get_mode(&self, request: Request<v1::ModeRequest>) -> Reply<v1::Mode> {
        reply(self.0.get_mode(request.into_inner()).await)
    }

    async fn set_mode(&self, request: Request<v1::SetModeRequest>) -> Reply<v1::Mode> {
        reply(self.0.set_mode(&admin(&request)?, request.into_inner()).await)
    }

    async fn plan_step(&self, request: Request<v1::PlanStepRequest>) -> Reply<v1::StepPlan> {
        reply(self.0.plan_step(&*caller(&request)?, request.into_inner()).await)
    }

    async fn report_step(&self, request: Request<v1::Step>) -> Reply<v1::Step> {
        reply(self.0.report_step(&*caller(&request)?, request.into_inner()).await)
    }

    async fn list_steps(&self, request: Request<v1::StepsRequest>) -> Reply<v1::StepList> {
        reply(self.0.list_steps(&*caller(&request)?, request.into_inner()).await)
    }

    async fn get_savings(&self, request: Request<v1::StepsRequest>) -> Reply<v1::Savings> {
        reply(self.0.savings(&*caller(&request)?, request.into_inner()).await)
    }

    async fn delete_steps(
        &self,
        request: Request<v1::DeleteStepsRequest>,
    ) -> Reply<v1::DeletedSteps> {
        reply(self.0.delete_steps(&admin(&request)?, request.into_inner()).await)
    }
}
