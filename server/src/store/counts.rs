//! Counts by period, to which every daemon adds, and what each daemon says of itself.

use std::collections::BTreeMap;

use super::Store;

/// The length of each kind of period, and how long it is kept, in seconds.
pub(crate) const SPANS: [(i64, i64); 3] = [(10, 6 * 3600), (600, 2 * 86_400), (3600, 401 * 86_400)];
/// The one metric of which a period holds the highest value, and not the sum.
pub(crate) const QUEUE_DEPTH: &str = "queue_depth";
const DAEMONS_KEPT_MS: i64 = 60_000;

/// By second, metric and label.
pub(crate) type Counts = BTreeMap<(i64, &'static str, String), f64>;

pub(crate) fn combine(metric: &str, held: &mut f64, more: f64) {
    *held = if metric == QUEUE_DEPTH { held.max(more) } else { (*held + more).min(f64::MAX / 1e9) };
}

impl Store {
    /// `is_sent` turns true as the commit goes out.
    pub(crate) async fn add_counts(
        &self,
        counts: &Counts,
        (daemon, now_ms, state): (&str, i64, Vec<u8>),
        is_sent: &mut bool,
    ) -> sqlx::Result<()> {
        // In one order for all daemons, or two could each wait for a row that the other holds.
        let mut rows = BTreeMap::new();
        for (((second, metric, label), &amount), (span, _)) in
            counts.iter().flat_map(|count| SPANS.map(|span| (count, span)))
        {
            combine(
                metric,
                rows.entry((span, second / span * span, *metric, label)).or_default(),
                amount,
            );
        }
        self.while_reachable(async {
            let mut transaction = self.pool().begin().await?;
            let report = "INSERT INTO daemons (name, reported_ms, state) VALUES ($1, $2, $3)
                          ON CONFLICT (name) DO UPDATE
                          SET reported_ms = excluded.reported_ms, state = excluded.state";
            sqlx::query(report)
                .bind(daemon)
                .bind(now_ms)
                .bind(state)
                .execute(&mut *transaction)
                .await?;
            for ((span, start, metric, label), amount) in rows {
                let add = sqlx::query(
                    "INSERT INTO counts (span_s, start_s, metric, label, amount)
                     VALUES ($1, $2, $3, $4, $5)
                     ON CONFLICT (span_s, start_s, metric, label) DO UPDATE SET amount = CASE
                         WHEN counts.metric <> $6 THEN counts.amount + excluded.amount
                         WHEN counts.amount > excluded.amount THEN counts.amount
                         ELSE excluded.amount END",
                );
                let add = add
                    .bind(span)
                    .bind(start)
                    .bind(metric)
                    .bind(label)
                    .bind(amount)
                    .bind(QUEUE_DEPTH);
                add.execute(&mut *transaction).await?;
            }
            *is_sent = true;
            transaction.commit().await
        })
        .await
    }

    pub(crate) async fn prune_counts(&self, now_ms: i64) -> sqlx::Result<()> {
        for (span, kept) in SPANS {
            let prune = sqlx::query("DELETE FROM counts WHERE span_s = $1 AND start_s < $2")
                .bind(span)
                .bind(now_ms / 1000 - kept);
            self.while_reachable(prune.execute(&self.pool())).await?;
        }
        let prune = sqlx::query("DELETE FROM daemons WHERE reported_ms < $1")
            .bind(now_ms - DAEMONS_KEPT_MS);
        self.while_reachable(prune.execute(&self.pool())).await.map(drop)
    }

    /// Each as its step's start, metric, label and amount. `step` is a multiple of `span`.
    pub(crate) async fn counts(
        &self,
        span: i64,
        step: i64,
        from: i64,
    ) -> sqlx::Result<Vec<(i64, String, String, f64)>> {
        let query = sqlx::query_as(
            "SELECT start_s / $2 * $2, metric, label, CASE WHEN metric = $4 THEN MAX(amount) ELSE SUM(amount) END
             FROM counts WHERE span_s = $1 AND start_s >= $3 GROUP BY 1, 2, 3",
        );
        self.while_reachable(
            query.bind(span).bind(step).bind(from).bind(QUEUE_DEPTH).fetch_all(&self.pool()),
        )
        .await
    }

    /// The states of those that reported of late.
    pub(crate) async fn daemons(&self, now_ms: i64) -> sqlx::Result<Vec<Vec<u8>>> {
        let query =
            sqlx::query_scalar("SELECT state FROM daemons WHERE reported_ms >= $1 ORDER BY name");
        self.while_reachable(query.bind(now_ms - DAEMONS_KEPT_MS).fetch_all(&self.pool())).await
    }

    pub(crate) async fn forget_daemon(&self, name: &str) -> sqlx::Result<()> {
        self.while_reachable(
            sqlx::query("DELETE FROM daemons WHERE name = $1").bind(name).execute(&self.pool()),
        )
        .await
        .map(drop)
    }
}
