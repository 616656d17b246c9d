//! The calls on statistics and kept placements.

use rankwise_proto::v1;
use rankwise_proto::v1::statistics_client::StatisticsClient;

use crate::client::{named, rpc};
use crate::{Client, Error};

impl Client {
    /// Totals and a time series, over all daemons of the store.
    pub async fn get_stats(&self, request: v1::StatsRequest) -> Result<v1::Stats, Error> {
        self.read(request, rpc!(StatisticsClient::get_stats)).await
    }

    /// A page of the kept placements, from the newest down.
    pub async fn list_placements(
        &self,
        request: v1::ListRequest,
    ) -> Result<v1::PlacementList, Error> {
        self.read(request, rpc!(StatisticsClient::list_placements)).await
    }

    /// A kept placement, by the id in its reply.
    pub async fn get_placement(&self, id: &str) -> Result<v1::PlacementRecord, Error> {
        self.read(named(id), rpc!(StatisticsClient::get_placement)).await
    }

    /// A kept placement as a file for a launcher.
    pub async fn get_placement_file(
        &self,
        request: v1::PlacementFileRequest,
    ) -> Result<v1::File, Error> {
        self.read(request, rpc!(StatisticsClient::get_placement_file)).await
    }
}
