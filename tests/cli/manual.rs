//! The manual's examples, and its lists of keys and options.

use crate::Folder;
use crate::support::{self, blocks};

fn page(name: &str) -> String {
    std::fs::read_to_string(support::root().join("docs").join(name)).unwrap()
}

#[test]
fn the_pipelines_in_the_manual_run() {
    for (name, file) in [("getting-started.md", "labels.csv"), ("configuration.md", "rolls.csv")] {
        let page = page(name);
        let [pipeline] = blocks(&page, "toml").collect::<Vec<_>>()[..] else {
            panic!("{name} has changed")
        };
        let folder = Folder::with(pipeline);
        folder.run("job.toml");
        assert!(folder.read(file).lines().count() > 10);
    }
}

#[test]
fn the_cut_flow_is_printed_as_the_manual_shows_it() {
    let page = page("paths.md");
    let folder = Folder::with(blocks(&page, "toml").next().unwrap());
    let session = blocks(&page, "console\n$ beamfence ").next().unwrap();
    let (line, table) = session.split_once('\n').unwrap();
    let printed = folder.run(line).out;
    assert!(printed.starts_with(&format!("{table}\nPath ")), "{printed}");
    let tables = |line: &str| folder.run(line).out.matches("(all events)").count();
    assert_eq!(
        ["job.toml", "job.toml --cut-flow=mu_*", "--cut-flow job.toml"].map(tables),
        [0, 2, 4]
    );
    folder.fails(2, "job.toml --cut-flow=physic", "did you mean `physics`");
    folder.fails(2, "job.toml --cut-flow=tau*", "no path matches `tau*`");

    let varied = "job.toml --set variations.rare.modules.fifth.every=50 --cut-flow";
    let printed = |pattern: &str| folder.run(&format!("{varied}={pattern}")).out;
    assert!(printed("noise@rare").starts_with("Path noise@rare"));
    assert!(printed("mu_one@rare").contains(&format!("with the nominal job\n\n{table}")));
    folder.fails(2, &format!("{varied}=noise@rear"), "there is no variation `rear`");
}

#[test]
fn the_first_steps_work_in_order() {
    let (folder, page) = (Folder::new(), page("getting-started.md"));
    let lines = blocks(&page, "console")
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("$ beamfence "));
    lines.for_each(|line| drop(folder.run(line)));
    assert!(folder.read("plan.svg").starts_with("<svg"));
}

#[test]
fn every_key_command_and_option_is_documented() {
    let (folder, keys, commands) = (Folder::new(), page("configuration.md"), page("commands.md"));
    let schema: serde_json::Value = serde_json::from_str(&folder.run("schema").out).unwrap();
    for table in [
        "process",
        "device",
        "device/properties/sim",
        "source",
        "input",
        "modules/additionalProperties",
    ] {
        let properties = schema.pointer(&format!("/properties/{table}/properties")).unwrap();
        for key in properties.as_object().unwrap().keys() {
            assert!(keys.contains(&format!("`{key}`")), "{key} is not in configuration.md");
        }
    }
    let help = folder.run("--help").out;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for command in
        listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help")
    {
        assert!(commands.contains(&format!("| `{command}")), "{command} is not in commands.md");
    }
    for command in ["run", "check", "graph", "inspect", "init", "new"] {
        let help = folder.run(&format!("{command} --help")).out;
        for option in help.split([' ', '\n', ';', ')', '[']).filter(|word| word.starts_with("--")) {
            assert!(commands.contains(option), "{command} {option} is not in commands.md");
        }
    }
}
