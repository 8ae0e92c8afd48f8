//! Calling a model on some rows of columns, from any thread.

use std::ops::Range;
use std::path::PathBuf;

use parking_lot::Mutex;

use super::library::{Array, Instance};
use crate::error::Result;
use crate::interface::Feed;

pub struct Caller {
    model: PathBuf,
    pub feeds: Vec<Feed>,
    pub outputs: Vec<String>,
    /// Those that no thread is using. There come to be as many as there are calls at once.
    idle: Mutex<Vec<Instance>>,
}

impl Caller {
    pub fn new(model: PathBuf, feeds: Vec<Feed>, outputs: Vec<String>) -> Result<Self> {
        let idle = vec![Instance::new(&model, &outputs)?].into();
        Ok(Self { model, feeds, outputs, idle })
    }

    /// `values` are one column after another, each of `length`. The model gets `count` rows: these,
    /// and then the last of them again, which it is known to accept.
    pub fn call(
        &self,
        (values, length): (&[f64], usize),
        rows: Range<usize>,
        count: usize,
    ) -> Result<Vec<Array<u64>>> {
        let (mut inputs, mut first_column) = (Vec::new(), 0);
        for feed in &self.feeds {
            let number = |(column, row): (usize, usize)| {
                values[(first_column + column) * length + (rows.start + row).min(rows.end - 1)]
            };
            let (mut sizes, mut numbers) =
                (feed.sizes.clone(), Vec::with_capacity(count * feed.columns));
            feed.places(count).for_each(|place| numbers.push(number(place)));
            if let Some(axis) = feed.rows_axis {
                sizes[axis] = count;
            }
            inputs.push((&*feed.name, Array { element: feed.element, sizes, numbers }));
            first_column += feed.columns;
        }
        let idle = self.idle.lock().pop();
        let mut instance = idle.map_or_else(|| Instance::new(&self.model, &self.outputs), Ok)?;
        let results = instance.call(inputs, &self.outputs);
        self.idle.lock().push(instance);
        results
    }
}
