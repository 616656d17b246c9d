//! Notices a store that answers but takes no writes, as on a full disk, and its recovery.

use std::sync::atomic::Ordering::Relaxed;

use super::Store;

/// Small writes may still fit into pages that a full store already has.
const PROBE_BYTES: usize = 256 << 10;
/// It is no daemon's name, and its time of 0 keeps it out of their list.
const PROBE_NAME: &str = "write probe";

/// Whether a write failed for the disk or because the database is read-only.
fn is_for_disk(error: &sqlx::Error, is_sqlite: bool) -> bool {
    let Some(code) = error.as_database_error().and_then(|error| error.code()) else { return false };
    match is_sqlite {
        // SQLITE_READONLY, SQLITE_IOERR and SQLITE_FULL, with any extended code.
        true => code.parse::<u32>().is_ok_and(|code| [8, 10, 13].contains(&(code & 0xff))),
        // read_only_sql_transaction, disk_full and io_error.
        false => ["25006", "53100", "58030"].contains(&&*code),
    }
}

impl Store {
    pub(crate) fn is_writable(&self) -> bool {
        self.writable.load(Relaxed)
    }

    pub(super) fn note_failure(&self, error: &sqlx::Error) {
        if is_for_disk(error, self.location.is_file()) && self.writable.swap(false, Relaxed) {
            tracing::error!("the store takes no writes: {error}");
        }
    }

    /// After a failure, tries whether the store takes writes again.
    pub(crate) async fn probe_writing(&self) {
        if self.is_writable() {
            return;
        }
        // Postgres would compress any other bytes.
        let mut filler = vec![0; PROBE_BYTES];
        getrandom::fill(&mut filler).expect("the system has random bytes");
        let query = "INSERT INTO daemons (name, reported_ms, state) VALUES ($1, 0, $2) \
            ON CONFLICT (name) DO UPDATE SET state = excluded.state";
        let insert = sqlx::query(query).bind(PROBE_NAME).bind(filler);
        if self.while_reachable(insert.execute(&self.pool())).await.is_ok()
            && self.forget_daemon(PROBE_NAME).await.is_ok()
        {
            tracing::info!("the store takes writes again");
            self.writable.store(true, Relaxed);
        }
    }
}
