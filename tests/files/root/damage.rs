//! Files that are cut short or damaged, on a machine with little memory.

use super::{data, script};
use crate::capped::capped;
use crate::scratch::{Scratch, failed};

fn job(files: &str, product: &str) -> String {
    format!(
        "source = {{ type = 'Root', files = [{files}] }}
        outputs.out = {{ type = 'Csv', file = 'out.csv', products = ['source:{product}'] }}"
    )
}

fn event_numbers(folder: &Scratch) -> Vec<u32> {
    let text = folder.text("out.csv");
    let column = text.split([',', '\n']).position(|name| name == "event").unwrap();
    folder.numbers("out.csv").iter().map(|row| row[column] as u32).collect()
}

#[test]
fn a_damaged_basket_matters_only_to_the_events_and_the_jobs_that_need_it() {
    // Spoils the compressed data of the second of three baskets.
    let write = "write('bad.root', 'ttree', 1000, Events=jobs.events(1, 3000))
start = jobs.uproot.open('bad.root:Events/MET_pt').member('fBasketSeek')[1]
with open('bad.root', 'r+b') as file: file.seek(start + 200); file.write(bytes(50))
jobs.write('good.root', 'rntuple', Events=jobs.events(3001, 10))";
    let Some(folder) = script("jobs", write) else { return };
    let files = "'bad.root', 'good.root'";
    folder.write("job.toml", job(files, "Jet"));
    folder.succeeds("run job.toml");
    folder.write("job.toml", job(files, "MET"));
    for threads in [1, 3] {
        let run = format!("run job.toml --force --threads {threads}");
        let words = ["bad.root: entry 1000", "`MET_pt`", "byte"];
        failed(&capped(&mut folder.command(&run)), 1, &words);
        folder.succeeds(&format!("{run} --set input.bad_files=skip --summary summary.json"));
        assert_eq!(event_numbers(&folder), Vec::from_iter((1..=1000).chain(2001..=3010)));
        assert!(folder.text("summary.json").contains("bad.root"));
    }
    // The other shards read only their own clusters.
    folder.succeeds("run job.toml --shard 0/3");
    folder.succeeds("run job.toml --shard 2/3");
    folder.fails("run job.toml --shard 1/3", 1, &["bad.root: entry 1000"]);
}

#[test]
fn a_truncated_file_is_refused_at_load_or_skipped() {
    let Some(data) = data() else { return };
    let folder = Scratch::new(&job("'cut.root', 'whole.root'", "MET"));
    for name in ["nano_dy.root", "nano_dy_rntuple.root"] {
        let whole = std::fs::read(data.join(name)).unwrap();
        folder.write("whole.root", &whole);
        for length in [50, whole.len() / 2, whole.len() - 1] {
            folder.write("cut.root", &whole[..length]);
            failed(&capped(&mut folder.command("check job.toml")), 2, &["cut.root", "byte"]);
        }
        folder.succeeds("run job.toml --force --set input.bad_files=skip");
        assert_eq!(event_numbers(&folder).len(), 40);
    }
}

#[test]
fn absurd_sizes_anywhere_give_an_error_with_the_files_name_or_the_right_number_of_events() {
    let Some(data) = data() else { return };
    let folder = Scratch::new(
        "source = { type = 'Root', files = ['in.root'] }
        modules.all = { type = 'Fetch', products = ['source:*'] }
        paths.all = ['all']",
    );
    let whole = std::fs::read(data.join("uproot-sample-6.20.04-uncompressed.root")).unwrap();
    let mut refused = 0;
    for at in (0..whole.len() - 4).step_by(1009).chain((4..100).step_by(4)) {
        let mut bytes = whole.clone();
        bytes[at..at + 4].copy_from_slice(&i32::MAX.to_be_bytes());
        folder.write("in.root", bytes);
        let ended =
            capped(&mut folder.command("run job.toml --force --threads 2 --summary s.json"));
        match ended.status.code() {
            Some(0) => assert_eq!(folder.json("s.json")["events"]["completed"], 30, "byte {at}"),
            status => {
                failed(&ended, status.filter(|it| *it == 2).unwrap_or(1), &["in.root"]);
                refused += 1;
            }
        }
    }
    assert!(refused > 20, "only {refused} were refused");
}
