//! The names of the sums of weights in NanoAOD's `Runs`, which are read and written.

/// How the names of the tree's columns begin. A model's name may follow, or in old files a `_`.
pub const COUNT: &str = "genEventCount";
pub const SUM: &str = "genEventSumw";
/// These are stored divided by the sum of weights, so those of two files cannot be added as they are.
const ARRAYS: [&str; 3] = ["LHEScaleSumw", "LHEPdfSumw", "PSSumw"];
/// Ends an array's name in its tally, and so in a skim, where nobody must take it for the quotient.
pub const UNDIVIDED: &str = "_undivided";

/// The sum that an array is stored divided by. `None` if `name` is no such array's.
pub fn divisor_of(name: &str) -> Option<String> {
    let model = ARRAYS.iter().find_map(|array| name.strip_prefix(array))?;
    Some(format!("{SUM}{model}"))
}
