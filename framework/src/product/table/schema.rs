//! The names and types of a table's columns.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::{Column, ColumnType};
use crate::error::{Error, Result, suggest};

/// The names and types of a table's columns, in order. Collect one from pairs of name and type.
#[derive(Clone)]
pub struct Schema {
    columns: Arc<[(String, ColumnType)]>,
    /// Only for messages: the names that a source could not make columns of, each with the reason.
    left_out: Option<Arc<HashMap<String, String>>>,
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.columns, &other.columns) || self.columns == other.columns
    }
}

impl Eq for Schema {}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(&self.columns).finish()
    }
}

impl<N: Into<String>> FromIterator<(N, ColumnType)> for Schema {
    fn from_iter<I: IntoIterator<Item = (N, ColumnType)>>(columns: I) -> Self {
        let columns = columns.into_iter().map(|(name, kind)| (name.into(), kind)).collect();
        Self { columns, left_out: None }
    }
}

impl Schema {
    pub(crate) fn none() -> Self {
        Self { columns: Arc::new([]), left_out: None }
    }

    /// Names the columns that a file or an input has for this table but that cannot be in it,
    /// each with the reason. A module that asks for one is told that, and gets no default for it.
    #[must_use]
    pub fn with_left_out(self, columns: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { left_out: Some(Arc::new(columns.into_iter().collect())), ..self }
    }

    /// The columns that are [left out](Self::with_left_out), each with the reason, in no order.
    pub fn left_out(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.left_out.iter().flat_map(|reasons| reasons.iter());
        all.map(|(name, reason)| (name.as_str(), reason.as_str()))
    }

    pub(super) fn why_left_out(&self, name: &str) -> Option<&String> {
        self.left_out.as_ref()?.get(name)
    }

    /// The number of columns.
    #[inline]
    pub fn len(&self) -> usize {
        self.columns.len()
    }

    /// Whether it has no columns.
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// Each column's name and type.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, ColumnType)> {
        self.columns.iter().map(|(name, kind)| (name.as_str(), *kind))
    }

    pub(crate) fn at(&self, index: usize) -> (&str, ColumnType) {
        (&self.columns[index].0, self.columns[index].1)
    }

    /// Whether it has a column of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.iter().any(|(other, _)| other == name)
    }

    /// The position and type of the column of this name. The error suggests the nearest name.
    pub fn find(&self, name: &str) -> Result<(usize, ColumnType)> {
        let index = self.iter().position(|(other, _)| other == name).ok_or_else(|| {
            if let Some(reason) = self.why_left_out(name) {
                return Error::new(format_args!("column `{name}` is left out: {reason}"));
            }
            let nearest = suggest(name, self.iter().map(|(name, _)| name));
            Error::new(format_args!("there is no column `{name}`{nearest}"))
        })?;
        Ok((index, self.columns[index].1))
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
                self.columns[0].0,
                columns[0].len()
            );
        }
        Ok(())
    }
}
