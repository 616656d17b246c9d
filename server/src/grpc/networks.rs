use rankwise_proto::v1;
use rankwise_proto::v1::networks_server::Networks;
use tonic::Request;

use super::{Grpc, Reply, caller, reply};

#[tonic::async_trait]
impl Networks for Grpc {
    async fn list_presets(&self, _: Request<v1::ListPresetsRequest>) -> Reply<v1::PresetList> {
        reply(Ok(rankwise_api::network::list_presets()))
    }

    async fn find_routes(&self, request: Request<v1::RoutesRequest>) -> Reply<v1::Routes> {
        reply(self.0.find_routes(request.into_inner()).await)
    }

    async fn locate_ranks(&self, request: Request<v1::CoordinatesRequest>) -> Reply<v1::Locations> {
        reply(self.0.locate_ranks(request.into_inner()).await)
    }

    async fn find_ranks(&self, request: Request<v1::RanksRequest>) -> Reply<v1::Ranks> {
        reply(self.0.find_ranks(request.into_inner()).await)
    }

    async fn map_fifos(&self, request: Request<v1::FifoRequest>) -> Reply<v1::FifoMap> {
        reply(self.0.map_fifos(request.into_inner()).await)
    }

    async fn load_links(&self, request: Request<v1::LinkLoadRequest>) -> Reply<v1::LinkLoads> {
        reply(self.0.load_links(&*caller(&request)?, request.into_inner()).await)
    }

    async fn simulate(&self, request: Request<v1::SimulationRequest>) -> Reply<v1::Simulation> {
        reply(self.0.simulate(&*caller(&request)?, request.into_inner()).await)
    }

    async fn simulate_what_if(&self, request: Request<v1::WhatIfRequest>) -> Reply<v1::WhatIf> {
        reply(self.0.simulate_what_if(&*caller(&request)?, request.into_inner()).await)
    }
}
