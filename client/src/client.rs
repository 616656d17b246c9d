use std::time::Duration;

use rankwise_proto::v1::machines_client::MachinesClient;
use rankwise_proto::v1::place_update::Update;
use rankwise_proto::v1::placements_client::PlacementsClient;
use rankwise_proto::v1::traffic_profiles_client::TrafficProfilesClient;
use rankwise_proto::v1::{self, HistoryRequest, ListHostsRequest, ListRequest, NameRequest};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status};

use crate::error::root_cause;
use crate::{Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer timeouts do not fit gRPC's header, and make no difference.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
/// Room for the largest profile as a file.
pub(crate) const LARGEST_REPLY: usize = 2 << 30;

/// A connection to a daemon. Clones share it. Dropping a call's future stops the daemon's work on it.
///
/// Wherever a stored document is read, its name may be `NAME@VERSION`.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) channel: Channel,
    authorization: Option<AsciiMetadataValue>,
    timeout: Option<Duration>,
}

impl Client {
    /// `address` is `HOST:PORT` or `http://HOST:PORT`.
    pub async fn connect(address: &str) -> Result<Self, Error> {
        let malformed =
            || Error::new(ErrorKind::Invalid, format!("the address {address:?} is not HOST:PORT or http://HOST:PORT"));
        let url = match address.split_once("://") {
            Some(("http", _)) => address.to_owned(),
            Some(_) => return Err(malformed()),
            None => format!("http://{address}"),
        };
        let endpoint = Endpoint::from_shared(url).map_err(|_| malformed())?.connect_timeout(CONNECT_TIMEOUT);
        let channel = endpoint.connect().await.map_err(|error| {
            Error::new(ErrorKind::Unavailable, format!("cannot reach rankwised at {address}: {}", root_cause(&error)))
        })?;
        Ok(Self { channel, authorization: None, timeout: None })
    }

    /// Sends this token with every call. Writes need the admin's.
    pub fn with_token(mut self, token: &str) -> Result<Self, Error> {
        let malformed = |_| Error::new(ErrorKind::Invalid, "the token holds characters that a header cannot");
        let mut value: AsciiMetadataValue = format!("Bearer {}", token.trim()).parse().map_err(malformed)?;
        value.set_sensitive(true);
        self.authorization = Some(value);
        Ok(self)
    }

    /// Gives up on each call after this long, and has the daemon do the same.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout.min(LONGEST_TIMEOUT));
        self
    }

    /// Gives each rank a core of its own.
    pub async fn place(&self, request: v1::PlaceRequest) -> Result<v1::Placement, Error> {
        self.call(self.placements().place(self.request(request))).await
    }

    /// Like [`Self::place`], and calls `progress` now and then with the share of the search that is done.
    pub async fn place_with_progress(
        &self,
        request: v1::PlaceRequest,
        mut progress: impl FnMut(f64),
    ) -> Result<v1::Placement, Error> {
        self.call(async {
            let mut updates = self.placements().place_with_progress(self.request(request)).await?.into_inner();
            while let Some(message) = updates.message().await? {
                match message.update {
                    Some(Update::Placement(placement)) => return Ok(Response::new(placement)),
                    Some(Update::Progress(done)) => progress(done),
                    None => {}
                }
            }
            Err(Status::unavailable("the daemon ended the call with no placement"))
        })
        .await
    }

    /// Measures a given placement.
    pub async fn score(&self, request: v1::ScoreRequest) -> Result<v1::PlacementScore, Error> {
        self.call(self.placements().score(self.request(request))).await
    }

    /// Selects free nodes that lie close together.
    pub async fn select_nodes(&self, request: v1::NodeSelectionRequest) -> Result<v1::NodeSelection, Error> {
        self.call(self.placements().select_nodes(self.request(request))).await
    }

    /// Stores a machine file as the next version of a name.
    pub async fn put_machine(&self, request: v1::PutMachineRequest) -> Result<v1::StoredMachine, Error> {
        self.call(self.machines().put_machine(self.request(request))).await
    }

    pub async fn get_machine(&self, name: &str) -> Result<v1::StoredMachine, Error> {
        self.call(self.machines().get_machine(self.named(name))).await
    }

    /// The newest version of each machine, in name order.
    pub async fn list_machines(&self) -> Result<Vec<v1::Version>, Error> {
        all_versions(|token| async move { self.call(self.machines().list_machines(self.list(token))).await }).await
    }

    /// Every version of a machine, from the newest down.
    pub async fn machine_history(&self, name: &str) -> Result<Vec<v1::Version>, Error> {
        all_versions(
            |token| async move { self.call(self.machines().get_machine_history(self.history(name, token))).await },
        )
        .await
    }

    /// Deletes a name. Its earlier versions stay readable.
    pub async fn delete_machine(&self, name: &str) -> Result<v1::Version, Error> {
        self.call(self.machines().delete_machine(self.named(name))).await
    }

    /// A machine's hosts, in machine order.
    pub async fn hosts(&self, name: &str) -> Result<Vec<String>, Error> {
        all_pages(|page_token| async move {
            let request = self.request(ListHostsRequest { name: name.into(), page_token, page_size: None });
            self.call(self.machines().list_hosts(request)).await.map(|page| (page.hosts, page.next_page_token))
        })
        .await
    }

    /// Stores a traffic file as the next version of a name.
    pub async fn put_traffic(&self, request: v1::PutTrafficRequest) -> Result<v1::StoredTraffic, Error> {
        self.call(self.traffic().put_traffic(self.request(request))).await
    }

    pub async fn get_traffic(&self, name: &str) -> Result<v1::StoredTraffic, Error> {
        self.call(self.traffic().get_traffic(self.named(name))).await
    }

    /// A profile as a Matrix Market file.
    pub async fn get_traffic_file(&self, name: &str) -> Result<v1::File, Error> {
        self.call(self.traffic().get_traffic_file(self.named(name))).await
    }

    /// The newest version of each profile, in name order.
    pub async fn list_traffic(&self) -> Result<Vec<v1::Version>, Error> {
        all_versions(|token| async move { self.call(self.traffic().list_traffic(self.list(token))).await }).await
    }

    /// Every version of a profile, from the newest down.
    pub async fn traffic_history(&self, name: &str) -> Result<Vec<v1::Version>, Error> {
        all_versions(
            |token| async move { self.call(self.traffic().get_traffic_history(self.history(name, token))).await },
        )
        .await
    }

    /// Deletes a name. Its earlier versions stay readable.
    pub async fn delete_traffic(&self, name: &str) -> Result<v1::Version, Error> {
        self.call(self.traffic().delete_traffic(self.named(name))).await
    }

    fn machines(&self) -> MachinesClient<Channel> {
        MachinesClient::new(self.channel.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    fn traffic(&self) -> TrafficProfilesClient<Channel> {
        TrafficProfilesClient::new(self.channel.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    fn placements(&self) -> PlacementsClient<Channel> {
        PlacementsClient::new(self.channel.clone()).max_decoding_message_size(LARGEST_REPLY)
    }

    pub(crate) fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(value) = &self.authorization {
            request.metadata_mut().insert("authorization", value.clone());
        }
        if let Some(timeout) = self.timeout {
            request.set_timeout(timeout);
        }
        request
    }

    pub(crate) fn named(&self, name: &str) -> Request<NameRequest> {
        self.request(NameRequest { name: name.into() })
    }

    pub(crate) fn list(&self, page_token: String) -> Request<ListRequest> {
        self.request(ListRequest { page_token, page_size: None })
    }

    pub(crate) fn history(&self, name: &str, page_token: String) -> Request<HistoryRequest> {
        self.request(HistoryRequest { name: name.into(), page_token, page_size: None })
    }

    pub(crate) async fn call<T>(&self, call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Error> {
        let (started, limit) = (tokio::time::Instant::now(), self.timeout.unwrap_or(LONGEST_TIMEOUT));
        match tokio::time::timeout(limit, call).await {
            Ok(Ok(response)) => Ok(response.into_inner()),
            // The transport has its own timer, and reports it as a cancellation.
            Ok(Err(status)) if started.elapsed() < limit => Err(Error::from_status(status)),
            _ => Err(Error::new(ErrorKind::TimedOut, format!("the daemon did not answer within {limit:?}"))),
        }
    }
}

pub(crate) async fn all_versions<Page>(page: impl Fn(String) -> Page) -> Result<Vec<v1::Version>, Error>
where
    Page: Future<Output = Result<v1::VersionList, Error>>,
{
    let page = &page;
    all_pages(|token| async move { page(token).await.map(|list| (list.versions, list.next_page_token)) }).await
}

// An `AsyncFn` here would keep callers from spawning these calls as tasks.
async fn all_pages<T, Page>(page: impl Fn(String) -> Page) -> Result<Vec<T>, Error>
where
    Page: Future<Output = Result<(Vec<T>, String), Error>>,
{
    let (mut items, mut token) = page(String::new()).await?;
    while !token.is_empty() {
        let (more, next) = page(token).await?;
        items.extend(more);
        token = next;
    }
    Ok(items)
}
