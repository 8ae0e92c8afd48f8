use beamfence::bulk::{BulkFilter, Events};
use beamfence::prelude::*;

use super::logic::{self, Term};

/// A message shows so many characters from the place of a mistake.
const EXCERPT: usize = 24;

/// Passes an event by the decisions of other paths.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// Names of paths with `or`, `and`, `not` and brackets, as in `(mu* or jet) and not noise`. A name
    /// with `*` or `?` holds if any path that it matches has passed.
    when: String,
}

pub(super) struct Paths {
    /// With positions in `names`.
    terms: Vec<Term<usize>>,
    /// Each name as the paths that it matches.
    names: Vec<Vec<Token<bool>>>,
    /// For each name, and then for each event of a call.
    holds: Vec<bool>,
    stack: Vec<bool>,
}

impl Module for Paths {
    type Params = Params;

    fn new(Params { when }: &Params, setup: &mut Setup) -> Result<Self> {
        let (mut terms, mut names) = (Vec::new(), Vec::new());
        for term in logic::parse(when).map_err(|(problem, at)| mistake(when, at, &problem))? {
            terms.push(match term {
                Term::Name((name, at)) => {
                    let tags = setup.paths_matching(name);
                    let tags = tags.map_err(|error| mistake(when, at, &error.to_string()))?;
                    names.push(tags.iter().map(|tag| setup.consumes(tag)).collect());
                    Term::Name(names.len() - 1)
                }
                Term::Not => Term::Not,
                Term::And => Term::And,
                Term::Or => Term::Or,
            });
        }
        Ok(Self { terms, names, holds: Vec::new(), stack: Vec::new() })
    }
}

fn mistake(text: &str, at: usize, problem: &str) -> Error {
    let excerpt: String = text[at..].chars().take(EXCERPT).collect();
    let place = match text[..at].chars().count() + 1 {
        _ if excerpt.is_empty() => "its end".to_owned(),
        character => format!("character {character} ({excerpt:?})"),
    };
    Error::parameter("when", format_args!("is wrong at {place}: {problem}"))
}

impl BulkFilter for Paths {
    fn filter(&mut self, events: &Events, passed: &mut [bool]) -> Result {
        let Self { terms, names, holds, stack } = self;
        let count = events.len();
        holds.clear();
        holds.resize(names.len() * count, false);
        for (paths, holds) in names.iter().zip(holds.chunks_mut(count)) {
            for path in paths {
                holds.iter_mut().zip(&*events.decisions(path)?).for_each(|(any, it)| *any |= it);
                if !holds.contains(&false) {
                    break;
                }
            }
        }
        for (event, passes) in passed.iter_mut().enumerate() {
            *passes = logic::evaluate(terms, stack, |name| holds[name * count + event]);
        }
        Ok(())
    }
}
