//! Finding plug-ins from every command, and refusing those that cannot be used.

use crate::support::folder::Folder;
use crate::support::plugin;
use crate::{library, source};

const JOB: &str = "source.type = 'Empty'\nprocess.events = 4\nprocess.plugins = ['libmine.so']\n";

fn build(folder: &Folder, name: &str, options: &[&str]) -> bool {
    plugin::build(&source("broken.cc"), &plugin::headers(), &folder.path(name), options)
}

#[track_caller]
fn is_refused(folder: &Folder, problem: &str) {
    let log = folder.fails(2, "job.toml", &format!("error: plug-in libmine.so: {problem}")).log;
    assert!(log.contains(" --> job.toml:3:20\n"), "{log}");
}

#[test]
fn a_file_that_is_no_library_is_named_with_its_place() {
    let folder = Folder::with(JOB);
    is_refused(&folder, "cannot read it: No such file or directory");
    folder.fails(2, "modules --plugin libmine.so", "plug-in libmine.so: cannot read it");
    folder.fails(
        2,
        "job.toml --set process.plugins=[1]",
        "must be a list of names of files, not 1",
    );
    std::fs::create_dir(folder.path("libmine.so")).unwrap();
    is_refused(&folder, "it is not a file");
    std::fs::remove_dir(folder.path("libmine.so")).unwrap();
    for text in ["", &"#include <beamfence.hpp>\n".repeat(9)] {
        folder.write("libmine.so", text);
        is_refused(&folder, "it is not a 64-bit shared library");
    }
    if build(&folder, "whole.so", &[]) {
        let whole = std::fs::read(folder.path("whole.so")).unwrap();
        std::fs::write(folder.path("libmine.so"), &whole[..5000]).unwrap();
        is_refused(&folder, "it is cut short, at 5000 of");
    }
}

#[test]
fn a_library_that_cannot_be_used_says_why() {
    let folder = Folder::with(JOB);
    if !build(&folder, "gone/libgone.so", &["-DENTRY=gone"]) {
        return;
    }
    let gone = format!("-L{}", folder.path("gone").display());
    for (options, problem) in [
        (&["-DENTRY=other"][..], "it is no plug-in"),
        (&["-DUNRESOLVED"], "it cannot be loaded: undefined symbol: _Z9calibratef; link it with"),
        (
            &[&gone, "-Wl,--no-as-needed", "-lgone"],
            "it cannot be loaded: libgone.so: cannot open shared object",
        ),
        (&["-DVERSION=2"], "it was built for version 2 of the plug-in interface, and beamfence"),
        (&["-DMORE_FUNCTIONS=1"], "it was built with the headers of a later release"),
        (&[r#"-DNAMES="A","A""#], "it has two types named `A`"),
        (
            &[r#"-DKEY="concurrency""#],
            "type `Mine`: its parameter `concurrency` has the name of one of the framework's keys",
        ),
    ] {
        assert!(build(&folder, "libmine.so", options));
        is_refused(&folder, problem);
    }
}

#[test]
fn a_name_belongs_to_one_plugin_and_wins_over_the_programs_own() {
    let folder = Folder::with(&format!("{JOB}modules.none.type = 'Prescale'\npaths.p = ['none']"));
    if !build(&folder, "libmine.so", &[r#"-DNAMES="Prescale""#]) {
        return;
    }
    let twice = "job.toml --summary out.json --set process.plugins=[libmine.so,./libmine.so]";
    folder.fails(
        0,
        twice,
        "warning: plug-in libmine.so: its type `Prescale` is used in place of the program's own",
    );
    assert_eq!(folder.json("out.json")["paths"]["p"]["failed"], 4);

    std::fs::copy(folder.path("libmine.so"), folder.path("copy.so")).unwrap();
    folder.write("job.toml", &JOB.replace("['libmine.so']", "['libmine.so', 'copy.so']"));
    folder.fails(
        2,
        "job.toml",
        "plug-in copy.so: libmine.so has a type named `Prescale` too\n --> job.toml:3:34",
    );
}

#[test]
fn a_path_is_relative_to_what_names_it_in_every_command() {
    let Some(library) = library("parameters") else { return };
    let folder = Folder::new();
    folder.write(
        "jobs/job.toml",
        "include = '../my parts/base.toml'\nprocess.events = 3\nprocess.trace = 'trace.json'",
    );
    let base = "process.plugins = ['lib dice.so']\nsource.type = 'Empty'\nmodules.dice.type = 'Dice'\npaths.p = ['dice']";
    folder.write("my parts/base.toml", base);
    std::fs::copy(library, folder.path("my parts/lib dice.so")).unwrap();
    assert!(folder.run("jobs/job.toml").out.contains("Processed 3 events"));
    folder.run("check jobs/job.toml");
    assert!(folder.run("graph jobs/job.toml").out.contains("Dice"));
    folder.run("scan jobs/job.toml -t 1 -s 1 -n 50 --repeat 1 --out scanned");
    assert!(folder.read("scanned/scan.csv").lines().count() > 1);

    folder.fails(2, "check jobs/job.toml --set process.plugins=[]", "unknown type `Dice`");
    std::fs::copy(library, folder.path("here.so")).unwrap();
    folder.run("check jobs/job.toml --set process.plugins=here.so");
    folder.fails(
        2,
        "jobs/job.toml --set process.plugins=here.so --force --summary here.so",
        "is a plug-in of the job",
    );
}

#[test]
fn another_library_of_the_plugin_can_use_the_interface() {
    let folder = Folder::with(JOB);
    let header =
        "#include <beamfence.hpp>\n__attribute__((visibility(\"default\"))) void greet();\n";
    folder.write(
        "helper.cc",
        &format!("{header}void greet() {{ beamfence::LogWarning() << \"hello\"; }}"),
    );
    folder
        .write("mine.cc", &format!("{header}BEAMFENCE_PLUGIN(registry) {{ greet(); throw 1.5; }}"));
    let build = |name: &str, options: &[&str]| {
        let (source, library) =
            (folder.path(&format!("{name}.cc")), folder.path(&format!("lib{name}.so")));
        plugin::build(
            &source,
            &plugin::headers(),
            &library,
            &[&["-fvisibility=hidden"], options].concat(),
        )
    };
    if build("helper", &[]) && build("mine", &[folder.path("libhelper.so").to_str().unwrap()]) {
        folder.fails(
            2,
            "job.toml",
            "warning: hello\nerror: plug-in libmine.so: it threw a `double`",
        );
    }
}
