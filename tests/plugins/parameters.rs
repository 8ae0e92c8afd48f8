//! Parameters, their help, and the seed.

use beamfence::embed::Pipeline;
use beamfence::prelude::*;

use crate::{bundled, config, folder_with, library};

const JOB: &str = "source.type = 'Empty'\n[modules.echo]\ntype = 'Echo'\nlayers = 4\n";

#[test]
fn every_kind_arrives_or_keeps_its_default() {
    let Some(folder) = folder_with("parameters", JOB) else { return };
    let defaults = r#"echo sim 1 | 4 0 -3 10 0.1 2.5 a "b" gains.txt -1 | one two ."#;
    folder.fails(0, "check job.toml --backend sim", defaults);

    let given = "include = '../job.toml'\nprocess.seed = 9\n[modules.echo]\nlayers = 255\nloud = true\n\
        shift = 5\nmost = 9223372036854775807\ngain = 0.1\nwidth = 3\nname = 'é \\ %s'\nfile = 'my gains.txt'\n\
        words = 'only'\ngrid = [[1], [2, 9]]\nmask = [true, false]\nlimit = 0\n\
        cuts = [{ column = 'pt', above = 1.5 }, { column = 'eta' }]\nveto.column = 'fake'";
    folder.write("more/job.toml", given);
    let all = r"echo cpu 9 | 255 1 5 9223372036854775807 0.1 3 é \ %s more/my gains.txt 0 | only 1:1 2:9 1 0 pt>1.5 eta>0 !fake .";
    folder.fails(0, "check more/job.toml --backend cpu", all);
}

#[test]
fn a_bad_value_is_refused_at_its_key() {
    let Some(folder) = folder_with("parameters", "") else { return };
    for (line, message, column) in [
        ("lowd = true", "unknown parameter `lowd`; did you mean `loud`?", 1),
        ("concurency = 1", "did you mean `concurrency`?", 1),
        ("loud = 1", "`loud` must be true or false, not 1", 1),
        ("shift = 6", "`shift` must be a whole number from -5 to 5, not 6", 1),
        ("shift = 1.0", "`shift` must be a whole number from -5 to 5, not 1.0", 1),
        ("most = -1", "`most` must be a whole number, 0 or more, not -1", 1),
        ("limit = 2147483648", "from -2147483648 to 2147483647, not 2147483648", 1),
        ("gain = 0.09", "`gain` must be a number from 0.1 to 10.0, not 0.09", 1),
        ("gain = nan", "`gain` must be a number from 0.1 to 10.0, not NaN", 1),
        ("width = '3'", "`width` must be a number, not \"3\"", 1),
        ("width = 0", "`width` must not be zero", 1),
        ("name = ['a']", "`name` must be a string, not a list", 1),
        ("grid = [[1], [2, 10]]", "`grid.1.1` must be a whole number from 0 to 9, not 10", 18),
        ("cuts = [{ colunm = 'pt' }]", "`cuts.0.colunm`; did you mean `column`?", 11),
        ("veto = { above = 1 }", "missing parameter `veto.column`", 1),
        ("veto = 1", "`veto` must be a table, not 1", 1),
    ] {
        folder.write("job.toml", &format!("process.plugins = 'libmine.so'\n{JOB}{line}"));
        let log = folder.fails(2, "check job.toml", message).log;
        assert!(
            log.contains("module `echo` (Echo): ")
                && log.contains(&format!("job.toml:6:{column}\n")),
            "{log}"
        );
    }
    folder.write(
        "job.toml",
        "process.plugins = 'libmine.so'\nsource.type = 'Empty'\nmodules.echo.type = 'Echo'",
    );
    folder.fails(2, "job.toml", "missing parameter `layers`\n --> job.toml:3:9");
    folder.fails(2, "job.toml --set modules.echo.layers=256", "from 0 to 255, not 256\n --> --set");
}

#[test]
fn the_help_and_the_schema_show_them() {
    let Some(folder) = folder_with("parameters", "") else { return };
    let list = folder.run("modules --plugin libmine.so").out;
    let line = list.lines().find(|line| line.starts_with("Echo ")).unwrap();
    assert!(line.contains(" analyzer ") && line.ends_with(" Logs its parameters"), "{line}");
    let page = folder.run("modules Echo --plugin libmine.so").out;
    for text in [
        "  layers: integer, required\n      How many layers.\n",
        "  gain: number, default 0.1\n      The factor.\n",
        "  words: list of string, default [\"one\",\"two\"]\n",
        "  limit: integer, optional\n",
        "  cuts[].column: string, required\n      What to cut on.\n",
        "  veto.above: number, default 0.0\n",
    ] {
        assert!(page.contains(text), "no {text} in {page}");
    }
    assert!(
        folder
            .run("modules Dice --plugin libmine.so")
            .out
            .contains("(bits: u64, uniform: f64, split: u64)")
    );

    let schema: serde_json::Value =
        serde_json::from_str(&folder.run("schema --plugin libmine.so").out).unwrap();
    let mut types = schema["$defs"].as_object().unwrap().values();
    let echo = types.find(|kind| kind["properties"]["layers"]["maximum"] == 255).unwrap();
    assert_eq!(
        echo["properties"]["gain"].to_string(),
        r#"{"type":"number","minimum":0.1,"maximum":10.0,"description":"The factor.","default":0.1}"#
    );
}

beamfence::table! { struct Draws / DeviceDraws { bits: u64, uniform: f64, split: u64 } }

struct Dice(PutToken<Draws>);

impl Module for Dice {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.produces()))
    }
}

impl Producer for Dice {
    fn produce(&mut self, event: &mut Event) -> Result {
        let mut rng = event.rng();
        let (bits, uniform, split) =
            (vec![rng.next_u64()], vec![rng.uniform()], vec![rng.split(5).next_u64()]);
        event.put(&self.0, Draws { bits, uniform, split })
    }
}

#[test]
fn random_numbers_are_those_of_a_rust_module() {
    let Some(library) = library("parameters") else { return };
    let draw = |kind: &str| {
        let job = format!(
            "process = {{ events = 20, seed = 5 }}\nsource.type = 'Empty'\nmodules.dice.type = '{kind}'"
        );
        let mut pipeline =
            Pipeline::new(bundled().producer::<Dice>("RustDice"), config(library, &job));
        let results = pipeline.collect::<Draws>("dice").unwrap();
        pipeline.start().unwrap().finish().unwrap();
        results.collect::<Vec<_>>()
    };
    let draws = draw("Dice");
    assert_eq!((draws.len(), &draws), (20, &draw("RustDice")));
}
