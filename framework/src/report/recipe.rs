//! A setting in the two forms that users take away: options of `run`, and text for a configuration.

use crate::config::Config;
use crate::scan::analysis::Point;
use crate::scan::grid::{BATCH, Setting};
use crate::scan::keys::Key;
use crate::scan::record::{Measurement, Method};

pub(super) struct Recipe(Setting);

impl Recipe {
    /// A batch of 1 is spelled out where it matters, since a job would otherwise choose its own.
    pub fn of(point: &Point, method: &Method) -> Self {
        let mut setting = point.setting.clone();
        if point.typical.is_some_and(Measurement::uses_device) && method.is_unbatched(&setting) {
            setting.vary.insert(BATCH.to_owned(), "1".to_owned());
        }
        Self(setting)
    }

    /// Quoted for a shell.
    pub fn options(&self) -> String {
        let mut text = format!("--threads {} --streams {}", self.0.threads, self.0.streams);
        for assignment in self.0.assignments() {
            if assignment.chars().all(|c| c.is_ascii_alphanumeric() || "._-=/:,+".contains(c)) {
                text += &format!(" --set {assignment}");
            } else {
                text += &format!(" --set '{}'", assignment.replace('\'', r"'\''"));
            }
        }
        text + &self.jobs()
    }

    /// An `[override]` table, which fits into a file whatever tables and keys that has already.
    /// There is none if a value is a table: `--set` replaces one, where a file would merge it.
    pub fn table(&self) -> Option<String> {
        let Setting { threads, streams, .. } = self.0;
        let mut text = format!(
            "[override]{}\nprocess.threads = {threads}\nprocess.streams = {streams}\n",
            self.jobs()
        );
        for (key, typed) in &self.0.vary {
            let value = Config::new().set_text(&format!("value={typed}")).ok()?.get("value");
            let value = value.filter(|value| !value.is_table())?;
            text += &format!("{} = {value}\n", Key::new(key));
        }
        Some(text)
    }

    fn jobs(&self) -> String {
        match self.0.jobs {
            1 => String::new(),
            jobs => format!("  # in each of {jobs} jobs"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recipe(vary: &[(&str, &str)]) -> Recipe {
        let vary = vary.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        Recipe(Setting { threads: 2, streams: 4, jobs: 3, vary })
    }

    #[test]
    fn the_table_means_what_the_options_mean() {
        let recipe = recipe(&[
            ("device.submit", "eager"),
            ("modules.'a.\"b'.text", "it's \"so\" \\ #1"),
            ("modules.é.files", "[a.csv, b.csv]"),
            ("modules.m.dc", "1.5"),
        ]);
        let mut expected = Config::parse("process = { threads = 2, streams = 4 }").unwrap();
        for assignment in recipe.0.assignments() {
            expected.set_text(&assignment).unwrap();
        }
        let pasted = Config::parse(&recipe.table().unwrap()).unwrap();
        for section in ["process", "device", "modules"] {
            assert_eq!(pasted.get(section).unwrap(), expected.get(section).unwrap());
        }
    }

    #[test]
    fn a_whole_table_can_only_be_set_by_an_option() {
        assert_eq!(recipe(&[("modules.m", "{type='Busy'}")]).table(), None);
    }
}
