use beamfence::prelude::*;

pub(super) struct Empty;

/// Events with no products, numbered from 1, without end.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {}

impl Module for Empty {
    type Params = Params;

    fn new(_: &Params, setup: &mut Setup) -> Result<Self> {
        setup.reads_without_waiting();
        Ok(Self)
    }
}

impl Source for Empty {
    type Item = ();
    const ENDLESS: bool = true;

    fn read(&mut self) -> Result<Option<Record<()>>> {
        Ok(Some(Record::new(())))
    }

    fn produce(&mut self, (): &(), _: &mut Event) -> Result {
        Ok(())
    }
}
