//! The names and types of a table's columns.

use std::sync::Arc;

use super::{Column, ColumnType};
use crate::error::{Error, Result, suggest};

/// The names and types of a table's columns, in order. Collect one from pairs of name and type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema(Arc<[(String, ColumnType)]>);

impl<N: Into<String>> FromIterator<(N, ColumnType)> for Schema {
    fn from_iter<I: IntoIterator<Item = (N, ColumnType)>>(columns: I) -> Self {
        Self(columns.into_iter().map(|(name, kind)| (name.into(), kind)).collect())
    }
}

impl Schema {
    pub(crate) fn none() -> Self {
        Self(Arc::new([]))
    }

    /// The number of columns.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has no columns.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each column's name and type.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, ColumnType)> {
        self.0.iter().map(|(name, kind)| (name.as_str(), *kind))
    }

    pub(crate) fn at(&self, index: usize) -> (&str, ColumnType) {
        (&self.0[index].0, self.0[index].1)
    }

    /// Whether it has a column of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.iter().any(|(other, _)| other == name)
    }

    /// The position and type of the column of this name. The error suggests the nearest name.
    pub fn find(&self, name: &str) -> Result<(usize, ColumnType)> {
        let index = self.iter().position(|(other, _)| other == name).ok_or_else(|| {
            let nearest = suggest(name, self.iter().map(|(name, _)| name));
            Error::new(format_args!("there is no column `{name}`{nearest}"))
        })?;
        Ok((index, self.0[index].1))
    }

    /// Checks that `columns` have these types, and one length.
    pub(super) fn check(&self, columns: &[Column<'_>]) -> Result {
        crate::ensure!(
            columns.len() == self.len(),
            "{} columns where {} are declared",
            columns.len(),
            self.len()
        );
        for ((name, kind), column) in self.iter().zip(columns) {
            crate::ensure!(
                column.kind() == kind,
                "column `{name}` is {}, not {kind}",
                column.kind()
            );
            crate::ensure!(
                column.len() == columns[0].len(),
                "column `{name}` has {} rows, but `{}` has {}",
                column.len(),
                self.0[0].0,
                columns[0].len()
            );
        }
        Ok(())
    }
}
