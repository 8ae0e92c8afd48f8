//! What modules exchange: products, the tags and tokens that name them, and their store.

mod conversion;
mod forms;
mod held;
pub mod spare;
mod store;
pub mod table;
mod tag;
mod token;

pub(crate) use conversion::{Boxed, Conversion};
pub use forms::{Download, Forms, Product, Upload};
pub(crate) use forms::{ForeignType, ProductType};
pub(crate) use held::Held;
pub use held::Shareable;
pub(crate) use store::{OutputProduct, Settled, Slots, Store};
pub use tag::Tag;
pub use token::{
    AnyToken, DeviceTableToken, Input, Optional, PutToken, RowsToken, TableToken, Token,
};
pub(crate) use token::{Binding, IfThere, Key};
