use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rankwise_proto::v1::machines_client::MachinesClient;
use rankwise_proto::v1::place_update::Update;
use rankwise_proto::v1::placements_client::PlacementsClient;
use rankwise_proto::v1::traffic_profiles_client::TrafficProfilesClient;
use rankwise_proto::v1::{self, HistoryRequest, ListHostsRequest, ListRequest, NameRequest};
use rankwise_proto::{KEY_HEADER, LOGIN_HEADER, USER_HEADER};
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use crate::replicas::Replicas;
use crate::{ConnectOptions, Error, ErrorKind};

/// Longer timeouts do not fit gRPC's header, and make no difference.
const MAX_TIMEOUT_LENGTH: Duration = Duration::from_secs(365 * 24 * 3600);
/// Room for the largest profile as a file.
pub(crate) const LARGEST_REPLY: usize = 2 << 30;

/// One method of a generated client, for [`Client::read`] and [`Client::write`].
macro_rules! rpc {
    ($client:ident :: $method:ident) => {
        |channel, request| async move {
            $client::new(channel)
                .max_decoding_message_size($crate::client::LARGEST_REPLY)
                .$method(request)
                .await
        }
    };
}
pub(crate) use rpc;

/// A connection to a daemon, or to one of several replicas. Clones share it. Dropping a call's
/// future stops the daemon's work on it.
///
/// Wherever a stored document is read, its name may be `NAME@VERSION`.
#[derive(Clone, Debug)]
pub struct Client {
    replicas: Arc<Replicas>,
    headers: MetadataMap,
    munge_socket: Option<Arc<Path>>,
    timeout: Option<Duration>,
}

impl Client {
    /// `addresses` is `HOST:PORT`, `http://HOST:PORT` or `https://HOST:PORT`, or several with
    /// commas between.
    ///
    /// The first that answers is used. If it fails or is too busy, a call goes to the next. A write
    /// is sent only once, as a lost reply would leave it unknown whether it happened.
    pub async fn connect(addresses: &str) -> Result<Self, Error> {
        Self::connect_with(addresses, &ConnectOptions::default()).await
    }

    pub async fn connect_with(addresses: &str, options: &ConnectOptions) -> Result<Self, Error> {
        Ok(Self {
            replicas: Arc::new(Replicas::connect(addresses, options).await?),
            headers: MetadataMap::new(),
            munge_socket: None,
            timeout: None,
        })
    }

    /// Sends this token with every call.
    pub fn with_token(self, token: &str) -> Result<Self, Error> {
        if bare(token).is_empty() {
            return Err(Error::new(ErrorKind::Invalid, "the token is empty"));
        }
        self.with_header("authorization", "token", &format!("Bearer {}", bare(token)))
    }

    /// In place of any token, proves this process's user with a new MUNGE credential for each call.
    /// `socket` is that of `munged`, such as `/run/munge/munge.socket.2`.
    pub fn with_munge(mut self, socket: impl AsRef<Path>) -> Self {
        self.munge_socket = Some(socket.as_ref().into());
        self
    }

    /// Says who is calling, for a job token, which all users share.
    pub fn with_login(self, login: &str) -> Result<Self, Error> {
        self.with_header(LOGIN_HEADER, "login name", login)
    }

    /// A write with a job token needs a lasting secret of the user's own, which keeps others from
    /// their profiles.
    pub fn with_key(self, key: &str) -> Result<Self, Error> {
        self.with_header(KEY_HEADER, "key", bare(key))
    }

    /// Acts for a user, with a scheduler's or an admin's token.
    pub fn for_user(self, user: &str) -> Result<Self, Error> {
        self.with_header(USER_HEADER, "user's name", user)
    }

    fn with_header(mut self, name: &'static str, what: &str, text: &str) -> Result<Self, Error> {
        let malformed = |_| {
            Error::new(
                ErrorKind::Invalid,
                format!("the {what} holds characters that a header cannot"),
            )
        };
        let mut value: AsciiMetadataValue = text.parse().map_err(malformed)?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(self)
    }

    /// Gives up on each call after this long, and has the daemon do the same.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout.min(MAX_TIMEOUT_LENGTH));
        self
    }

    /// Gives each rank a core of its own.
    pub async fn place(&self, request: v1::PlaceRequest) -> Result<v1::Placement, Error> {
        self.read(request, rpc!(PlacementsClient::place)).await
    }

    /// Like [`Self::place`], and calls `progress` now and then with the share of the search that is
    /// done.
    pub async fn place_with_progress(
        &self,
        request: v1::PlaceRequest,
        progress: impl FnMut(f64),
    ) -> Result<v1::Placement, Error> {
        let progress = &Mutex::new(progress);
        self.read(request, |channel, request| async move {
            let mut updates = PlacementsClient::new(channel)
                .max_decoding_message_size(LARGEST_REPLY)
                .place_with_progress(request)
                .await?
                .into_inner();
            while let Some(message) = updates.message().await? {
                match message.update {
                    Some(Update::Placement(placement)) => return Ok(Response::new(placement)),
                    Some(Update::Progress(done)) => progress.lock()(done),
                    None => {}
                }
            }
            Err(Status::unavailable("the daemon ended the call with no placement"))
        })
        .await
    }

    /// Measures a given placement.
    pub async fn score(&self, request: v1::ScoreRequest) -> Result<v1::PlacementScore, Error> {
        self.read(request, rpc!(PlacementsClient::score)).await
    }

    /// Selects free nodes that lie close together.
    pub async fn select_nodes(
        &self,
        request: v1::NodeSelectionRequest,
    ) -> Result<v1::NodeSelection, Error> {
        self.read(request, rpc!(PlacementsClient::select_nodes)).await
    }

    /// Stores a machine file as the next version of a name.
    pub async fn put_machine(
        &self,
        request: v1::PutMachineRequest,
    ) -> Result<v1::StoredMachine, Error> {
        self.write(request, rpc!(MachinesClient::put_machine)).await
    }

    pub async fn get_machine(&self, name: &str) -> Result<v1::StoredMachine, Error> {
        self.read(named(name), rpc!(MachinesClient::get_machine)).await
    }

    /// The newest version of each machine, in name order.
    pub async fn list_machines(&self) -> Result<Vec<v1::Version>, Error> {
        all_versions(|token| async move {
            self.read(list(token), rpc!(MachinesClient::list_machines)).await
        })
        .await
    }

    /// Every version of a machine, from the newest down.
    pub async fn machine_history(&self, name: &str) -> Result<Vec<v1::Version>, Error> {
        all_versions(|token| async move {
            self.read(history(name, token), rpc!(MachinesClient::get_machine_history)).await
        })
        .await
    }

    /// Deletes a name. Its earlier versions stay readable.
    pub async fn delete_machine(&self, name: &str) -> Result<v1::Version, Error> {
        self.write(named(name), rpc!(MachinesClient::delete_machine)).await
    }

    /// Where one host is, what is inside it, and how far it is from another.
    pub async fn describe_host(
        &self,
        request: v1::HostRequest,
    ) -> Result<v1::HostDescription, Error> {
        self.read(request, rpc!(MachinesClient::describe_host)).await
    }

    /// A machine's hosts, in machine order.
    pub async fn hosts(&self, name: &str) -> Result<Vec<String>, Error> {
        all_pages(|page_token| async move {
            let request = ListHostsRequest { name: name.into(), page_token, page_size: None };
            self.read(request, rpc!(MachinesClient::list_hosts))
                .await
                .map(|page| (page.hosts, page.next_page_token))
        })
        .await
    }

    /// Stores a traffic file as the next version of a name.
    pub async fn put_traffic(
        &self,
        request: v1::PutTrafficRequest,
    ) -> Result<v1::StoredTraffic, Error> {
        self.write(request, rpc!(TrafficProfilesClient::put_traffic)).await
    }

    pub async fn get_traffic(&self, name: &str) -> Result<v1::StoredTraffic, Error> {
        self.read(named(name), rpc!(TrafficProfilesClient::get_traffic)).await
    }

    /// A profile as a Matrix Market file.
    pub async fn get_traffic_file(&self, name: &str) -> Result<v1::File, Error> {
        self.read(named(name), rpc!(TrafficProfilesClient::get_traffic_file)).await
    }

    /// The newest version of each profile, in name order.
    pub async fn list_traffic(&self) -> Result<Vec<v1::Version>, Error> {
        all_versions(|token| async move {
            self.read(list(token), rpc!(TrafficProfilesClient::list_traffic)).await
        })
        .await
    }

    /// Every version of a profile, from the newest down.
    pub async fn traffic_history(&self, name: &str) -> Result<Vec<v1::Version>, Error> {
        all_versions(|token| async move {
            self.read(history(name, token), rpc!(TrafficProfilesClient::get_traffic_history)).await
        })
        .await
    }

    /// Says which grid a profile is, if any, and what is known of the program's runs.
    pub async fn describe_traffic(&self, name: &str) -> Result<v1::TrafficDescription, Error> {
        self.read(named(name), rpc!(TrafficProfilesClient::describe_traffic)).await
    }

    /// Keeps a comparison with a profile, as its next version.
    pub async fn add_comparison(
        &self,
        request: v1::AddComparisonRequest,
    ) -> Result<v1::StoredTraffic, Error> {
        self.write(request, rpc!(TrafficProfilesClient::add_comparison)).await
    }

    /// Checks that this client may write a profile, and says how much room is left.
    pub async fn get_quota(&self, name: &str) -> Result<v1::Quota, Error> {
        self.read(named(name), rpc!(TrafficProfilesClient::get_quota)).await
    }

    /// Deletes a name. The earlier versions of a site's profile stay readable, and those of a
    /// user's are erased.
    pub async fn delete_traffic(&self, name: &str) -> Result<v1::Version, Error> {
        self.write(named(name), rpc!(TrafficProfilesClient::delete_traffic)).await
    }

    async fn request<T>(&self, message: T) -> Result<Request<T>, Error> {
        let headers = match self.munge_socket.clone() {
            Some(socket) => {
                let proof = format!("{} {}", rankwise_munge::SCHEME, credential(socket).await?);
                self.clone().with_header("authorization", "credential", &proof)?.headers
            }
            None => self.headers.clone(),
        };
        let mut request = Request::from_parts(headers, Default::default(), message);
        if let Some(timeout) = self.timeout {
            request.set_timeout(timeout);
        }
        Ok(request)
    }

    /// Makes a call that is safe to repeat, on one replica after another.
    pub(crate) async fn read<Ask: Clone, Reply, Call>(
        &self,
        ask: Ask,
        call: impl Fn(Channel, Request<Ask>) -> Call,
    ) -> Result<Reply, Error>
    where
        Call: Future<Output = Result<Response<Reply>, Status>>,
    {
        self.in_time(async {
            let mut link = self.replicas.current();
            for _ in 1..self.replicas.count() {
                match call(link.channel.clone(), self.request(ask.clone()).await?)
                    .await
                    .map_err(Error::from_status)
                {
                    Err(error) if error.kind() == ErrorKind::Unavailable => {
                        link = self.replicas.after(&link).await?
                    }
                    answer => return answer,
                }
            }
            call(link.channel, self.request(ask).await?).await.map_err(Error::from_status)
        })
        .await
    }

    /// Makes a call once, on a replica that is alive.
    pub(crate) async fn write<Ask, Reply, Call>(
        &self,
        ask: Ask,
        call: impl FnOnce(Channel, Request<Ask>) -> Call,
    ) -> Result<Reply, Error>
    where
        Call: Future<Output = Result<Response<Reply>, Status>>,
    {
        self.in_time(async {
            call(self.replicas.living().await?.channel, self.request(ask).await?)
                .await
                .map_err(Error::from_status)
        })
        .await
    }

    async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Error>>,
    ) -> Result<T, Error> {
        let started = tokio::time::Instant::now();
        let limit = self.timeout.unwrap_or(MAX_TIMEOUT_LENGTH);
        match tokio::time::timeout(limit, call).await {
            Ok(Ok(response)) => Ok(response.into_inner()),
            // The transport has its own timer, and reports it as a cancellation.
            Ok(Err(error)) if started.elapsed() < limit => Err(error),
            _ => Err(Error::new(
                ErrorKind::TimedOut,
                format!("the daemon did not answer within {limit:?}"),
            )),
        }
    }
}

/// On a thread of its own, so that a timeout holds while `munged` hangs.
async fn credential(socket: Arc<Path>) -> Result<String, Error> {
    let failed = |cause: String| Error::new(ErrorKind::Unavailable, cause);
    let made = tokio::task::spawn_blocking(move || rankwise_munge::encode(&socket)).await;
    made.map_err(|error| failed(error.to_string()))?.map_err(|error| failed(error.to_string()))
}

/// Without what an editor puts round it in a file.
fn bare(secret: &str) -> &str {
    secret.trim_start_matches('\u{feff}').trim()
}

pub(crate) fn named(name: &str) -> NameRequest {
    NameRequest { name: name.into() }
}

pub(crate) fn list(page_token: String) -> ListRequest {
    ListRequest { page_token, page_size: None }
}

pub(crate) fn history(name: &str, page_token: String) -> HistoryRequest {
    HistoryRequest { name: name.into(), page_token, page_size: None }
}

pub(crate) async fn all_versions<Page>(
    page: impl Fn(String) -> Page,
) -> Result<Vec<v1::Version>, Error>
where
    Page: Future<Output = Result<v1::VersionList, Error>>,
{
    let page = &page;
    all_pages(
        |token| async move { page(token).await.map(|list| (list.versions, list.next_page_token)) },
    )
    .await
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
