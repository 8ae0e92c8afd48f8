//! What becomes of the files that modules have declared, when the job ends.

use crate::error::Result;
use crate::module::OutputFile;
use crate::plan::Plan;

fn files(plan: &Plan) -> impl Iterator<Item = &OutputFile> {
    plan.modules.iter().flat_map(|module| &module.common.files)
}

/// Gives them their names, once all of them are safely on disk.
pub fn commit_files(plan: &Plan) -> Result {
    files(plan).try_for_each(OutputFile::sync)?;
    files(plan).try_for_each(OutputFile::commit)
}

/// Removes those that have not been committed.
pub fn abandon_files(plan: &Plan) {
    files(plan).for_each(OutputFile::abandon);
}
