use beamfence::prelude::*;

pub(super) struct Empty;

/// Events with no products, numbered from 1, without end.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {}

impl Module for Empty {
    type Params = Params;

    fn new(_: &Params, _: &mut Setup) -> Result<Self> {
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
