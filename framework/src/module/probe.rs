//! Makes an instance outside any job, to see what its type declares.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::tally::Book;
use super::{Catalog, Common, Declarations, Environment, JobInfo, ModuleType, OutputFile, Setup};
use crate::backend::{Backend, KernelCode};
use crate::error::{Error, Result};
use crate::id::Identity;
use crate::product::Tag;
use crate::product::table::Schema;

struct NoJob(JobInfo);

impl Catalog for NoJob {}

impl Environment for NoJob {
    fn job(&self) -> &JobInfo {
        &self.0
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        path.into()
    }

    fn output_file(&self, path: &Path) -> Result<OutputFile> {
        Ok(OutputFile::new(path.into(), true))
    }

    fn schema(&self, _: &Tag) -> Result<Schema> {
        Err(Error::new("it depends on the columns of its input"))
    }

    fn book(&self, _: &Tag) -> Result<Option<&Arc<Book>>> {
        Err(Error::new("it depends on the module that makes its input"))
    }
}

impl ModuleType {
    pub(crate) fn probe(
        &self,
        params: &toml::Table,
    ) -> Result<(Declarations, Common, Vec<Arc<KernelCode>>)> {
        let environment = NoJob(JobInfo {
            version: env!("CARGO_PKG_VERSION"),
            backend: Backend::Cuda,
            streams: 1,
            seed: 1,
            shard: None,
            configuration: "{}".into(),
            fingerprint: String::new(),
        });
        let (mut common, mut kernels) = (Common::default(), Vec::new());
        let mut setup = Setup {
            who: Arc::new(Identity::new(0, "LABEL")),
            environment: &environment,
            common: &mut common,
            kernels: &mut kernels,
            declared: Declarations::default(),
        };
        Error::catch(|| (self.build)(&*(self.parse)(params, &[])?, &mut setup))?;
        let declared = setup.declared;
        Ok((declared, common, kernels))
    }
}
