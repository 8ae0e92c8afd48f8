//! The `Root` source. Each test is a script, in which uproot writes the input or reads it too.

mod damage;

use std::path::PathBuf;

use crate::scratch::Scratch;
use crate::support;

fn data() -> Option<PathBuf> {
    Some(std::fs::canonicalize(support::shared()?.join("data/root")).unwrap())
}

/// Runs `call` after importing the script `name` of root/. `None` if the test is skipped.
fn script(name: &str, call: &str) -> Option<Scratch> {
    let (data, job) = (data()?, Scratch::new(""));
    let (root, binary) = (support::root(), support::binary());
    let folders = [root.join("tests/files/root"), root.join("modules/root/tests/reading")];
    let script = format!(
        "import os, sys
sys.dont_write_bytecode = True
sys.path += {folders:?}
os.environ.update(BINARY={binary:?}, DATA={data:?})
import {name}
{name}.{call}"
    );
    job.python("awkward, pyarrow, uproot", &script).then_some(job)
}

macro_rules! scripts {
    ($($name:ident: [$($test:ident,)*])*) => {$($(
        #[test]
        fn $test() {
            script(stringify!($name), concat!(stringify!($test), "()"));
        }
    )*)*};
}

scripts! {
    values: [
        every_column_of_the_reference_files_is_in_a_table_and_equals_uproots,
        ttree_and_rntuple_with_other_types_are_one_input,
        a_bad_list_or_number_fails_only_its_event,
        a_skims_counter_is_the_inputs,
    ]
    tables: [
        tables_are_named_as_physicists_expect,
        events_have_the_numbers_that_their_files_give_them,
        a_job_can_choose_the_branches_that_number_its_events,
        lists_of_one_prefix_and_other_lengths_can_be_separated,
        a_record_called_event_hides_no_other_column,
        the_tree_is_the_usual_one_or_is_asked_for,
        what_is_not_supported_is_named_when_it_is_asked_for,
    ]
    sums: [
        each_files_sums_count_once_at_any_shards,
        each_files_sums_count_once_in_a_resumed_job,
        sums_of_other_events_than_the_jobs_get_a_warning,
        a_skim_has_nanoaods_quotients_also_after_adding,
        sums_that_would_be_wrong_are_refused_only_if_consumed,
    ]
    dimuon: [
        the_example_equals_awkwards_selection,
        the_walk_through_works_in_order,
    ]
}
