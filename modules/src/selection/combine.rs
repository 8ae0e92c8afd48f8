//! The `Combine` producer.

use std::sync::Arc;

use beamfence::Consumed;
use beamfence::bulk::{BulkProducer, Events};
use beamfence::prelude::*;
use beamfence::table::ColumnType;
use beamfence_expression::{Bare, Context, Input, Length};

use super::combinations::{Combinations, Member, default_limit};
use super::layout::{Layout, NewTable, Origin};
use super::params::{InOrder, Text};
use super::ranking::Ranking;
use super::work::{Work, Workspace};
use super::{Candidates, Corrections, Formula, Inputs, Names, View, bind};

/// The candidates' first row is their own, with the columns that are defined. The members' follow.
const FIRST_MEMBER: usize = 1;

/// Makes a row of each pair or triple of rows, from one table or several.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// A name and a table for each of two or three members, as in `{ a = "muons", b = "muons" }`.
    src: InOrder<Tag>,
    /// What a combination must meet, as in `"a.charge != b.charge"`. The default takes all.
    #[serde(rename = "where")]
    condition: Option<Text>,
    /// More columns, as in `{ dr = "deltaR(a, b)" }`. `where` and `best` can use them.
    #[serde(default)]
    columns: InOrder<Text>,
    /// Keep only the event's combination with the least value of this, as in `"abs(mass - 91.2)"`.
    best: Option<Text>,
    /// An event with more combinations fails. They are counted before `where`.
    #[serde(default = "default_limit")]
    max_combinations: u32,
    /// Corrections that the expressions can call, as in `{ sf = { file = "sf.json.gz", name = "..." } }`.
    #[serde(default)]
    corrections: Corrections,
}

struct Steps {
    members: Vec<Member>,
    condition: Option<Formula>,
    best: Option<Formula>,
    limit: u32,
    layout: Layout<Origin>,
}

impl Steps {
    fn new(params: &Params, names: &mut Names) -> Result<Self> {
        let length = if params.best.is_some() { Length::Unknown } else { Length::List };
        let members = members(&params.src, names)?;
        let mut rows = vec![("", names.own_table(length))];
        rows.extend(params.src.0.iter().zip(&members).map(|((name, _), it)| (&**name, it.table)));
        let context = Context { rows: &rows, bare: Bare::Row(0) };

        let mut layout = Layout::new(length);
        define_sums(&mut layout, names, context)?;
        for (member, (name, _)) in params.src.0.iter().enumerate() {
            layout.add(&format!("{name}_index"), ColumnType::I32, Origin::Given(member));
        }
        layout.define(names, &params.columns, context)?;
        let condition = params.condition.as_ref().map(|it| names.condition("where", it, context));
        let condition = condition.transpose()?;
        let best = params.best.as_ref().map(|it| names.number("best", it, context)).transpose()?;
        Ok(Self { members, condition, best, limit: params.max_combinations, layout })
    }

    /// Applies `where` and `best`.
    fn choose<'w, 'e>(
        &self,
        (space, ranking): (&'w mut Workspace, &mut Ranking),
        view: &'w View<'w, 'e>,
        candidates: &mut Candidates,
    ) -> Result<Work<'w, 'e>> {
        let mut work = Work::begin(space, view, candidates)?;
        if let Some(condition) = &self.condition {
            work.retain(condition, candidates)?;
        }
        if let Some(best) = &self.best {
            work.numbers(best, candidates, &mut ranking.keys)?;
            ranking.sort(candidates, false, Some(1));
        }
        Ok(work)
    }
}

fn members(src: &InOrder<Tag>, names: &mut Names) -> Result<Vec<Member>> {
    if !(2..=3).contains(&src.0.len()) {
        let problem = format_args!(
            "must have two or three members, not {}; for more, combine the pairs of another `Combine`",
            src.0.len()
        );
        return Err(Error::parameter("src", problem));
    }
    let mut members: Vec<Member> = Vec::new();
    for (name, tag) in &src.0 {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || name.chars().next().is_none_or(|first| first.is_ascii_digit()) {
            let problem = "must name its members as an expression can, such as `a` or `mu1`";
            return Err(Error::parameter("src", problem));
        }
        let table = names.input(tag)?;
        members.push(Member { table, after: members.iter().rposition(|it| it.table == table) });
    }
    Ok(members)
}

/// Defines the four-vector and the charge of the members' sum, as far as they all have their own.
fn define_sums(layout: &mut Layout<Origin>, names: &mut Names, context: Context) -> Result {
    let (_, own) = context.rows[0];
    let members = &context.rows[FIRST_MEMBER..];
    let all = Vec::from_iter(members.iter().map(|(name, _)| *name)).join(", ");
    let four_vector =
        ["pt", "eta", "phi", "mass"].map(|it| (it, (format!("{it}({all})"), ColumnType::F64)));
    for (name, (text, kind)) in four_vector.into_iter().chain([("charge", charge(names, members))])
    {
        match names.built_in(&text, context) {
            Ok(formula) => {
                names.define_as(own, name, formula, kind);
                layout.add_from(names, own, name)?;
            }
            Err(reason) => {
                names.leave_out(own, name, &reason);
                layout.leave_out(name, reason);
            }
        }
    }
    Ok(())
}

/// The expression and the type of the members' charge. As with four-vectors, capitals make no difference.
fn charge(names: &Names, members: &[(&str, usize)]) -> (String, ColumnType) {
    let (mut terms, mut kind) = (Vec::new(), ColumnType::I32);
    for &(member, table) in members {
        let schema = names.schema(table);
        let spellings = schema.iter().filter(|(name, _)| name.eq_ignore_ascii_case("charge"));
        let found = spellings.min_by_key(|(name, _)| *name != "charge");
        terms.push(format!("{member}.{}", found.map_or("charge", |(name, _)| name)));
        if let Some((_, ColumnType::F32 | ColumnType::F64)) = found {
            kind = ColumnType::F64;
        }
    }
    (terms.join(" + "), kind)
}

pub(super) struct Combine {
    steps: Arc<Steps>,
    inputs: Inputs,
    product: NewTable<Origin>,
    space: Workspace,
    combinations: Combinations,
    ranking: Ranking,
}

impl Module for Combine {
    type Params = Params;
    const ORDERED_TABLES: &'static [&'static str] = &["src", "columns"];

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let (steps, inputs) =
            bind(setup, |names| Steps::new(params, names.with(&params.corrections)?))?;
        let product = NewTable::new(&steps.layout, setup);
        let (space, combinations, ranking) = Default::default();
        Ok(Self { steps, inputs, product, space, combinations, ranking })
    }
}

impl BulkProducer for Combine {
    fn narrow(&mut self, consumed: &mut Consumed) -> Result {
        self.product.narrow(consumed)?;
        let steps = self.steps.condition.iter().chain(&self.steps.best);
        self.inputs.narrow(consumed, steps, self.product.reads())
    }

    fn produce(&mut self, events: &mut Events) -> Result {
        let Self { steps, inputs, product, space, combinations, ranking } = self;
        let columns = {
            let mut view = inputs.view(events)?;
            let shape = (&steps.members[..], FIRST_MEMBER, steps.limit);
            let rows = combinations.collect(&mut view, shape, |view, many| {
                view.own(many);
                steps.choose((space, ranking), view, many).map(drop)
            })?;
            view.own(rows);
            let mut work = steps.choose((space, ranking), &view, rows)?;
            let indices = |member: usize| {
                let ranges = view.rows(steps.members[member].table);
                Vec::from_iter(rows.indices(FIRST_MEMBER + member, ranges)).into()
            };
            product.fill(&mut work, (events.len(), rows), indices)?
        };
        product.put(events, columns)
    }
}
