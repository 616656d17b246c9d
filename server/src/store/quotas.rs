//! What users' profiles take of the store, and how much they may.

use sqlx::AnyConnection;

use super::Refusal;

/// What a version counts against a quota beside its content.
const ROW_BYTES: i64 = 256;
/// All users together may have the names of so many. Every daemon keeps each name in memory,
/// deleted or not.
const FULL_USERS: u64 = 64;
const ALL_USERS: &str = "";

#[derive(Clone, Copy)]
pub(crate) struct Quotas {
    /// In bytes.
    pub(crate) user: u64,
    pub(crate) total: u64,
    /// For one user.
    pub(crate) names: u32,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) bytes: u64,
    names: u64,
}

pub(super) async fn tally(connection: &mut AnyConnection, owner: &str) -> sqlx::Result<Tally> {
    let query = sqlx::query_as("SELECT bytes, names FROM tallies WHERE owner = $1").bind(owner);
    let row: Option<(i64, i64)> = query.fetch_optional(connection).await?;
    Ok(row
        .map(|(bytes, names)| Tally { bytes: bytes as u64, names: names as u64 })
        .unwrap_or_default())
}

/// `growth` is the version's content less what it erases.
pub(super) async fn count_version(
    transaction: &mut AnyConnection,
    owner: &str,
    growth: i64,
    is_new_name: bool,
) -> sqlx::Result<()> {
    let add = sqlx::query(
        "INSERT INTO tallies (owner, bytes, names) VALUES ($1, $3, $4), ($2, $3, $4)
         ON CONFLICT (owner) DO UPDATE SET bytes = tallies.bytes + excluded.bytes, names = tallies.names + excluded.names",
    );
    let add = add.bind(owner).bind(ALL_USERS).bind(ROW_BYTES + growth).bind(i64::from(is_new_name));
    add.execute(transaction).await.map(drop)
}

impl Quotas {
    /// Why an owner cannot add a version. With no `wanted` bytes, only its name is judged.
    pub(super) async fn refusal(
        self,
        connection: &mut AnyConnection,
        owner: &str,
        is_new_name: bool,
        wanted: Option<u64>,
    ) -> sqlx::Result<Option<Refusal>> {
        let own = tally(connection, owner).await?;
        let all = tally(connection, ALL_USERS).await?;
        let names = u64::from(self.names);
        Ok(match wanted {
            _ if is_new_name && own.names >= names => Some(Refusal::UserNames(self.names)),
            _ if is_new_name && all.names >= FULL_USERS * names => Some(Refusal::TotalNames),
            Some(wanted) if own.bytes + wanted > self.user => {
                Some(Refusal::UserQuota { used: own.bytes, wanted, limit: self.user })
            }
            Some(wanted) if all.bytes + wanted > self.total => Some(Refusal::TotalQuota),
            _ => None,
        })
    }
}
