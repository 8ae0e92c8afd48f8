use crate::command::{Folder, rows};

fn job(rest: &str) -> Folder {
    let folder = Folder::new();
    folder.write("job.toml", format!("source.type = 'Empty'\ndevice.backend = 'sim'\n{rest}"));
    folder
}

#[test]
fn one_thread_keeps_64_sleeping_events_in_flight() {
    let summary = job("modules.nap = { type = 'Sleep', micros = 300_000 }")
        .run("job.toml", "-t 1 -s 64 -n 128");
    assert_eq!(summary["peak_events_in_flight"], 64);
    assert_eq!(summary["events"]["completed"], 128);
    assert!(summary["seconds"].as_f64().unwrap() >= 0.6);
}

#[test]
fn busy_spends_its_cpu_time_also_with_more_threads_than_cores() {
    let busy =
        "modules.work = { type = 'Busy', micros = 2000.5, slow_events = 2, slow_micros = 50_000 }";
    let summary = job(busy).run("job.toml", "-t 32 -n 52");
    assert!(summary["cpu_seconds"].as_f64().unwrap() >= 0.199, "{}", summary["cpu_seconds"]);
}

#[test]
fn prescaled_random_values_depend_on_the_seed_and_not_on_threads() {
    let folder = job("modules = { dice.type = 'Random', third = { type = 'Prescale', every = 3 } }
        paths.some = ['third']
        outputs.out = { type = 'Csv', file = 'out.csv', products = ['dice'], select = ['some'] }");
    let values = |options: &str| {
        folder.run("job.toml", &format!("-n 3000 {options}"));
        rows(&folder.read("out.csv"))
    };
    let rows = values("-t 1");
    assert!(rows.iter().map(|row| row[2]).eq((1..=1000).map(|n| f64::from(3 * n))));
    assert!((rows.iter().map(|row| row[3]).sum::<f64>() - 500.0).abs() < 40.0);
    assert_eq!(rows, values("-t 4 -s 7"));
    assert_ne!(rows, values("--set process.seed=2"));
}

#[test]
fn fail_fails_its_event_in_each_way() {
    for (how, cause) in
        [("error", "an error"), ("panic", "a panic"), ("hang", "timeout"), ("device", "faulted")]
    {
        let timeout = if how == "hang" { "1s" } else { "60s" };
        let folder = job(&format!(
            "process.timeout = '{timeout}'\nmodules.bad = {{ type = 'Fail', event = 3, how = '{how}' }}"
        ));
        assert_eq!(folder.run("job.toml", "-n 2")["events"]["completed"], 2);
        folder.logs(1, &["run", "job.toml", "-n", "5", "-s", "1"], &["bad", "event 3", cause]);
    }
}

#[test]
fn a_stopped_input_is_an_error_for_busy_and_sleep() {
    for kind in ["Busy", "Sleep"] {
        let folder = job(&format!(
            "process.on_error = 'skip'
            modules.even = {{ type = 'Prescale', every = 2 }}
            modules.first = {{ type = 'Busy', micros = 0 }}
            modules.second = {{ type = '{kind}', micros = 0, inputs = ['first'] }}
            paths = {{ a = ['even', 'first'], b = ['second'] }}"
        ));
        assert_eq!(folder.run("job.toml", "-n 10")["events"]["failed"], 5);
    }
}

#[test]
fn bad_parameters_are_refused_by_name() {
    for (module, part) in [
        ("type = 'Busy', micros = -1", "`micros` must"),
        ("type = 'Busy', micros = 1, slow_micros = inf", "`slow_micros` must"),
        ("type = 'Busy', micro = 1", "did you mean `micros`"),
        ("type = 'Sleep', micros = nan", "`micros` must"),
        ("type = 'Prescale', every = 0", "`every` must"),
        ("type = 'Fail', event = 1, how = 'crash'", "`how`"),
        ("type = 'Crunch', elements = 1, words = 0, rounds = 1", "`words` must"),
        ("type = 'Transfer', bytes = 0", "`bytes`"),
    ] {
        job(&format!("modules.m = {{ {module} }}")).logs(
            2,
            &["check", "job.toml"],
            &[part, "job.toml:3"],
        );
    }
}
