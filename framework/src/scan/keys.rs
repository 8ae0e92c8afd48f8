//! Which configuration keys an option sets, however they are spelled.

/// The parts of a dotted key, without their quotes.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Key(Vec<String>);

impl Key {
    pub fn new(text: &str) -> Self {
        let parsed = Self::in_toml(&format!("{text}=0")).and_then(|mut keys| keys.pop());
        parsed.unwrap_or_else(|| Self(text.split('.').map(|part| part.trim().into()).collect()))
    }

    /// The key of `KEY=VALUE`, or each key inside it if the value is a table.
    pub fn set_by(assignment: &str) -> Vec<Self> {
        let key = assignment.split_once('=').map_or(assignment, |(key, _)| key);
        Self::in_toml(assignment).unwrap_or_else(|| vec![Self::new(key)])
    }

    /// Whether the two are the same, or one is inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a == b)
    }

    fn in_toml(text: &str) -> Option<Vec<Self>> {
        let mut keys = Vec::new();
        let mut open: Vec<(Vec<String>, toml::Table)> = vec![(Vec::new(), text.parse().ok()?)];
        while let Some((parents, table)) = open.pop() {
            for (name, value) in table {
                let parts = [&parents[..], &[name]].concat();
                match value {
                    toml::Value::Table(inner) => open.push((parts, inner)),
                    _ => keys.push(Self(parts)),
                }
            }
        }
        Some(keys)
    }
}

/// As a TOML file spells it.
impl std::fmt::Display for Key {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let spell = |part: &String| {
            let line = toml::Table::from_iter([(part.clone(), 0.into())]).to_string();
            line.trim_end().strip_suffix(" = 0").unwrap_or(part).to_owned()
        };
        out.write_str(&self.0.iter().map(spell).collect::<Vec<_>>().join("."))
    }
}
