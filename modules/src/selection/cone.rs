//! The pairs of two tables' rows that are close in ΔR.

use beamfence::prelude::*;
use beamfence_expression::{Bare, Context};

use super::combinations::{Combinations, Member};
use super::params::Text;
use super::work::{Work, Workspace};
use super::{Candidates, Formula, Names, View};

/// The parameters that `Match` and `Clean` share.
#[derive(Clone, Copy)]
pub(super) struct Rules<'p> {
    pub within: f64,
    pub condition: Option<&'p Text>,
    pub limit: u32,
}

pub(super) struct Cone {
    members: [Member; 2],
    limit: u32,
    /// A pair must meet these in turn.
    conditions: Vec<Formula>,
    pub distance: Formula,
}

impl Cone {
    /// Around the rows of `src`, for those of the table that the parameter `key` names.
    pub fn new(
        names: &mut Names,
        src: usize,
        (key, tag): (&str, &Tag),
        rules: Rules,
    ) -> Result<Self> {
        if rules.within.is_nan() || rules.within <= 0.0 {
            return Err(Error::parameter("within", "must be above 0"));
        }
        let other = names.input(tag)?;
        let context = Context { rows: &[("a", src), ("b", other)], bare: Bare::Row(0) };
        let mut built_in = |text: &str| {
            names.built_in(text, context).map_err(|reason| {
                Error::parameter(key, format_args!("has no ΔR to the rows of `src`: {reason}"))
            })
        };
        let distance = built_in("deltaR(a, b)")?;
        let within = rules.within.min(f64::MAX);
        let mut conditions = vec![built_in(&format!("deltaR(a, b) < {within:?}"))?];
        if let Some(text) = rules.condition {
            conditions.push(names.condition("where", text, context)?);
        }
        let members = [src, other].map(|table| Member { table, after: None });
        Ok(Self { members, limit: rules.limit, conditions, distance })
    }

    /// The table whose rows are looked for.
    pub fn other(&self) -> usize {
        self.members[1].table
    }

    /// They read all that the distance does.
    pub fn conditions(&self) -> &[Formula] {
        &self.conditions
    }

    /// The close pairs, in the order of their rows.
    pub fn pairs<'c>(
        &self,
        view: &mut View,
        space: &mut Workspace,
        combinations: &'c mut Combinations,
    ) -> Result<&'c mut Candidates> {
        let mut keep_close = |view: &mut View, pairs: &mut Candidates| {
            if self.members[0].table == self.other() {
                let [a, b, ..] = &pairs.rows;
                pairs.retain(&Vec::from_iter(a.iter().zip(b).map(|(a, b)| a != b)));
            }
            let mut work = Work::begin(space, view, pairs)?;
            self.conditions.iter().try_for_each(|condition| work.retain(condition, pairs))
        };
        let pairs = combinations.collect(view, (&self.members, 0, self.limit), &mut keep_close)?;
        keep_close(view, pairs)?;
        Ok(pairs)
    }
}
