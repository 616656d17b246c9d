//! The calls about a machine's network. Wherever a machine is read, it may be a preset such as
//! `preset:mira`.

use rankwise_proto::v1;
use rankwise_proto::v1::networks_client::NetworksClient;

use crate::client::rpc;
use crate::{Client, Error};

impl Client {
    /// The Blue Gene/Q machines that need no upload, from the smallest up.
    pub async fn list_presets(&self) -> Result<Vec<v1::StoredMachine>, Error> {
        self.read(v1::ListPresetsRequest {}, rpc!(NetworksClient::list_presets))
            .await
            .map(|list| list.presets)
    }

    /// Gives the distance and the route between pairs of hosts.
    pub async fn find_routes(&self, request: v1::RoutesRequest) -> Result<v1::Routes, Error> {
        self.read(request, rpc!(NetworksClient::find_routes)).await
    }

    /// Gives the Blue Gene/Q coordinates of ranks.
    pub async fn locate_ranks(
        &self,
        request: v1::CoordinatesRequest,
    ) -> Result<v1::Locations, Error> {
        self.read(request, rpc!(NetworksClient::locate_ranks)).await
    }

    /// Gives the ranks at Blue Gene/Q coordinates.
    pub async fn find_ranks(&self, request: v1::RanksRequest) -> Result<v1::Ranks, Error> {
        self.read(request, rpc!(NetworksClient::find_ranks)).await
    }

    /// Gives the Blue Gene/Q injection FIFO for pairs, or from one rank to all.
    pub async fn map_fifos(&self, request: v1::FifoRequest) -> Result<v1::FifoMap, Error> {
        self.read(request, rpc!(NetworksClient::map_fifos)).await
    }

    /// Gives the bytes on each link under a placement, and under the default order.
    pub async fn load_links(&self, request: v1::LinkLoadRequest) -> Result<v1::LinkLoads, Error> {
        self.read(request, rpc!(NetworksClient::load_links)).await
    }

    /// Simulates packets on a torus or mesh. It is a model, not validated against hardware.
    pub async fn simulate(&self, request: v1::SimulationRequest) -> Result<v1::Simulation, Error> {
        self.read(request, rpc!(NetworksClient::simulate)).await
    }

    /// Simulates a job's exchange under a placement, and under the default order.
    pub async fn simulate_what_if(&self, request: v1::WhatIfRequest) -> Result<v1::WhatIf, Error> {
        self.read(request, rpc!(NetworksClient::simulate_what_if)).await
    }
}
