//! The daemons that a client may use, and the one that it uses now.

use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::Mutex;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::error::root_cause;
use crate::{Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The lead of each address over the next. A daemon that hangs delays a job by no more than this.
const HEAD_START: Duration = Duration::from_millis(200);
/// Finds a daemon that froze or vanished during a call. An upload may hold a ping up for some
/// seconds.
const PING_EVERY: Duration = Duration::from_secs(5);
const PONG_WITHIN: Duration = Duration::from_secs(15);

/// How to connect. Later releases add fields, so start from [`Default`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConnectOptions {
    /// The certificates, in PEM, that `https://` addresses are checked against, in place of the
    /// system's.
    pub authorities: Option<Vec<u8>>,
}

#[derive(Debug)]
pub(crate) struct Replicas {
    all: Vec<(String, Endpoint)>,
    current: Mutex<Link>,
}

#[derive(Clone, Debug)]
pub(crate) struct Link {
    at: usize,
    pub(crate) channel: Channel,
}

impl Replicas {
    pub(crate) async fn connect(addresses: &str, options: &ConnectOptions) -> Result<Self, Error> {
        let listed = addresses
            .split([',', ';', ' ', '\n', '\r', '\t'])
            .filter(|address| !address.is_empty());
        let all: Vec<_> = listed
            .map(|address| Ok((address.into(), endpoint(address, options)?)))
            .collect::<Result<_, Error>>()?;
        if all.is_empty() {
            return Err(malformed(addresses));
        }
        Ok(Self { current: first_to_answer(&all, 0).await?.into(), all })
    }

    pub(crate) fn count(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn current(&self) -> Link {
        self.current.lock().clone()
    }

    /// Moves on from a daemon that failed, which is tried last.
    pub(crate) async fn after(&self, failed: &Link) -> Result<Link, Error> {
        if self.current().at == failed.at {
            let link = first_to_answer(&self.all, failed.at + 1).await?;
            *self.current.lock() = link;
        }
        Ok(self.current())
    }

    /// A daemon that has just answered, for a call that cannot be sent twice.
    pub(crate) async fn living(&self) -> Result<Link, Error> {
        let link = self.current();
        let is_ready = async || {
            tokio::time::timeout(5 * HEAD_START, is_serving(&link.channel))
                .await
                .is_ok_and(|answer| answer.unwrap_or(false))
        };
        if self.count() == 1 || is_ready().await { Ok(link) } else { self.after(&link).await }
    }
}

fn malformed(address: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("the address {address:?} is not HOST:PORT, http://HOST:PORT or https://HOST:PORT"),
    )
}

fn endpoint(address: &str, options: &ConnectOptions) -> Result<Endpoint, Error> {
    let (scheme, rest) = address.split_once("://").unwrap_or(("http", address));
    let scheme = scheme.to_ascii_lowercase();
    if rest.contains('@') {
        return Err(Error::new(
            ErrorKind::Invalid,
            "an address takes no user or password; give a token",
        ));
    }
    let endpoint =
        Endpoint::from_shared(format!("{scheme}://{rest}")).map_err(|_| malformed(address))?;
    let endpoint = endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PONG_WITHIN);
    let tls = match (scheme.as_str(), &options.authorities) {
        ("http", _) => return Ok(endpoint),
        ("https", Some(pem)) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
        ("https", None) => ClientTlsConfig::new().with_native_roots(),
        _ => return Err(malformed(address)),
    };
    let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let unusable = |error| {
        Error::new(
            ErrorKind::Invalid,
            format!("cannot set up TLS for {address}: {}", root_cause(&error)),
        )
    };
    endpoint.tls_config(tls.domain_name(host).timeout(CONNECT_TIMEOUT)).map_err(unusable)
}

async fn is_serving(channel: &Channel) -> Result<bool, tonic::Status> {
    let reply = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await?;
    Ok(reply.into_inner().status()
        == tonic_health::pb::health_check_response::ServingStatus::Serving)
}

/// Tries the daemons in turn from `first`, each a little after the one before, or at once when that
/// one has failed.
async fn first_to_answer(all: &[(String, Endpoint)], first: usize) -> Result<Link, Error> {
    let failed = tokio::sync::watch::Sender::new(0);
    let causes = Mutex::new(Vec::new());
    let attempt = async |turn: usize| {
        let mut failures = failed.subscribe();
        let _ = tokio::time::timeout(HEAD_START * turn as u32, async {
            failures.wait_for(|&count| count >= turn).await.is_ok()
        })
        .await;
        let at = (first + turn) % all.len();
        let cause = match reach(&all[at].1, all.len() > 1).await {
            Ok(channel) => return Ok(Link { at, channel }),
            Err(cause) => cause,
        };
        causes.lock().push(format!("{}: {cause}", all[at].0));
        failed.send_modify(|count| *count += 1);
        Err(())
    };
    let winner =
        select_ok((0..all.len()).map(|turn| Box::pin(attempt(turn)))).await.map(|(link, _)| link);
    let causes = causes.lock().join("; ");
    winner.map_err(|()| {
        Error::new(ErrorKind::Unavailable, format!("cannot reach rankwised at {causes}"))
    })
}

/// For the usual mistakes with TLS.
fn in_plain_words(cause: &str) -> String {
    let known = [
        (
            "UnknownIssuer",
            "its certificate is from an unknown authority; give that authority's certificate as \
             the CA file",
        ),
        (
            "CaUsedAsEndEntity",
            "its certificate is marked as an authority's; make it with basicConstraints=CA:FALSE",
        ),
        ("InvalidContentType", "it does not speak TLS; leave out https://"),
    ];
    known
        .iter()
        .find(|(sign, _)| cause.contains(sign))
        .map_or(cause.trim_end_matches('.'), |(_, words)| words)
        .into()
}

/// The kernel accepts connections for a frozen daemon, so where there is a choice it must also
/// answer.
async fn reach(endpoint: &Endpoint, has_rivals: bool) -> Result<Channel, String> {
    let channel = endpoint
        .connect()
        .await
        .map_err(|error| in_plain_words(&root_cause(&error).to_string()))?;
    if has_rivals {
        let answer = tokio::time::timeout(CONNECT_TIMEOUT, is_serving(&channel))
            .await
            .map_err(|_| "it does not answer")?;
        // One that has lost its store still answers from its cache, so it is only put behind the
        // others.
        if !answer.map_err(|status| Error::from_status(status).to_string())? {
            tokio::time::sleep(3 * HEAD_START).await;
        }
    }
    Ok(channel)
}
