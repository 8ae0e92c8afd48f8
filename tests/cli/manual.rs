//! The manual's examples, and its lists of keys and options.

use std::path::Path;

use crate::Folder;
use crate::support::{self, blocks};

fn page(name: &str) -> String {
    std::fs::read_to_string(support::root().join("docs").join(name)).unwrap()
}

#[test]
fn the_pipeline_of_the_page_on_configuration_runs() {
    let folder = Folder::with(blocks(&page("configuration.md"), "toml").next().unwrap());
    folder.run("job.toml");
    assert!(folder.read("rolls.csv").lines().count() > 10);
    folder.run("job.toml --unset outputs.rolls");
    folder.fails(2, "job.toml --unset outputs.roll", "there is no `roll`; did you mean `rolls`");
}

/// What GitHub makes of a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().chars();
    let kept = kept.filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere_and_the_readme_has_every_page() {
    let (root, read) = (support::root(), |path: &Path| std::fs::read_to_string(path).unwrap());
    let readme = read(&root.join("README.md"));
    let listed = ["docs", "docs/examples"].map(|folder| root.join(folder).read_dir().unwrap());
    let mut pages = Vec::from_iter(listed.into_iter().flatten().map(|entry| entry.unwrap().path()));
    pages.retain(|path| path.extension().is_some_and(|it| it == "md"));
    for name in pages.iter().map(|page| page.strip_prefix(&root).unwrap().display()) {
        assert!(readme.contains(&format!("({name})")), "the README lacks {name}");
    }
    for page in pages.into_iter().chain(["README.md", "CHANGELOG.md"].map(|it| root.join(it))) {
        let prose: String = read(&page).split('`').step_by(2).collect();
        for link in prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_it = |line: &str| line.starts_with('#') && anchor(line) == part;
            let leads = target.exists() && (part.is_empty() || read(&target).lines().any(is_it));
            assert!(leads || link.contains("://"), "{}: {link}", page.display());
        }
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
    let page = page("getting-started.md");
    let folder = Folder::with(blocks(&page, "toml").next().unwrap());
    let lines = blocks(&page, "console")
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("$ beamfence "));
    lines.for_each(|line| drop(folder.run(line)));
    assert!(folder.read("plan.svg").starts_with("<svg"));
    assert!(folder.read("plots.html").contains("Dimuon mass [GeV]"));
    let scan = blocks(&page, "sh\nbeamfence ").next().unwrap();
    folder.run(&format!("{scan} -t1 --repeat 1 --events 5000"));
    assert!(folder.path("scan/report.html").exists());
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
