//! The records of placements, bounded in age and bytes.

use super::Store;

/// What a row takes beside its content, with its index.
const ROW_BYTES: usize = 128;

/// One placement, encoded.
pub(crate) struct PlacementRow {
    pub(crate) id: String,
    pub(crate) summary: Vec<u8>,
    /// The picture and the mapping.
    pub(crate) detail: Option<(Vec<u8>, Vec<u8>)>,
}

/// The records that are newer than an id, or else older.
pub(crate) struct Beyond {
    pub(crate) id: String,
    pub(crate) is_newer: bool,
}

impl Store {
    /// Safe to repeat after a commit whose outcome is unknown.
    pub(crate) async fn add_placements(&self, rows: &[PlacementRow]) -> sqlx::Result<()> {
        self.while_reachable(async {
            let mut transaction = self.pool().begin().await?;
            for PlacementRow { id, summary, detail } in rows {
                let add = sqlx::query(
                    "INSERT INTO placements (id, bytes, summary) VALUES ($1, $2, \
                    $3) ON CONFLICT DO NOTHING",
                );
                add.bind(id)
                    .bind((ROW_BYTES + summary.len()) as i64)
                    .bind(summary)
                    .execute(&mut *transaction)
                    .await?;
                let Some((picture, mapping)) = detail else { continue };
                let add = "INSERT INTO placement_details (id, bytes, picture, mapping) VALUES ($1, \
                    $2, $3, $4) ON CONFLICT DO NOTHING";
                let add = sqlx::query(add)
                    .bind(id)
                    .bind((ROW_BYTES + picture.len() + mapping.len()) as i64);
                add.bind(picture).bind(mapping).execute(&mut *transaction).await?;
            }
            transaction.commit().await
        })
        .await
    }

    /// Removes the records before an id, and then the oldest until the rest fit. Summaries get an
    /// eighth of the room, in which they far outlast the details.
    pub(crate) async fn prune_placements(&self, before: &str, room: u64) -> sqlx::Result<()> {
        let summaries = "DELETE FROM placements WHERE id < $1 OR id <= (SELECT MAX(id) FROM
            (SELECT id, SUM(bytes) OVER (ORDER BY id DESC) AS total FROM placements) AS sums WHERE total > $2)";
        let details = "DELETE FROM placement_details WHERE id < $1 OR id <= (SELECT MAX(id) FROM
            (SELECT id, SUM(bytes) OVER (ORDER BY id DESC) AS total FROM placement_details) AS sums WHERE total > $2)";
        for (query, room) in [(details, room - room / 8), (summaries, room / 8)] {
            let query = sqlx::query(query).bind(before).bind(room.min(i64::MAX as u64) as i64);
            self.while_reachable(query.execute(&self.pool())).await?;
        }
        Ok(())
    }

    /// Up to `limit` summaries, from the nearest on.
    pub(crate) async fn placements(
        &self,
        start: &Beyond,
        limit: usize,
    ) -> sqlx::Result<Vec<Vec<u8>>> {
        let query = sqlx::query_scalar(match start.is_newer {
            true => "SELECT summary FROM placements WHERE id > $1 ORDER BY id LIMIT $2",
            false => "SELECT summary FROM placements WHERE id < $1 ORDER BY id DESC LIMIT $2",
        });
        self.while_reachable(query.bind(&start.id).bind(limit as i64).fetch_all(&self.pool())).await
    }

    pub(crate) async fn placement_part(
        &self,
        id: &str,
        part: Part,
    ) -> sqlx::Result<Option<Vec<u8>>> {
        let query = match part {
            Part::Summary => "SELECT summary FROM placements WHERE id = $1",
            Part::Picture => "SELECT picture FROM placement_details WHERE id = $1",
            Part::Mapping => "SELECT mapping FROM placement_details WHERE id = $1",
        };
        self.while_reachable(sqlx::query_scalar(query).bind(id).fetch_optional(&self.pool())).await
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Summary,
    Picture,
    Mapping,
}
