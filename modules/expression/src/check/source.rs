//! Which of a table's columns give its four-vectors.

use super::Checker;
use super::vectors::Property;
use crate::error::Result;
use crate::node::{Energy, Longitudinal, Quantity, Row, Source, Transverse};

/// The names of the columns that are used. Of two sets that say the same, only one is here.
#[derive(Default)]
pub struct Layout {
    pt: Option<String>,
    phi: Option<String>,
    eta: Option<String>,
    rapidity: Option<String>,
    px: Option<String>,
    py: Option<String>,
    pz: Option<String>,
    mass: Option<String>,
    energy: Option<String>,
}

impl Layout {
    pub fn of(columns: &[String]) -> Self {
        let find = |names: &[&str]| {
            let exact = names.iter().find_map(|name| columns.iter().find(|column| column == name));
            let any_case =
                |name: &&str| columns.iter().find(|column| column.eq_ignore_ascii_case(name));
            exact.or_else(|| names.iter().find_map(any_case)).cloned()
        };
        let (pt, phi, eta) = (find(&["pt"]), find(&["phi"]), find(&["eta"]));
        let rapidity = find(&["rapidity"]).filter(|_| eta.is_none());
        let [px, py, pz] =
            ["x", "y", "z"].map(|k| find(&[&format!("p{k}"), &format!("momentum_{k}")]));
        let (mass, energy) = (find(&["mass", "m"]), find(&["energy", "e"]));
        let is_polar = pt.is_some() && phi.is_some();
        let has_angle = eta.is_some() || rapidity.is_some();
        if px.is_some() && py.is_some() && !(is_polar && (has_angle || pz.is_none())) {
            let mass = mass.filter(|_| energy.is_none());
            return Self { px, py, pz, mass, energy, ..Self::default() };
        }
        let (pz, energy) = (pz.filter(|_| !has_angle), energy.filter(|_| mass.is_none()));
        Self { pt, phi, eta, rapidity, pz, mass, energy, ..Self::default() }
    }

    /// The column that holds a property as it is.
    pub fn column(&self, property: Property) -> Option<&str> {
        match property {
            Property::Pt => self.pt.as_deref(),
            Property::Phi => self.phi.as_deref(),
            Property::Eta => self.eta.as_deref(),
            Property::Rapidity => self.rapidity.as_deref(),
            Property::Px => self.px.as_deref(),
            Property::Py => self.py.as_deref(),
            Property::Pz => self.pz.as_deref(),
            Property::Mass => self.mass.as_deref(),
            Property::Energy => self.energy.as_deref(),
            Property::P | Property::Et | Property::Theta => None,
        }
    }

    fn is_transverse(&self) -> bool {
        self.px.is_some() || self.pt.is_some() && self.phi.is_some()
    }

    fn is_spatial(&self) -> bool {
        self.is_transverse() && (self.eta.is_some() || self.rapidity.is_some() || self.pz.is_some())
    }

    pub fn is_massless(&self) -> bool {
        self.is_spatial() && self.mass.is_none() && self.energy.is_none()
    }
}

impl Checker<'_> {
    pub(super) fn layout(&self, row: &Row) -> Layout {
        Layout::of(&self.scope.column_names(row.table))
    }

    /// Whether a property can stand in for a column. A mass that is only assumed to be 0 cannot.
    pub(super) fn can_derive(&self, row: &Row, property: Property) -> bool {
        let layout = self.layout(row);
        layout.column(property).is_some()
            || match property {
                Property::Pt | Property::Phi | Property::Px | Property::Py => {
                    layout.is_transverse()
                }
                Property::Mass => layout.is_spatial() && !layout.is_massless(),
                _ => layout.is_spatial(),
            }
    }

    /// Rows are not massless just because their table has had to leave the mass out.
    pub(super) fn refuse_lost_mass(&self, row: &Row, layout: &Layout) -> Result {
        let mut names = ["mass", "m", "energy", "e"].into_iter().filter(|_| layout.is_massless());
        match names.find_map(|name| self.scope.why_no_column(row.table, name)) {
            Some(why) => row.span.fail(format!("{} has no mass: {why}", row.title())),
            None => Ok(()),
        }
    }

    /// Notes the use of the columns that a quantity needs, and of no others.
    pub(super) fn source(&mut self, row: &Row, quantity: Quantity) -> Result<Source> {
        let layout = self.layout(row);
        let is_transverse = matches!(quantity, Quantity::Px | Quantity::Py | Quantity::Pt);
        if !layout.is_transverse() {
            return row.span.fail(format!(
                "{} is no four-vector: that takes the columns `pt`, `eta` and `phi`, or `px`, `py` and `pz`",
                row.title()
            ));
        }
        if !is_transverse && !layout.is_spatial() {
            return row.span.fail(format!(
                "{} has no `eta`, `rapidity` or `pz`, so it only gives `pt`, `phi`, `deltaPhi` and `mt`",
                row.title()
            ));
        }
        if !is_transverse && quantity != Quantity::Pz {
            self.refuse_lost_mass(row, &layout)?;
        }
        let mut pick = |name: &Option<String>| {
            let name = name.as_deref().expect("the layout has been checked");
            let picked = self.scope.use_column(row.table, name);
            picked.map(|(column, _)| column).map_err(|why| row.span.fault(why))
        };
        let transverse = match layout.px {
            Some(_) => Transverse::Cartesian { px: pick(&layout.px)?, py: pick(&layout.py)? },
            None => Transverse::Polar { pt: pick(&layout.pt)?, phi: pick(&layout.phi)? },
        };
        if is_transverse {
            return Ok(Source { transverse, longitudinal: None, energy: None });
        }
        let energy = match (&layout.mass, &layout.energy) {
            _ if quantity == Quantity::Pz && layout.rapidity.is_none() => None,
            (Some(_), _) => Some(Energy::Mass(pick(&layout.mass)?)),
            (_, Some(_)) => Some(Energy::Column(pick(&layout.energy)?)),
            _ => Some(Energy::Massless),
        };
        let longitudinal = match (transverse, energy) {
            (Transverse::Polar { pt, .. }, _) if layout.eta.is_some() => {
                Longitudinal::Eta { pt, eta: pick(&layout.eta)? }
            }
            (Transverse::Polar { pt, .. }, Some(energy)) if layout.rapidity.is_some() => {
                Longitudinal::Rapidity { pt, rapidity: pick(&layout.rapidity)?, energy }
            }
            _ => Longitudinal::Pz(pick(&layout.pz)?),
        };
        Ok(Source { transverse, longitudinal: Some(longitudinal), energy })
    }
}
