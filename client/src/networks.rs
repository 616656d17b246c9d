//! The calls about a machine's network. Wherever a machine is read, it may be a preset such as `preset:mira`.

use rankwise_proto::v1;
use rankwise_proto::v1::networks_client::NetworksClient;
use tonic::transport::Channel;

use crate::client::LARGEST_REPLY;
use crate::{Client, Error};

impl Client {
    /// The Blue Gene/Q machines that need no upload, from the smallest up.
    pub async fn list_presets(&self) -> Result<Vec<v1::StoredMachine>, Error> {
        self.call(self.networks().list_presets(self.request(v1::ListPresetsRequest {}))).await.map(|list| list.presets)
    }

    /// Gives the distance and the route between pairs of hosts.
    pub async fn find_routes(&self, request: v1::RoutesRequest) -> Result<v1::Routes, Error> {
        self.call(self.networks().find_routes(self.request(request))).await
    }

    /// Gives the Blue Gene/Q coordinates of ranks.
    pub async fn locate_ranks(&self, request: v1::CoordinatesRequest) -> Result<v1::Locations, Error> {
        self.call(self.networks().locate_ranks(self.request(request))).await
    }

    /// Gives the ranks at Blue Gene/Q coordinates.
    pub async fn find_ranks(&self, request: v1::RanksRequest) -> Result<v1::Ranks, Error> {
        self.call(self.networks().find_ranks(self.request(request))).await
    }

    /// Gives the Blue Gene/Q injection FIFO for pairs, or from one rank to all.
    pub async fn map_fifos(&self, request: v1::FifoRequest) -> Result<v1::FifoMap, Error> {
        self.call(self.networks().map_fifos(self.request(request))).await
    }

    /// Gives the bytes on each link under a placement, and under the default order.
    pub async fn load_links(&self, request: v1::LinkLoadRequest) -> Result<v1::LinkLoads, Error> {
        self.call(self.networks().load_links(self.request(request))).await
    }

    /// Simulates packets on a torus or mesh. It is a model, not validated against hardware.
    pub async fn simulate(&self, request: v1::SimulationRequest) -> Result<v1::Simulation, Error> {
        self.call(self.networks().simulate(self.request(request))).await
    }

    /// Simulates a job's exchange under a placement, and under the default order.
    pub async fn simulate_what_if(&self, request: v1::WhatIfRequest) -> Result<v1::WhatIf, Error> {
        self.call(self.networks().simulate_what_if(self.request(request))).await
    }

    fn networks(&self) -> NetworksClient<Channel> {
        NetworksClient::new(self.channel.clone()).max_decoding_message_size(LARGEST_REPLY)
    }
}
