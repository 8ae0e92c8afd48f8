//! A file of corrections.

use std::collections::HashSet;

use crate::compound::Compound;
use crate::correction::{Body, Correction};
use crate::error::{Error, Result, listed};
use crate::json::{Document, Json};
use crate::signature::{Kind, Signature};

/// A file's corrections. Only their names and inputs are checked until one is built.
#[derive(Debug)]
pub struct CorrectionSet {
    document: Document,
    /// With where each is in the document. The compound ones come last.
    entries: Vec<(Signature, u32)>,
}

impl CorrectionSet {
    /// Takes the text of a file.
    pub fn parse(text: String) -> Result<Self> {
        let document = Document::parse(text)?;
        let root = document.root();
        let Ok(version) = root.get("schema_version") else {
            return Err(Error::new("not a file of correctionlib: it has no `schema_version`"));
        };
        match version.integer()? {
            2 => {}
            other => {
                let message = format_args!("only schema 2 can be read, and this is schema {other}");
                return Err(version.error(message));
            }
        }
        let mut entries = entries(root.get("corrections")?, false)?;
        if let Some(list) = root.optional("compound_corrections")? {
            entries.extend(self::entries(list, true)?);
        }
        Ok(Self { entries, document })
    }

    /// In the file's order, and the compound ones last.
    pub fn signatures(&self) -> impl Iterator<Item = &Signature> {
        self.entries.iter().map(|(signature, _)| signature)
    }

    /// The correction `name`, or without a name the file's only one.
    pub fn find(&self, name: Option<&str>) -> Result<&Signature> {
        self.entry(name).map(|(signature, _)| signature)
    }

    fn entry(&self, name: Option<&str>) -> Result<&(Signature, u32)> {
        let is_meant = |(own, _): &&(Signature, u32)| name.is_none_or(|name| own.name == name);
        let mut meant = self.entries.iter().filter(is_meant);
        let names = || listed(self.signatures().map(|signature| &signature.name));
        Err(Error::new(match (meant.next(), meant.next(), name) {
            (Some(entry), None, _) => return Ok(entry),
            (None, _, None) => "it has no corrections".to_owned(),
            (None, _, Some(name)) => format!("there is no correction `{name}`, only {}", names()),
            (_, _, None) => format!("a `name` must choose one of {}", names()),
            (_, _, Some(name)) => {
                format!("`{name}` is both a correction and a compound correction")
            }
        }))
    }

    /// Makes the correction `name`, with a value for each of its text inputs in their order.
    ///
    /// A text that the correction has nowhere is an error. One that only some bins lack fails the
    /// rows that fall into those.
    pub fn build(&self, name: &str, texts: &[&str]) -> Result<Correction> {
        let (signature, index) = self.entry(Some(name))?;
        let body = self.body(signature, self.document.at(*index), texts);
        Ok(Correction::new(signature.clone(), body.map_err(|error| error.in_correction(name))?))
    }

    fn body(&self, signature: &Signature, json: Json, texts: &[&str]) -> Result<Body> {
        let (wanted, given) = (signature.inputs.len() - signature.columns().count(), texts.len());
        if wanted != given {
            return Err(Error::new(format_args!("it takes {wanted} texts, not {given}")));
        }
        let mut texts = texts.iter().copied();
        let text_of = |kind| if kind == Kind::Text { texts.next() } else { None };
        let texts: Vec<_> = signature.inputs.iter().map(|input| input.kind).map(text_of).collect();
        if !signature.is_compound {
            return crate::build::tree(json, signature, &texts).map(Body::Tree);
        }
        let find = |name: &str| {
            let mut plain = self.entries.iter().filter(|(signature, _)| !signature.is_compound);
            let (signature, index) = plain.find(|(signature, _)| signature.name == name)?;
            Some((signature, self.document.at(*index)))
        };
        Compound::read(json, signature, &texts, find).map(Body::Compound)
    }
}

fn entries(list: Json, is_compound: bool) -> Result<Vec<(Signature, u32)>> {
    let mut names = HashSet::new();
    list.each(|json| {
        let signature = Signature::read(json, is_compound)?;
        if !names.insert(signature.name.clone()) {
            let name = &signature.name;
            return Err(json.error(format_args!("two corrections are called `{name}`")));
        }
        Ok((signature, json.index))
    })
}
