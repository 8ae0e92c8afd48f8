//! What a scan prints and draws.

use serde_json::json;

use crate::{DEVICE_WORK, Folder, WORK, assert_has, exits, list, number, support};

#[test]
fn the_recommendation_can_be_pasted_into_any_configuration() {
    let folder = Folder::with(DEVICE_WORK);
    let printed = exits(0, folder.scan("--backend sim -t 2 -s 12 --vary device.batch=3")).out;
    let table = &printed[printed.find("[override]").unwrap()..];
    let table = &table[..=table.find("\n\n").unwrap()];
    assert_has(&folder.read("out/report.html"), &format!("<pre>{table}</pre>"));

    folder.write("base.toml", &format!("process.threads = 1\n{DEVICE_WORK}"));
    let tables = "[process]\nthreads = 1\nseed = 7\n[device]\nbatch = 1\n";
    for text in [
        format!("{DEVICE_WORK}{table}"),
        format!("{DEVICE_WORK}{tables}{table}"),
        format!("process.streams = 1\ndevice = {{ batch = 1 }}\n{DEVICE_WORK}{table}"),
        format!("include = 'base.toml'\n{table}"),
        format!("{table}include = 'base.toml'\n{tables}"),
    ] {
        folder.write("pasted.toml", &text);
        exits(0, folder.command("pasted.toml --backend sim -n 96 --summary s.json --force"));
        let job = folder.json("s.json");
        assert_eq!([&job["threads"], &job["streams"], &job["batch"]], [2, 12, 3], "{text}");
    }
    exits(0, folder.command("pasted.toml --backend sim -n 1 -t 1 --summary s.json --force"));
    assert_eq!(folder.json("s.json")["threads"], 1);

    for (text, cause) in [
        ("override = 3\nsource.type = 'Empty'", "pasted.toml:1"),
        ("source.type = 'Empty'\n[override]\nprocess.thread = 2", "pasted.toml:3"),
    ] {
        folder.write("pasted.toml", text);
        assert_has(&exits(2, folder.command("check pasted.toml")).err, cause);
    }
}

#[test]
fn the_recommendation_keeps_the_bound_on_latency() {
    let folder = Folder::with(&format!("process.max_latency = '1000s'\n{WORK}"));
    exits(0, folder.scan("-s 1,2"));
    let mut record = folder.record();
    record["results"][1]["throughput"] = json!(1e9);
    record["results"][1]["summaries"][0]["latency_us"]["p99"] = json!(2e9);
    folder.write("out/scan.json", &record.to_string());
    assert_has(&exits(0, folder.scan("-s 1,2")).out, "Recommended: --threads 1 --streams 1");
    assert!(list(&folder.record()["points"][1]["notes"]).contains(&json!("late")));
}

#[test]
fn a_heat_map_is_drawn_only_of_points_that_cover_an_area() {
    let folder = Folder::with(WORK);
    for (options, columns) in [
        ("-t 1,2,3", None),
        ("-t 1 -s 1,2,3", None),
        ("-t 1,2 -s 1,3", Some("streams")),
        ("-t 1,2 -s 1x,4x", Some("streams per thread")),
    ] {
        exits(0, folder.scan(&format!("--force {options}")));
        let page = folder.read("out/report.html");
        assert_has(&page, "Throughput against latency");
        assert_eq!(page.contains("Heat map"), columns.is_some(), "{options}");
        columns.inspect(|title| assert_has(&page, &format!("colspan=\"2\">{title}</th>")));
        assert!(!page.contains("<td></td></tr>\n<tr><th>"), "{options}");
    }
}

#[test]
fn no_resource_is_more_than_fully_busy() {
    let folder = Folder::with(WORK);
    exits(0, folder.scan(""));
    // At this rate, each module's time and the GPU's would fill every second many times over.
    let mut record = folder.record();
    let stored = std::fs::read(support::root().join("tests/scan/limits/gpu.json")).unwrap();
    let stored: serde_json::Value = serde_json::from_slice(&stored).unwrap();
    record["device_timings"] = stored["device_timings"].clone();
    record["results"][0]["throughput"] = json!(1e6);
    folder.write("out/scan.json", &record.to_string());
    let printed = exits(0, folder.scan("")).out;

    let record = folder.record();
    let loads = list(&record["best"]["diagnosis"]["loads"]);
    assert!(loads.iter().all(|load| number(&load["busy"]) <= 1.0));
    assert_eq!(loads.iter().filter(|load| load["overlap"].is_number()).count(), 1);
    let page = folder.read("out/report.html");
    assert_has(&page, "events at once</span>");
    for text in [&printed, &page] {
        for before in text.split('%') {
            let digits = before.rsplit(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap();
            assert!(digits.parse().unwrap_or(0.0) <= 100.0, "{digits}%");
        }
    }
}
