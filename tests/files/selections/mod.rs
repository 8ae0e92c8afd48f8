//! Select, Define, Join, Concat, Combine, Match, Clean and Cut, and the pipeline of the ADL queries.

mod adl;
mod both_ways;
mod columns;
mod combinations;
mod fingerprints;
mod refusals;
mod rows;

use crate::scratch::Scratch;

/// Three events. `x` and `y` stand for η and φ, `weight` for pt, and `layer` for the kind of object.
const HITS: &str = "event,x,y,weight,layer
1,0,0,30,1
1,0.25,0,50,2
1,2,3,30,1
1,2,-3,10,2
2,1,1,5,1
3,0,0,20,2
3,0,0.5,40,2
";

/// A job on those hits, in which `ones` and `twos` are the objects of each kind.
fn job(modules: &str) -> Scratch {
    let job = Scratch::new(&format!(
        "source = {{ type = 'Csv', files = ['in.csv'] }}
outputs.out = {{ type = 'Csv', file = 'out.csv', products = ['it'] }}
[modules]
objects = {{ type = 'Define', src = 'source', columns = {{ pt = 'weight', eta = 'x', phi = 'y' }} }}
ones = {{ type = 'Select', src = 'objects', where = 'layer == 1' }}
twos = {{ type = 'Select', src = 'objects', where = 'layer == 2' }}
{modules}"
    ));
    job.write("in.csv", HITS);
    job
}

/// Runs a job, and gives these columns of out.csv, with a blank after each row.
#[track_caller]
fn written(job: &Scratch, columns: &str) -> String {
    job.succeeds("run job.toml --force");
    let text = job.text("out.csv");
    let mut lines = text.lines().map(|line| Vec::from_iter(line.split(',')));
    let header = lines.next().unwrap();
    let find = |name| header.iter().position(|it| *it == name).expect(name);
    let positions = Vec::from_iter(columns.split(',').map(find));
    let row = |line: Vec<&str>| {
        Vec::from_iter(positions.iter().map(|&it| line[it].trim_end_matches(".0"))).join(",")
    };
    Vec::from_iter(lines.map(row)).join(" ")
}

/// These columns of the module with these keys.
#[track_caller]
fn made(keys: &str, columns: &str) -> String {
    written(&job(&format!("it = {{ {keys} }}")), columns)
}

/// The manual's examples make one job.
#[test]
fn the_examples_run() {
    let page = include_str!("../../../docs/selections.md");
    let job = Scratch::bundled("adl.toml");
    let examples: String = crate::support::blocks(page, "toml").collect();
    let all = "[outputs.all]\ntype = 'Root'\nfile = 'all.root'\nproducts = ['*', '!source:*']\n";
    job.write("job.toml", examples + all);
    job.succeeds("run job.toml --summary summary.json");
    let modules = &job.json("summary.json")["modules"];
    assert_eq!((&modules["zz"]["runs"], &modules["both"]["runs"]), (&2000.into(), &2000.into()));

    job.write(
        "job.toml",
        "source = { type = 'Root', files = ['skim.root'] }
        modules.it = { type = 'Define', columns.gap = 'abs(z.mass[0] - mass(muons[z.a_index[0]], muons[z.b_index[0]]))' }
        outputs.out = { type = 'Csv', file = 'out.csv', products = ['it'] }",
    );
    let gaps = written(&job, "gap");
    assert!(gaps.len() > 200 && gaps.split(' ').all(|gap| gap == "0"));
}
