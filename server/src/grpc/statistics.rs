use rankwise_proto::v1;
use rankwise_proto::v1::statistics_server::Statistics;
use tonic::Request;

use super::{Grpc, Reply, caller, reply};

#[tonic::async_trait]
impl Statistics for Grpc {
    async fn get_stats(&self, request: Request<v1::StatsRequest>) -> Reply<v1::Stats> {
        reply(self.0.stats(request.into_inner()).await)
    }

    async fn list_placements(&self, request: Request<v1::ListRequest>) -> Reply<v1::PlacementList> {
        reply(self.0.list_placements(caller(&request)?.sees_only(), request.into_inner()).await)
    }

    async fn get_placement(&self, request: Request<v1::NameRequest>) -> Reply<v1::PlacementRecord> {
        reply(self.0.get_placement(caller(&request)?.sees_only(), request.into_inner()).await)
    }

    async fn get_placement_file(
        &self,
        request: Request<v1::PlacementFileRequest>,
    ) -> Reply<v1::File> {
        reply(self.0.get_placement_file(caller(&request)?.sees_only(), request.into_inner()).await)
    }
}
