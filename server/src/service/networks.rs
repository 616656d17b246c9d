//! The operations on a machine's network.

use std::sync::Arc;

use rankwise_api::network::{self, PlannedSimulation};
use rankwise_api::{self as api, Cluster, Control, JobTraffic};
use rankwise_proto::v1;

use super::Service;
use crate::access::Caller;
use crate::catalog::Found;
use crate::error::Result;

/// A batch of up to this many simple items is answered at once, and does not queue behind
/// placements.
const SMALL_BATCH: usize = 1024;

type Answer<Request, Reply> = fn(&Cluster, &Request, &Control) -> Result<Reply, api::Error>;

impl Service {
    /// With the machine's version. `size` is roughly the work, in items.
    async fn batch<Request: Send + 'static, Reply: Send + 'static>(
        &self,
        Found { document, version, .. }: Found<api::DescribedMachine>,
        size: usize,
        request: Request,
        answer: Answer<Request, Reply>,
    ) -> Result<(Reply, u32)> {
        let work =
            move |control: &Control| Ok((answer(document.cluster(), &request, control)?, version));
        if size <= SMALL_BATCH {
            work(&Control::default())
        } else {
            self.reads.run(Arc::default(), work).await
        }
    }

    pub(crate) async fn find_routes(&self, request: v1::RoutesRequest) -> Result<v1::Routes> {
        let machine = self.machine(&request.name).await?;
        let size = request.pairs.len().saturating_mul(1 + machine.document.longest_path() / 32);
        let (reply, machine_version) =
            self.batch(machine, size, request, network::find_routes).await?;
        Ok(v1::Routes { machine_version, ..reply })
    }

    pub(crate) async fn locate_ranks(
        &self,
        request: v1::CoordinatesRequest,
    ) -> Result<v1::Locations> {
        let machine = self.machine(&request.name).await?;
        let size = request.ranks.len() + listed(&request.layout);
        let (reply, machine_version) =
            self.batch(machine, size, request, network::locate_ranks).await?;
        Ok(v1::Locations { machine_version, ..reply })
    }

    pub(crate) async fn find_ranks(&self, request: v1::RanksRequest) -> Result<v1::Ranks> {
        let machine = self.machine(&request.name).await?;
        let size = request.locations.len() + listed(&request.layout);
        let (reply, machine_version) =
            self.batch(machine, size, request, network::find_ranks).await?;
        Ok(v1::Ranks { machine_version, ..reply })
    }

    pub(crate) async fn map_fifos(&self, request: v1::FifoRequest) -> Result<v1::FifoMap> {
        let machine = self.machine(&request.name).await?;
        let size = request.rank.map_or(request.pairs.len(), |_| usize::MAX);
        let (reply, machine_version) =
            self.batch(machine, size, request, network::map_fifos).await?;
        Ok(v1::FifoMap { machine_version, ..reply })
    }

    pub(crate) async fn load_links(
        &self,
        caller: &Caller,
        mut request: v1::LinkLoadRequest,
    ) -> Result<v1::LinkLoads> {
        let Found { document, version: machine_version, .. } =
            self.machine_of(&request.machine, request.inline_machine.take()).await?;
        let (stored, _, traffic_version) =
            self.stored_traffic(caller, &request.traffic_name).await?;
        let work = move |control: &Control| {
            let mut traffic = JobTraffic::new(stored, request.traffic.take(), &request.pattern)?;
            let loads = network::load_links(document.cluster(), &mut traffic, &request, control)?;
            Ok(v1::LinkLoads { machine_version, traffic_version, ..loads })
        };
        self.pool.run(Arc::default(), work).await
    }

    pub(crate) async fn simulate(
        &self,
        caller: &Caller,
        mut request: v1::SimulationRequest,
    ) -> Result<v1::Simulation> {
        let control = Arc::<Control>::default();
        let Found { document, version, .. } =
            self.machine_of(&request.machine, request.inline_machine.take()).await?;
        api::start_time_limit(self.time_limit(caller, request.time_limit_seconds), &control)?;
        // A refusal must not wait for a turn on the pool.
        let machine = Arc::clone(&document);
        let is_small = request.messages.len() <= SMALL_BATCH;
        let plan = move |control: &Control| {
            Ok(PlannedSimulation::new(machine.cluster(), &request, control)?)
        };
        let planned =
            if is_small { plan(&control)? } else { self.bodies.run(Arc::default(), plan).await? };
        let run = move |control: &Control| {
            Ok(v1::Simulation {
                machine_version: version,
                ..planned.run(document.cluster(), control)?
            })
        };
        self.pool.run(control, run).await
    }

    pub(crate) async fn simulate_what_if(
        &self,
        caller: &Caller,
        mut request: v1::WhatIfRequest,
    ) -> Result<v1::WhatIf> {
        let control = Arc::<Control>::default();
        api::start_time_limit(self.time_limit(caller, request.time_limit_seconds), &control)?;
        let Found { document, version: machine_version, .. } =
            self.machine_of(&request.machine, request.inline_machine.take()).await?;
        let (stored, _, traffic_version) =
            self.stored_traffic(caller, &request.traffic_name).await?;
        let work = move |control: &Control| {
            let mut traffic = JobTraffic::new(stored, request.traffic.take(), &request.pattern)?;
            let runs =
                network::simulate_what_if(document.cluster(), &mut traffic, &request, control)?;
            Ok(v1::WhatIf { machine_version, traffic_version, ..runs })
        };
        self.pool.run(control, work).await
    }
}

fn listed(layout: &Option<v1::Layout>) -> usize {
    layout.as_ref().map_or(0, |layout| layout.map.len())
}
