use crate::scratch::Scratch;
use crate::support;

/// trigger.toml, which also writes the selected events' jets and every cell as text.
fn trigger() -> Scratch {
    let job = Scratch::bundled("trigger.toml");
    let more = "
        [outputs.jets]\ntype = 'Csv'\nfile = 'jets.csv'\nproducts = ['jets']
        select = ['single_jet', 'multijet', 'egamma', 'unbiased']
        [outputs.cells]\ntype = 'Csv'\nfile = 'cells.csv'\nproducts = ['cells']\nselect = ['unbiased']";
    job.write("job.toml", job.text("job.toml") + more);
    job
}

/// Floats are written with all their digits, so equal texts mean equal bits.
fn result(job: &Scratch, options: &str) -> [String; 4] {
    job.succeeds(&format!("run job.toml --force --summary summary.json {options}"));
    let paths = job.json("summary.json")["paths"].to_string();
    [paths, job.text("jets.csv"), job.text("histograms.json"), job.text("cells.csv")]
}

fn assert_agree(job: &Scratch, common: &str, others: &[&str]) {
    let expected = result(job, &format!("--backend cpu -t 1 -s 1{common}"));
    for (name, path) in job.json("summary.json")["paths"].as_object().unwrap() {
        assert!(path["passed"] != 0 && path["failed"] != 0, "{name} decides nothing");
    }
    for options in others {
        let found = result(job, &format!("{options}{common}"));
        for (found, expected) in found.iter().zip(&expected) {
            assert_eq!(
                found.lines().zip(expected.lines()).find(|(a, b)| a != b),
                None,
                "{options}"
            );
            assert_eq!(found.len(), expected.len(), "{options}");
        }
    }
}

#[test]
fn cpu_and_sim_select_the_same_events_at_any_threads_and_streams() {
    let others = ["--backend cpu -t 8 -s 2", "--backend sim -t 1 -s 1", "--backend sim -t 2 -s 8"];
    assert_agree(&trigger(), "", &others);
}

#[test]
fn the_gpu_selects_the_same_events_at_any_threads_and_streams() {
    if !support::gpu() {
        return;
    }
    let job = trigger();
    let others = [
        "--backend cuda -t 1 -s 1 --set device.submit=eager",
        "--backend cuda -t 2 -s 8 --set device.submit=graph",
        "--backend cuda -t 8 -s 2",
        "--backend cuda -t 4 -s 32 --set device.batch=4",
    ];
    assert_agree(&job, "", &others[..1]);
    if let Some(shared) = support::shared() {
        std::os::unix::fs::symlink(shared.join("data/hepmc/ttbar.hepmc3.zst"), job.path("in"))
            .unwrap();
        assert_agree(&job, " --set source.files=['in']", &others);
    }
}

#[test]
fn the_seed_moves_the_noise_and_the_gains_move_the_jets() {
    let job = trigger();
    let [_, jets, _, cells] = result(&job, "-n 10");
    assert_ne!(result(&job, "-n 10 --set process.seed=2")[3], cells);
    job.write("gains.csv", "run,layer,gain\n1,0,1\n1,1,1\n");
    let [_, other_jets, _, same_cells] =
        result(&job, "-n 10 --set conditions.gains.file=gains.csv");
    assert!(other_jets != jets && same_cells == cells);
}

#[test]
fn a_particle_leaves_its_transverse_energy_where_it_points() {
    let job = Scratch::new(
        "source = { type = 'HepMC', files = ['in'] }
        modules.cells = { type = 'Calorimeter', src = 'source', max_eta = 2, eta_cells = 4, phi_cells = 4 }
        outputs.out = { type = 'Csv', file = 'out.csv', products = ['cells'] }",
    );
    // A photon at η 0.48 and φ 2.2, a pion beside φ = -π, a neutrino, and a proton along the beam.
    job.write(
        "in",
        "HepMC::Asciiv3-START_EVENT_LISTING\nE 1 0 4\nP 1 0 22 -3 4 2.5 5.6 0 1
P 2 0 -211 -64 -0.0000001 -1 64 0 1\nP 3 0 12 9 0 0 9 0 1\nP 4 0 2212 0 0 9 9 0 1
HepMC::Asciiv3-END_EVENT_LISTING\n",
    );
    job.succeeds("run job.toml");
    let cells = job.numbers("out.csv");
    let weight = |layer: usize, row: usize, column: usize| cells[16 * layer + 4 * row + column][5];
    assert_eq!(cells[11][3..5], [0.5, 0.75 * std::f64::consts::PI]);
    assert_eq!(weight(0, 2, 3), 5.0 * 36.0 / 64.0);
    assert_eq!([weight(1, 1, 0), weight(1, 1, 3), weight(1, 0, 1)], [36.0, 6.0, 1.0]);
    assert_eq!(cells.iter().map(|cell| cell[5]).sum::<f64>(), 69.0);
}
