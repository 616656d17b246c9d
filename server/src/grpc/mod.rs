//! The gRPC side of each operation, with health and reflection.

mod admin;
mod networks;
mod rules;
mod statistics;
mod steps;

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use rankwise_api::DescribedMachine;
use rankwise_proto::v1::archive_server::ArchiveServer;
use rankwise_proto::v1::machines_server::{Machines, MachinesServer};
use rankwise_proto::v1::networks_server::NetworksServer;
use rankwise_proto::v1::place_update::Update;
use rankwise_proto::v1::placements_server::{Placements, PlacementsServer};
use rankwise_proto::v1::rule_sets_server::RuleSetsServer;
use rankwise_proto::v1::statistics_server::StatisticsServer;
use rankwise_proto::v1::steps_server::StepsServer;
use rankwise_proto::v1::tokens_server::TokensServer;
use rankwise_proto::v1::traffic_profiles_server::{TrafficProfiles, TrafficProfilesServer};
use rankwise_proto::{
    DESCRIPTORS, MACHINE_BODY_LIMIT, PLACEMENT_BODY_LIMIT, RESTORE_BODY_LIMIT, RULES_BODY_LIMIT,
    SMALL_BODY_LIMIT, TRAFFIC_BODY_LIMIT, v1,
};
use tokio::sync::mpsc;
use tonic::server::NamedService;
use tonic::{Request, Response, Status};
use tonic_health::ServingStatus;
use tracing::Instrument;

use crate::access::{Admin, Caller};
use crate::call::{Deadline, Outcome, contained};
use crate::pool::Requester;
use crate::service::{Service, Ticket};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);
/// For a caller to make room for the answer in its stream.
const ANSWER_TAKEN_WITHIN: Duration = Duration::from_secs(60);
const HEALTH_EVERY: Duration = Duration::from_millis(250);

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
struct Grpc(Arc<Service>);

pub(crate) fn router(service: &Arc<Service>) -> anyhow::Result<axum::Router> {
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS);
        builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    let grpc = Grpc(Arc::clone(service));
    tokio::spawn(report_health(Arc::clone(service), reporter));
    let routes = tonic::service::Routes::new(health.max_decoding_message_size(1024))
        .add_service(
            MachinesServer::new(grpc.clone()).max_decoding_message_size(MACHINE_BODY_LIMIT),
        )
        .add_service(
            TrafficProfilesServer::new(grpc.clone()).max_decoding_message_size(TRAFFIC_BODY_LIMIT),
        )
        .add_service(RuleSetsServer::new(grpc.clone()).max_decoding_message_size(RULES_BODY_LIMIT))
        .add_service(
            NetworksServer::new(grpc.clone()).max_decoding_message_size(PLACEMENT_BODY_LIMIT),
        )
        .add_service(
            StatisticsServer::new(grpc.clone()).max_decoding_message_size(SMALL_BODY_LIMIT),
        )
        .add_service(StepsServer::new(grpc.clone()).max_decoding_message_size(SMALL_BODY_LIMIT))
        .add_service(TokensServer::new(grpc.clone()).max_decoding_message_size(SMALL_BODY_LIMIT))
        .add_service(ArchiveServer::new(grpc.clone()).max_decoding_message_size(RESTORE_BODY_LIMIT))
        .add_service(PlacementsServer::new(grpc).max_decoding_message_size(PLACEMENT_BODY_LIMIT))
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    Ok(routes.into_axum_router())
}

/// Health follows `/readyz`, for the daemon as a whole and for each service.
async fn report_health(service: Arc<Service>, reporter: tonic_health::server::HealthReporter) {
    let names = [
        "",
        MachinesServer::<Grpc>::NAME,
        TrafficProfilesServer::<Grpc>::NAME,
        PlacementsServer::<Grpc>::NAME,
        RuleSetsServer::<Grpc>::NAME,
        NetworksServer::<Grpc>::NAME,
        TokensServer::<Grpc>::NAME,
        StatisticsServer::<Grpc>::NAME,
        ArchiveServer::<Grpc>::NAME,
        StepsServer::<Grpc>::NAME,
    ];
    let mut reported = None;
    loop {
        let status =
            if service.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if reported.replace(status) != Some(status) {
            for name in names {
                reporter.set_service_status(name, status).await;
            }
        }
        tokio::time::sleep(HEALTH_EVERY).await;
    }
}

fn caller<T>(request: &Request<T>) -> crate::error::Result<Arc<Caller>> {
    Caller::of(request.extensions())
}

fn admin<T>(request: &Request<T>) -> crate::error::Result<Admin> {
    caller(request).and_then(Admin::of)
}

fn reply<T>(result: crate::error::Result<T>) -> Reply<T> {
    Ok(Response::new(result?))
}

#[tonic::async_trait]
impl Machines for Grpc {
    async fn put_machine(
        &self,
        request: Request<v1::PutMachineRequest>,
    ) -> Reply<v1::StoredMachine> {
        reply(self.0.put_machine(&admin(&request)?, request.into_inner()).await)
    }

    async fn get_machine(&self, request: Request<v1::NameRequest>) -> Reply<v1::StoredMachine> {
        reply(self.0.get_machine(request.into_inner()).await)
    }

    async fn list_machines(&self, request: Request<v1::ListRequest>) -> Reply<v1::VersionList> {
        reply(self.0.list::<DescribedMachine>(request.into_inner()).await)
    }

    async fn get_machine_history(
        &self,
        request: Request<v1::HistoryRequest>,
    ) -> Reply<v1::VersionList> {
        reply(self.0.history::<DescribedMachine>(request.into_inner()).await)
    }

    async fn delete_machine(&self, request: Request<v1::NameRequest>) -> Reply<v1::Version> {
        reply(self.0.delete_machine(&admin(&request)?, request.into_inner()).await)
    }

    async fn list_hosts(&self, request: Request<v1::ListHostsRequest>) -> Reply<v1::HostList> {
        reply(self.0.list_hosts(request.into_inner()).await)
    }

    async fn describe_host(&self, request: Request<v1::HostRequest>) -> Reply<v1::HostDescription> {
        reply(self.0.describe_host(request.into_inner()).await)
    }
}

#[tonic::async_trait]
impl TrafficProfiles for Grpc {
    async fn put_traffic(
        &self,
        request: Request<v1::PutTrafficRequest>,
    ) -> Reply<v1::StoredTraffic> {
        reply(self.0.put_traffic(&*caller(&request)?, request.into_inner()).await)
    }

    async fn get_traffic(&self, request: Request<v1::NameRequest>) -> Reply<v1::StoredTraffic> {
        reply(self.0.get_traffic(&*caller(&request)?, request.into_inner()).await)
    }

    async fn get_traffic_file(&self, request: Request<v1::NameRequest>) -> Reply<v1::File> {
        reply(self.0.get_traffic_file(&*caller(&request)?, request.into_inner()).await)
    }

    async fn list_traffic(&self, request: Request<v1::ListRequest>) -> Reply<v1::VersionList> {
        reply(self.0.list_traffic(&*caller(&request)?, request.into_inner()).await)
    }

    async fn get_traffic_history(
        &self,
        request: Request<v1::HistoryRequest>,
    ) -> Reply<v1::VersionList> {
        reply(self.0.traffic_history(&*caller(&request)?, request.into_inner()).await)
    }

    async fn delete_traffic(&self, request: Request<v1::NameRequest>) -> Reply<v1::Version> {
        reply(self.0.delete_traffic(&*caller(&request)?, request.into_inner()).await)
    }

    async fn describe_traffic(
        &self,
        request: Request<v1::NameRequest>,
    ) -> Reply<v1::TrafficDescription> {
        reply(self.0.describe_traffic(&*caller(&request)?, request.into_inner()).await)
    }

    async fn add_comparison(
        &self,
        request: Request<v1::AddComparisonRequest>,
    ) -> Reply<v1::StoredTraffic> {
        reply(self.0.add_comparison(&*caller(&request)?, request.into_inner()).await)
    }

    async fn get_quota(&self, request: Request<v1::NameRequest>) -> Reply<v1::Quota> {
        reply(self.0.get_quota(&*caller(&request)?, request.into_inner()).await)
    }
}

#[tonic::async_trait]
impl Placements for Grpc {
    type PlaceWithProgressStream = BoxStream<'static, Result<v1::PlaceUpdate, Status>>;

    async fn place(&self, request: Request<v1::PlaceRequest>) -> Reply<v1::Placement> {
        reply(self.0.place(&*caller(&request)?, request.into_inner(), &Ticket::default()).await)
    }

    async fn place_with_progress(
        &self,
        request: Request<v1::PlaceRequest>,
    ) -> Reply<Self::PlaceWithProgressStream> {
        // The stream outlives this call, so it enforces the deadline itself.
        let deadline = request.extensions().get().copied().unwrap_or(Deadline::NONE);
        let service = Arc::clone(&self.0);
        let caller = caller(&request)?;
        let (sender, mut updates) = mpsc::channel(1);
        let operation = "Placements/PlaceWithProgress";
        let outcome = Outcome::of_work(operation, &caller, &service.statistics);
        let requester = Arc::clone(&caller);
        let span = outcome.span.clone();
        // In a task, as a stream that is not read is not polled, and would then sit on its turn in
        // the pool.
        let work = async move {
            let ticket = Ticket::default();
            let reporting = async {
                while tokio::time::timeout(PROGRESS_EVERY, sender.closed()).await.is_err() {
                    let _ = sender.try_send(Ok(Update::Progress(ticket.progress())));
                }
            };
            let placing =
                deadline.enforce(contained(service.place(&caller, request.into_inner(), &ticket)));
            let placed =
                tokio::select! { placed = placing => placed.flatten(), () = reporting => return };
            outcome.end(&placed);
            let _ = sender.send_timeout(placed.map(Update::Placement), ANSWER_TAKEN_WITHIN).await;
        };
        tokio::spawn(Requester::scope(requester, operation, work).instrument(span));
        let updates = stream::poll_fn(move |context| updates.poll_recv(context));
        Ok(Response::new(
            updates.map(|update| Ok(v1::PlaceUpdate { update: Some(update?) })).boxed(),
        ))
    }

    async fn score(&self, request: Request<v1::ScoreRequest>) -> Reply<v1::PlacementScore> {
        reply(self.0.score(&*caller(&request)?, request.into_inner()).await)
    }

    async fn select_nodes(
        &self,
        request: Request<v1::NodeSelectionRequest>,
    ) -> Reply<v1::NodeSelection> {
        reply(self.0.select_nodes(request.into_inner()).await)
    }
}
