//! Keeps the catalog up with the store. It asks, and relies on no notification, so there is none to
//! lose.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::AnyConnection;
use tokio::time::timeout;

use super::Catalog;
use crate::store::Store;

/// How soon another daemon's write shows here.
const POLL: Duration = Duration::from_millis(250);
/// A store that takes longer to give its revision counts as away.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);
const CHANGES_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Follower {
    /// Its own, so that writers who wait for each other cannot make the store seem away.
    connection: Option<AnyConnection>,
    /// Every write up to this one is noted.
    revision: i64,
    /// When the last look began if it succeeded, or when it ended and why if it failed.
    looked: Option<(Instant, Result<(), String>)>,
}

fn silence<T>(_: T) -> sqlx::Error {
    std::io::Error::new(std::io::ErrorKind::TimedOut, "it does not answer").into()
}

pub(super) async fn follow(catalog: Arc<Catalog>) {
    loop {
        tokio::time::sleep(POLL).await;
        let outcome = catalog.look(Instant::now()).await;
        match (catalog.store.is_reachable(), &outcome) {
            (true, Err(error)) => tracing::warn!("lost the store: {error}"),
            (false, Ok(())) => tracing::info!("the store is back"),
            _ => continue,
        }
        catalog.store.set_reachable(outcome.is_ok());
    }
}

impl Catalog {
    /// Takes note of all that was written before now.
    pub(crate) async fn refresh(&self) -> sqlx::Result<()> {
        self.store.while_reachable(self.look(Instant::now())).await
    }

    async fn look(&self, asked: Instant) -> sqlx::Result<()> {
        let mut follower = self.follower.lock().await;
        // Callers who waited together share one look, so a store that hangs holds them all up only
        // once.
        if let Some((_, outcome)) = follower.looked.as_ref().filter(|looked| looked.0 > asked) {
            return outcome.clone().map_err(|cause| std::io::Error::other(cause).into());
        }
        let began = Instant::now();
        let outcome = self.catch_up(&mut follower).await;
        follower.looked =
            Some(outcome.as_ref().map_or_else(
                |error| (Instant::now(), Err(error.to_string())),
                |()| (began, Ok(())),
            ));
        outcome
    }

    async fn catch_up(&self, follower: &mut Follower) -> sqlx::Result<()> {
        // The connection goes back only after a success, so one that failed or hung is never used
        // again.
        let kept = follower.connection.take();
        let (mut connection, revision) =
            timeout(ANSWER_WITHIN, self.ask(kept)).await.map_err(silence)??;
        if revision != follower.revision {
            let went_back = revision < follower.revision;
            let changes = Store::changes_since(
                &mut connection,
                if went_back { 0 } else { follower.revision },
            );
            let changes = timeout(CHANGES_WITHIN, changes).await.map_err(silence)??;
            let mut heads = self.heads.write();
            if went_back {
                tracing::warn!(
                    "the store went back from revision {} to {revision}",
                    follower.revision
                );
                *heads = Default::default();
                self.tokens.clear();
                self.compiled.invalidate_all();
            }
            changes.into_iter().for_each(|(change, token)| self.note(&mut heads, change, &token));
        }
        follower.connection = Some(connection);
        follower.revision = revision;
        Ok(())
    }

    async fn ask(&self, kept: Option<AnyConnection>) -> sqlx::Result<(AnyConnection, i64)> {
        if let Some(mut connection) = kept
            && let Ok(revision) = Store::revision(&mut connection).await
        {
            return Ok((connection, revision));
        }
        let mut connection = self.store.connect().await?;
        Store::revision(&mut connection).await.map(|revision| (connection, revision))
    }
}
