//! The sparse communication matrix that TreeMatch groups, and its aggregation into the next
//! level's.

use std::borrow::Cow;

use crate::Traffic;

/// A sparse square matrix with sorted rows. Beyond its order, everything is zero.
pub(super) struct Matrix<'a> {
    starts: Cow<'a, [u32]>,
    columns: Cow<'a, [u32]>,
    weights: Cow<'a, [f64]>,
}

impl<'a> Matrix<'a> {
    pub(super) fn of(traffic: &'a Traffic) -> Self {
        let (starts, columns, weights) = traffic.rows();
        Self { starts: starts.into(), columns: columns.into(), weights: weights.into() }
    }

    pub(super) fn from_rows<Row: IntoIterator<Item = (u32, f64)>>(
        rows: impl Iterator<Item = Row>,
    ) -> Self {
        let mut starts = vec![0];
        let mut entries = (Vec::new(), Vec::new());
        for row in rows {
            entries.extend(row);
            starts.push(entries.0.len() as u32);
        }
        Self { starts: starts.into(), columns: entries.0.into(), weights: entries.1.into() }
    }

    pub(super) fn order(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn row(&self, i: u32) -> (&[u32], &[f64]) {
        match self.starts.get(i as usize..i as usize + 2) {
            Some(&[from, to]) => (
                &self.columns[from as usize..to as usize],
                &self.weights[from as usize..to as usize],
            ),
            _ => (&[], &[]),
        }
    }

    pub(super) fn upper_row(&self, i: u32) -> impl Iterator<Item = (u32, f64)> + '_ {
        let (columns, weights) = self.row(i);
        let from = columns.partition_point(|&j| j <= i);
        columns[from..].iter().copied().zip(weights[from..].iter().copied())
    }

    pub(super) fn weight(&self, i: u32, j: u32) -> f64 {
        let (columns, weights) = self.row(i);
        columns.binary_search(&j).map_or(0.0, |at| weights[at])
    }

    /// The traffic between the groups, each `arity` consecutive `members`, with a zero diagonal.
    pub(super) fn aggregate(&self, members: &[u32], arity: usize) -> Matrix<'static> {
        let mut group_of = vec![0; members.len()];
        for (place, &member) in members.iter().enumerate() {
            group_of[member as usize] = (place / arity) as u32;
        }
        let mut sums = vec![0.0; members.len() / arity];
        Matrix::from_rows((0..).zip(members.chunks(arity)).map(|(group, members)| {
            let mut touched = Vec::new();
            for (columns, weights) in members.iter().map(|&member| self.row(member)) {
                for (other, weight) in columns.iter().map(|&j| group_of[j as usize]).zip(weights) {
                    if other != group {
                        if sums[other as usize] == 0.0 {
                            touched.push(other);
                        }
                        sums[other as usize] += weight;
                    }
                }
            }
            touched.sort_unstable();
            touched
                .into_iter()
                .map(|other| (other, std::mem::take(&mut sums[other as usize])))
                .collect::<Vec<_>>()
        }))
    }
}
