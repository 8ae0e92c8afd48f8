//! Declarations that only a module in another language makes.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{ColumnPicker, Setup, Want};
use crate::error::{Place, Result};
use crate::product::table::Schema;
use crate::product::{ForeignType, Product, ProductType, PutToken, Tag, Token};

fn holding<T: Product>(foreign: ForeignType) -> ProductType {
    ProductType { foreign: Some(Arc::new(foreign)), ..ProductType::of::<T>() }
}

impl Setup<'_> {
    /// Like [`consumes`](Self::consumes), for a `T` that holds a value of the type `foreign`.
    pub(crate) fn consumes_foreign<T: Product>(
        &mut self,
        tag: &Tag,
        foreign: ForeignType,
    ) -> Token<T> {
        Token(self.want(tag, Want::Typed(Box::new(holding::<T>(foreign)))), PhantomData)
    }

    /// Like [`produces_as`](Self::produces_as), for a `T` that holds a value of the type `foreign`.
    pub(crate) fn produces_foreign<T: Product>(
        &mut self,
        instance: &str,
        foreign: ForeignType,
    ) -> PutToken<T> {
        self.offer(instance, holding::<T>(foreign))
    }

    /// Like [`pick_columns`](Self::pick_columns). Outside a job, the table has the `wanted` columns.
    pub(crate) fn pick_columns_like(&self, tag: &Tag, wanted: &Schema) -> Result<ColumnPicker> {
        match self.environment.place_in_job(tag) {
            Some(_) => self.pick_columns(tag),
            None => Ok(ColumnPicker::new(tag.clone(), wanted.clone())),
        }
    }

    /// Where the configuration names `tag`.
    pub(crate) fn place_of(&self, tag: &Tag) -> Place {
        self.environment.place_in_job(tag).cloned().unwrap_or_default()
    }
}
