//! Finds the user whom a MUNGE credential proves.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rankwise_api::names::user_of;
use tokio::sync::Semaphore;

use crate::error::{Error, Kind, Result};

/// Anyone can send a credential, and each check holds a thread until `munged` and the directory
/// service have answered.
const CHECKS_AT_ONCE: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(5);
/// Those with our payload have about 150 characters.
const MAX_LENGTH: usize = 1024;

pub(super) struct Munge {
    socket: PathBuf,
    checks: Arc<Semaphore>,
}

impl Munge {
    pub(super) fn new(socket: PathBuf) -> Self {
        // munged may only be late to start.
        if let Err(error) = rankwise_munge::encode(&socket) {
            tracing::warn!("{error}; until that is mended, no credential can be checked");
        }
        Self { socket, checks: Arc::new(Semaphore::new(CHECKS_AT_ONCE)) }
    }

    pub(super) async fn user_of(&self, credential: &str) -> Result<String> {
        if credential.len() > MAX_LENGTH {
            return Err(Kind::Unauthenticated.because("the MUNGE credential is too long"));
        }
        let socket = self.socket.clone();
        let credential = credential.to_owned();
        let checking = async {
            let turn = Arc::clone(&self.checks).acquire_owned().await.map_err(Error::internal)?;
            let check = move || {
                let _turn = turn;
                name_of(rankwise_munge::decode(&socket, &credential).map_err(refusal)?)
            };
            tokio::task::spawn_blocking(check).await.map_err(Error::internal)?
        };
        tokio::time::timeout(TIMEOUT, checking).await.unwrap_or_else(|_| {
            Err(Kind::Unavailable.because("the MUNGE credential could not be checked in time"))
        })
    }
}

fn refusal(error: rankwise_munge::Error) -> Error {
    match error {
        rankwise_munge::Error::Refused(_) => Kind::Unauthenticated.because(error.to_string()),
        rankwise_munge::Error::Unavailable(_) => {
            tracing::warn!("{error}");
            Kind::Unavailable.because("the daemon cannot reach its munged")
        }
    }
}

fn name_of(uid: u32) -> Result<String> {
    let account = uzers::get_user_by_uid(uid).ok_or_else(|| {
        Kind::Unauthenticated.because(format!("the daemon's host knows no user with the UID {uid}"))
    })?;
    user_of(&account.name().to_string_lossy())
        .map_err(|error| Kind::Unauthenticated.because(error.to_string()))
}
