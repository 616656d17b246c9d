use futures_util::stream::{self, BoxStream, StreamExt};
use rankwise_proto::v1;
use rankwise_proto::v1::rule_sets_server::RuleSets;
use tonic::{Request, Response, Status};

use super::{Grpc, Reply, admin, caller, reply};
use crate::call::Deadline;
use crate::documents::TaggedRules;

#[tonic::async_trait]
impl RuleSets for Grpc {
    type WatchRuleSetsStream = BoxStream<'static, Result<v1::Version, Status>>;

    async fn put_rule_set(
        &self,
        request: Request<v1::PutRuleSetRequest>,
    ) -> Reply<v1::StoredRuleSet> {
        reply(self.0.put_rule_set(&admin(&request)?, request.into_inner()).await)
    }

    async fn get_rule_file(&self, request: Request<v1::RuleFileRequest>) -> Reply<v1::RuleFile> {
        reply(self.0.get_rule_file(request.into_inner()).await.map(Into::into))
    }

    async fn get_machine_rule_file(
        &self,
        request: Request<v1::RuleFileRequest>,
    ) -> Reply<v1::RuleFile> {
        reply(self.0.get_machine_rule_file(request.into_inner()).await.map(Into::into))
    }

    async fn get_rule_set(&self, request: Request<v1::NameRequest>) -> Reply<v1::StoredRuleSet> {
        reply(self.0.get_rule_set(request.into_inner()).await)
    }

    async fn list_rule_sets(&self, request: Request<v1::ListRequest>) -> Reply<v1::VersionList> {
        reply(self.0.list::<TaggedRules>(request.into_inner()).await)
    }

    async fn get_rule_set_history(
        &self,
        request: Request<v1::HistoryRequest>,
    ) -> Reply<v1::VersionList> {
        reply(self.0.history::<TaggedRules>(request.into_inner()).await)
    }

    async fn delete_rule_set(
        &self,
        request: Request<v1::DeleteRuleSetRequest>,
    ) -> Reply<v1::Version> {
        reply(self.0.delete_rule_set(&admin(&request)?, request.into_inner()).await)
    }

    async fn roll_back_rule_set(
        &self,
        request: Request<v1::RollBackRequest>,
    ) -> Reply<v1::StoredRuleSet> {
        reply(self.0.roll_back(&admin(&request)?, request.into_inner()).await)
    }

    async fn decide(&self, request: Request<v1::DecideRequest>) -> Reply<v1::Decisions> {
        reply(self.0.decide(request.into_inner()).await)
    }

    async fn diff_rule_sets(&self, request: Request<v1::DiffRequest>) -> Reply<v1::RuleDiff> {
        reply(self.0.diff_rule_sets(request.into_inner()).await)
    }

    async fn map_rule_set(&self, request: Request<v1::RuleMapRequest>) -> Reply<v1::RuleMap> {
        reply(self.0.map_rule_set(request.into_inner()).await)
    }

    async fn watch_rule_sets(
        &self,
        request: Request<v1::WatchRequest>,
    ) -> Reply<Self::WatchRuleSetsStream> {
        // The stream outlives this call, so it enforces the deadline itself.
        let deadline = request.extensions().get().copied().unwrap_or(Deadline::NONE);
        let versions = stream::try_unfold(
            self.0.watch(caller(&request)?, request.into_inner())?,
            move |mut watch| async move { Ok(Some((deadline.enforce(watch.next()).await??, watch))) },
        );
        Ok(Response::new(versions.boxed()))
    }
}
