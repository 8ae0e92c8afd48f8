//! The page of plots that a job writes beside its histograms.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use beamfence::plot::Page;
use beamfence::prelude::*;
use beamfence::{Origin, OutputFile, Part, PartFormat};
use parking_lot::Mutex;

use super::bins::{self, Sums};
use super::uhi::{Job, Stored};
use super::uhi_axis;

/// A job's page ends with a comment that says which job that was.
const STAMP: [&str; 2] = ["<!-- beamfence job ", " -->\n"];
const MOST_STAMP_BYTES: u64 = 512;

/// Puts one histogram on a page.
pub(super) fn add(page: &mut Page, source: &str, name: &str, stored: &Stored) -> Result {
    let Stored { axes, contents, .. } = stored;
    let axes = axes.as_array().into_iter().flatten().map(uhi_axis::for_plot);
    let axes: Vec<_> = axes.collect::<Result<_>>()?;
    let rounded =
        |sums: &Sums| Vec::from_iter((0..bins::count(&contents.shape)).map(|bin| sums.value(bin)));
    let variances = contents.squares.as_ref().map(rounded);
    page.add(source, name, &axes, &rounded(&contents.sums), variances.as_deref())
}

/// One output's share in a page. A variation's clone draws on the page of its nominal output, and
/// the last of them to end writes it.
pub(crate) struct JobPage {
    /// `nominal`, or the variation's name.
    source: String,
    shared: Arc<Shared>,
}

struct Shared {
    /// As the configuration gives it.
    name: PathBuf,
    target: OutputFile,
    state: Mutex<State>,
}

struct State {
    page: Page,
    file: Option<File>,
    /// The outputs that have begun and not ended.
    running: usize,
}

impl JobPage {
    /// `None` for a shard, whose histograms mean little until they are merged.
    pub(super) fn new(
        name: &Path,
        histograms: Option<&OutputFile>,
        setup: &mut Setup,
    ) -> Result<Option<Self>> {
        if setup.job().shard.is_some() {
            if !setup.label().contains('@') {
                tracing::info!("a shard writes no page; merge the parts, and use `beamfence plot`");
            }
            return Ok(None);
        }
        let source = setup.label().split_once('@').map_or("nominal", |it| it.1).to_owned();
        if let Some(shared) = setup.shared_by_nominal::<Shared>().filter(|it| it.name == name) {
            return Ok(Some(Self { source, shared }));
        }
        let target = setup.output_file(name)?;
        let file = histograms.map(OutputFile::path);
        if file == Some(target.path()) && target.path() != Path::new("/dev/null") {
            return Err(Error::parameter("page", "is the same as `file`; choose another name"));
        }
        let is_html = |end: &OsStr| ["html", "htm"].iter().any(|it| end.eq_ignore_ascii_case(it));
        if !name.extension().is_none_or(is_html) {
            return Err(Error::parameter("page", "is a page of HTML; end its name with .html"));
        }
        let title = file.unwrap_or(name).file_name().unwrap_or_default().to_string_lossy();
        let state = Mutex::new(State { page: Page::new(&title), file: None, running: 0 });
        let shared = setup.shared(|| Ok(Shared { name: name.to_owned(), target, state }))?;
        Ok(Some(Self { source, shared }))
    }

    pub(super) fn begin(&self) -> Result {
        let mut state = self.shared.state.lock();
        if state.running == 0 {
            state.file = Some(self.shared.target.create()?);
        }
        state.running += 1;
        Ok(())
    }

    pub(super) fn end<'h>(
        &self,
        histograms: impl IntoIterator<Item = (&'h String, &'h Stored)>,
        job: &Job,
        hook: &Hook,
    ) -> Result {
        let State { page, file, running } = &mut *self.shared.state.lock();
        for (name, stored) in histograms {
            add(page, &self.source, name, stored)?;
        }
        *running -= 1;
        let Some(mut file) = file.take_if(|_| *running == 0) else { return Ok(()) };
        if hook.cut_short() {
            page.warn("The job was stopped before its end, so these are only its first events.");
        }
        let stamp = serde_json::to_string(&(&job.fingerprint, &job.inputs, hook.interrupted()))?;
        let written =
            file.write_all([&page.html(), STAMP[0], &stamp, STAMP[1]].concat().as_bytes());
        written.context(|| format!("cannot write {}", self.shared.target.path().display()))
    }
}

/// So that `--resume` knows a page of its job from that of another.
impl PartFormat for JobPage {
    fn part(_: &Path) -> Result<Option<Part>> {
        Ok(None)
    }

    fn merge(_: &[PathBuf], _: File) -> Result {
        bail!("a page has no parts")
    }

    fn origin(path: &Path) -> Result<Option<Origin>> {
        let (mut file, mut end) = (File::open(path)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_STAMP_BYTES)))?;
        file.read_to_end(&mut end)?;
        let end = String::from_utf8_lossy(&end);
        let stamp = end.strip_suffix(STAMP[1]).and_then(|end| end.rsplit_once(STAMP[0]));
        let stamp = stamp.and_then(|(_, stamp)| serde_json::from_str(stamp).ok());
        Ok(stamp.map(|(fingerprint, inputs, interrupted)| {
            Origin::new(fingerprint, inputs, interrupted)
        }))
    }
}
