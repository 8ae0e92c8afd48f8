//! NanoAOD's `LHEScaleSumw` and its like, which its readers expect divided by the sum of weights.
//! They are the last fields of `Runs`, and are worked out anew whenever that is written.

use beamfence::Result;
use beamfence::table::{Column, ColumnType};
use beamfence_root::write::Layout;

use crate::io::column_output::Field;
use crate::io::nano_sums::{UNDIVIDED, divisor_of};

/// Adds a field for each undivided array whose divisor is there too.
pub(super) fn add_fields(fields: &mut Vec<Field>) {
    let names = Vec::from_iter(fields.iter().map(|field| field.name.as_str()));
    let quotient = |field: &Field| {
        let name = field.name.strip_suffix(UNDIVIDED).filter(|name| !names.contains(name))?;
        operands(name, &names)?;
        Some(Field { name: name.to_owned(), kind: ColumnType::F64, is_list: field.is_list })
    };
    let quotients = Vec::from_iter(fields.iter().filter_map(quotient));
    fields.extend(quotients);
}

/// The values of the layout's fields that follow those of `sums`.
pub(super) fn values(layout: &Layout, sums: &[Column]) -> Result<Vec<Vec<f64>>> {
    let mut names = Vec::from_iter(layout.fields().iter().map(|field| field.name.as_str()));
    let quotients = names.split_off(sums.len().min(names.len()));
    let divide = |name: &str| match operands(name, &names).map(|at| at.map(|at| sums[at])) {
        Some([Column::F64(array), Column::F64(&[sum])]) => {
            Ok(array.iter().map(|it| it / sum).collect())
        }
        _ => beamfence::bail!("a field of the runs is in no tally"),
    };
    quotients.into_iter().map(divide).collect()
}

/// Where the dividend and the divisor of the field `name` are among `names`.
fn operands(name: &str, names: &[&str]) -> Option<[usize; 2]> {
    let find = |wanted: String| names.iter().position(|name| *name == wanted);
    Some([find(format!("{name}{UNDIVIDED}"))?, find(divisor_of(name)?)?])
}
