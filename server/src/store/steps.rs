//! The records of job steps, bounded in age and bytes.

use prost::Message;
use rankwise_api::steps::{Group, LogTimes};
use rankwise_proto::v1;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, Row};

use super::Store;

/// Their kind in a backup.
pub(crate) const STEP_KIND: &str = "step";
/// What a row takes beside its record, with its indexes.
const ROW_BYTES: usize = 320;
/// So that one user cannot push out the steps of all others, each gets this part of the room.
const USERS_THAT_FILL_THE_ROOM: u64 = 4;

macro_rules! insert {
    ($on_conflict:literal) => {
        concat!(
            "INSERT INTO steps (id, owner, program, rank_count, node_count, machine, job_id, treatment, ended,
                 found_slower, node_hours, communication_saving, predicted_saving, timed, log_seconds, bytes, record)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17) ON CONFLICT (id) ",
            $on_conflict
        )
    };
}

/// The SQL of a [`StepFilter`], which takes the first four parameters.
macro_rules! filtered {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " FROM steps WHERE id >= $1 AND $2 IN ('', owner) AND $3 IN ('', program)
                AND ($4 IN ('', job_id) OR substr(job_id, 1, length($4) + 1) = $4 || '_') ",
            $after
        )
    };
}

/// What a step must have. An empty field lets all through.
#[derive(Default)]
pub(crate) struct StepFilter {
    pub(crate) first_id: String,
    pub(crate) user: String,
    pub(crate) program: String,
    pub(crate) job_id: String,
}

impl StepFilter {
    fn query(&self, sql: &'static str) -> Query<'static, Any, AnyArguments> {
        sqlx::query(sql)
            .bind(&self.first_id)
            .bind(&self.user)
            .bind(&self.program)
            .bind(&self.job_id)
    }
}

fn with_columns(sql: &'static str, step: &v1::Step) -> Query<'static, Any, AnyArguments> {
    let record = step.encode_to_vec();
    let times = LogTimes::of(step);
    sqlx::query(sql)
        .bind(&step.id)
        .bind(&step.user)
        .bind(&step.program)
        .bind(i64::from(step.rank_count))
        .bind(i64::from(step.node_count))
        .bind(&step.machine)
        .bind(&step.job_id)
        .bind(&step.treatment)
        .bind(i64::from(step.exit_status.is_some()))
        .bind(i64::from(step.found_slower))
        .bind(node_hours(step))
        .bind(summable(step.communication_saving.unwrap_or(0.0)))
        .bind(summable(step.predicted_saving.unwrap_or(0.0)))
        .bind(times.count)
        .bind(times.sum)
        .bind((ROW_BYTES + record.len()) as i64)
        .bind(record)
}

fn node_hours(step: &v1::Step) -> f64 {
    summable(f64::from(step.node_count) * step.run_seconds / 3600.0)
}

/// Postgres fails a whole query if a product underflows.
fn summable(value: f64) -> f64 {
    if value.abs() < 1e-12 { 0.0 } else { value }
}

fn records(rows: Vec<AnyRow>) -> sqlx::Result<Vec<v1::Step>> {
    let decoded = |row: AnyRow| {
        let record: Vec<u8> = row.try_get("record")?;
        v1::Step::decode(&record[..]).map_err(|error| sqlx::Error::Decode(error.into()))
    };
    rows.into_iter().map(decoded).collect()
}

fn group(row: AnyRow) -> sqlx::Result<Group> {
    let whole = |column| row.try_get::<i64, _>(column);
    Ok(Group {
        user: row.try_get("owner")?,
        program: row.try_get("program")?,
        rank_count: whole("rank_count")? as u32,
        node_count: whole("node_count")? as u32,
        machine: row.try_get("machine")?,
        treatment: row.try_get("treatment")?,
        steps: whole("steps")? as f64,
        node_hours: row.try_get("hours")?,
        communication_hours: row.try_get("communication_hours")?,
        predicted_hours: row.try_get("predicted_hours")?,
        log_times: LogTimes {
            count: row.try_get("timed_steps")?,
            sum: row.try_get("logs")?,
            squares: row.try_get("squares")?,
        },
        timed_hours: row.try_get("timed_hours")?,
        found_slower: whole("slower")? != 0,
    })
}

impl Store {
    /// Stores a step, or replaces the same user's earlier report of it. False if the id is another
    /// step's, or the step has ended.
    pub(crate) async fn put_step(&self, step: &v1::Step) -> sqlx::Result<bool> {
        let sql = insert!(
            "DO UPDATE SET treatment = $8, ended = $9, found_slower = $10, node_hours = $11,
                 communication_saving = $12, predicted_saving = $13, timed = $14, log_seconds = $15, bytes = $16,
                 record = $17
             WHERE steps.owner = $2 AND steps.program = $3 AND steps.rank_count = $4 AND steps.node_count = $5
                 AND steps.machine = $6 AND steps.job_id = $7 AND steps.ended = 0"
        );
        let written = self.writing(with_columns(sql, step).execute(&self.pool())).await?;
        Ok(written.rows_affected() == 1)
    }

    /// Adds the steps that are missing, or with `check_only` counts them.
    pub(crate) async fn restore_steps(
        &self,
        steps: &[v1::Step],
        check_only: bool,
    ) -> sqlx::Result<u32> {
        self.writing(async {
            let mut transaction = self.pool().begin().await?;
            let mut added = 0;
            for step in steps {
                let query = with_columns(insert!("DO NOTHING"), step);
                added += query.execute(&mut *transaction).await?.rows_affected() as u32;
            }
            if check_only { transaction.rollback().await } else { transaction.commit().await }?;
            Ok(added)
        })
        .await
    }

    /// Up to `limit` steps before an id, from the newest down.
    pub(crate) async fn steps(
        &self,
        filter: &StepFilter,
        before: &str,
        limit: usize,
    ) -> sqlx::Result<Vec<v1::Step>> {
        let query =
            filter.query(filtered!("SELECT record", "AND id < $5 ORDER BY id DESC LIMIT $6"));
        let query = query.bind(before).bind(limit as i64);
        records(self.while_reachable(query.fetch_all(&self.pool())).await?)
    }

    /// The newest steps of a user's program at one size, from the newest down.
    pub(crate) async fn steps_of_program(
        &self,
        (user, program, ranks): (&str, &str, u32),
        limit: usize,
    ) -> sqlx::Result<Vec<v1::Step>> {
        let query = sqlx::query(
            "SELECT record FROM steps WHERE owner = $1 AND program = $2 AND rank_count = $3
             ORDER BY id DESC LIMIT $4",
        );
        let query = query.bind(user).bind(program).bind(i64::from(ranks)).bind(limit as i64);
        records(self.while_reachable(query.fetch_all(&self.pool())).await?)
    }

    pub(crate) async fn was_found_slower(
        &self,
        (user, program, ranks): (&str, &str, u32),
    ) -> sqlx::Result<bool> {
        let query = sqlx::query(
            "SELECT id FROM steps WHERE owner = $1 AND program = $2 AND rank_count = $3 AND found_slower = 1
             LIMIT 1",
        );
        let query = query.bind(user).bind(program).bind(i64::from(ranks));
        Ok(self.while_reachable(query.fetch_optional(&self.pool())).await?.is_some())
    }

    pub(crate) async fn count_step_groups(&self, filter: &StepFilter) -> sqlx::Result<u64> {
        let query = filter.query(filtered!(
            "SELECT COUNT(*) FROM (SELECT DISTINCT owner, program, rank_count, node_count, machine, treatment",
            ") AS kinds"
        ));
        let row = self.while_reachable(query.fetch_one(&self.pool())).await?;
        Ok(row.try_get::<i64, _>(0)? as u64)
    }

    pub(crate) async fn step_groups(&self, filter: &StepFilter) -> sqlx::Result<Vec<Group>> {
        let query = filter.query(filtered!(
            "SELECT owner, program, rank_count, node_count, machine, treatment, COUNT(*) AS steps,
                 SUM(node_hours) AS hours, SUM(node_hours * communication_saving) AS communication_hours,
                 SUM(node_hours * predicted_saving) AS predicted_hours, SUM(timed) AS timed_steps,
                 SUM(log_seconds) AS logs, SUM(log_seconds * log_seconds) AS squares,
                 SUM(timed * node_hours) AS timed_hours, MAX(found_slower) AS slower",
            "GROUP BY owner, program, rank_count, node_count, machine, treatment"
        ));
        self.while_reachable(query.fetch_all(&self.pool())).await?.into_iter().map(group).collect()
    }

    pub(crate) async fn delete_steps(&self, filter: &StepFilter) -> sqlx::Result<u64> {
        let query = filter.query(filtered!("DELETE", ""));
        Ok(self.writing(query.execute(&self.pool())).await?.rows_affected())
    }

    /// Removes the steps before an id, and then the oldest until the rest fit.
    pub(crate) async fn prune_steps(&self, before: &str, room: u64) -> sqlx::Result<()> {
        let of_one_user = "DELETE FROM steps WHERE id < $1 OR id IN (SELECT id FROM
            (SELECT id, SUM(bytes) OVER (PARTITION BY owner ORDER BY id DESC) AS total FROM steps) AS sums
            WHERE total > $2)";
        let of_all = "DELETE FROM steps WHERE id < $1 OR id <= (SELECT MAX(id) FROM
            (SELECT id, SUM(bytes) OVER (ORDER BY id DESC) AS total FROM steps) AS sums WHERE total > $2)";
        for (query, room) in [(of_one_user, room / USERS_THAT_FILL_THE_ROOM), (of_all, room)] {
            let query = sqlx::query(query).bind(before).bind(room.min(i64::MAX as u64) as i64);
            self.while_reachable(query.execute(&self.pool())).await?;
        }
        Ok(())
    }
}
