//! Connecting tallies to those who read them, and what a shard cannot do with totals.
//!
//! An event's share of a tally is a product. For each tally that is read, the plan inserts an output
//! that adds the shares up. So they come in input order, and count as other outputs' events do.

use std::collections::{BTreeSet, HashMap};
use std::marker::PhantomData;
use std::sync::Arc;

use super::bind::Slot;
use super::build::{Parts, place_of};
use super::names::Viewpoint;
use super::{Action, PlannedModule};
use crate::config::Description;
use crate::error::{Error, ErrorKind, Result};
use crate::id::Identity;
use crate::module::tally::{Book, TallyShare};
use crate::module::{Common, Instance, JobInfo, Level, Role, Written};
use crate::product::{Binding, Key, Optional, Token};

/// The most modules that one warning names.
const MOST_NAMED: usize = 5;

struct AddShares {
    share: Optional<Token<TallyShare>>,
    book: Arc<Book>,
}

impl Instance for AddShares {
    fn write(&mut self, event: &Written<'_>) -> Result {
        event.get(&self.share)?.map_or(Ok(()), |share| self.book.add(event.id().lumi_id(), share))
    }
}

pub(super) fn connect(parts: &mut Parts<'_>, slots: &[Slot], description: &Description) -> Result {
    for index in 0..parts.specs.len() {
        let common = &parts.modules[index].common;
        let mut books = Vec::from_iter(common.read_books.iter().map(|it| (it.clone(), false)));
        for token in &common.lagged {
            let viewpoint = Viewpoint { parts, variations: &description.variations, module: index };
            let bound =
                viewpoint.resolve(token.tag()).and_then(|tag| token.bind(parts.book(&tag)?));
            let book = bound.map_err(|error| {
                let spec = parts.specs[index];
                let key = spec.keys.iter().find(|(key, _)| Some(&**key) == error.parameter_key());
                let place = key.map_or(place_of(spec, token.tag().as_str()), |(_, place)| place);
                error.context(parts.modules[index].title()).with_kind(ErrorKind::Config).at(place)
            })?;
            books.push((book.clone(), true));
        }
        for (book, is_lagged) in books {
            if book.add_consumer(is_lagged) {
                insert_output(parts, slots, book)?;
            }
        }
    }
    refuse_idle_selections(parts, description)
}

fn adder_label(book: &Book) -> String {
    format!("{}@tally", book.tag)
}

/// The output that adds up each tally, paired with each module that reads it.
pub(super) fn readings(modules: &[PlannedModule]) -> Vec<(usize, usize)> {
    let outputs = modules.iter().zip(0..).filter(|(it, _)| it.role == Some(Role::Output));
    let outputs: HashMap<&str, usize> = outputs.map(|(it, at)| (&*it.who.label, at)).collect();
    let mut pairs = BTreeSet::new();
    for (reader, PlannedModule { common, .. }) in modules.iter().enumerate() {
        let lagged = common.lagged.iter().map(|token| token.book());
        let books = common.read_books.iter().map(|book| &**book).chain(lagged);
        pairs.extend(books.map(|book| (outputs[&*adder_label(book)], reader)));
    }
    pairs.into_iter().collect()
}

fn insert_output(parts: &mut Parts<'_>, slots: &[Slot], book: Arc<Book>) -> Result {
    let (maker, product) = parts.product(&book.tag)?;
    let slot = parts.modules[maker].binding.first_product + product as u32;
    let who = Arc::new(Identity::new(parts.modules.len() as u32, &adder_label(&book)));
    let mut module = PlannedModule::new(who.clone(), Action::Select(0), "tally");
    (module.role, module.serial) = (Some(Role::Output), true);
    module.common.can_resume = true;
    // Events that are run together cannot put a share.
    module.common.needs_no_events = true;
    module.place = parts.modules[maker].place.clone();
    module.binding = Binding::new(&who, slots.len() as u32);
    module.binding.add_input(book.tag.clone(), slot, &slots[slot as usize].kind);
    // The slot is that of `produces_tally`, so it has the token's type.
    let share = Token(Key { uid: who.uid, index: 0, owner: who }, PhantomData).optional();
    module.instances.get_mut().push(Box::new(AddShares { share, book }));
    parts.modules.push(module);
    Ok(())
}

/// Whoever gives `select` to an output of tallies expects them to count fewer events.
fn refuse_idle_selections(parts: &Parts<'_>, description: &Description) -> Result {
    let modules = &parts.modules[parts.specs.len() - description.outputs.len()..];
    for (output, module) in description.outputs.iter().zip(modules) {
        if let Some(book) = module.common.read_books.first()
            && let Some(select) = &output.select
            && module.declared.inputs.is_empty()
        {
            return Err(Error::config(format_args!(
                "{} writes only tallies, which `select` does not change; to count the events that \
                 pass a path, put `{}` at the end of that path",
                module.title(),
                book.tag.label()
            ))
            .at(select.first().map_or(&module.place, |path| &path.place)));
        }
    }
    Ok(())
}

/// A shard has only some events of each run and block.
pub(super) fn check_shard(modules: &[PlannedModule], job: &JobInfo) -> Result {
    if job.shard.is_none_or(|(_, count)| count == 1) {
        return Ok(());
    }
    let running = || modules.iter().filter(|module| module.node.is_some());
    for module in running() {
        if let Some(token) = module.common.lagged.first() {
            return Err(Error::config(format_args!(
                "{} reads the tally `{}` at a lag, which a shard cannot: it has only its own \
                 events, so the value would not be the single job's. Run without --shard, or write \
                 the tally in a first pass and make the condition from the merged file",
                module.title(),
                token.tag()
            ))
            .at(&module.place));
        }
    }
    let warn = |what: &str, advice: &str, has: &dyn Fn(&Common) -> bool| {
        let labels = running().filter(|it| has(&it.common)).map(PlannedModule::full_label);
        let labels: Vec<String> = labels.collect();
        if !labels.is_empty() {
            let names = labels[..labels.len().min(MOST_NAMED)].join("`, `");
            let more = if labels.len() > MOST_NAMED { " and more" } else { "" };
            tracing::warn!(
                "the {what} `{names}`{more} are partial: they have only this shard's events, \
                 and are not merged across shards{advice}"
            );
        }
    };
    let use_tally = "; a tally is merged";
    warn("`per_lumi` totals of", use_tally, &|it| it.has_total[Level::Lumi as usize]);
    warn("`per_run` totals of", use_tally, &|it| it.has_total[Level::Run as usize]);
    // A module that has asked for its `Part` leaves the rest to `merge`.
    warn("`per_job` totals of", "", &|it| it.has_total[Level::Job as usize] && !it.writes_part());
    warn("tallies read by", "", &|it| !it.read_books.is_empty() && !it.writes_part());
    Ok(())
}
