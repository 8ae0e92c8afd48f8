//! Full buffers, dead modules and bad parameters.

use crate::job::{DEVICE, Job, SMALL_LISTS};

#[test]
fn a_full_buffer_keeps_the_first_rows_and_reports_the_rest() {
    let lists = ["doublets", "quadruplets", "tracks"];
    let whole = Job::new(DEVICE, "cpu", 2).write(&lists).run();
    assert!(!whole.log.contains("dropped "), "{}", whole.log);
    for (list, module, capacity) in SMALL_LISTS {
        let counter = format!("dropped_{list}");
        assert_eq!(whole.counter(module, &counter), 0);
        let small = [format!("modules.{module}.max_{list}={capacity}")];
        let cut = Job::new(DEVICE, "sim", 2).set(&small).write(&lists).run();
        let dropped = cut.counter(module, &counter);
        assert!(
            dropped > 0 && cut.log.contains(&format!("dropped {dropped} {list} in 2 events")),
            "{}",
            cut.log
        );
        assert!(cut.log.contains(&format!("max_{list}")), "{}", cut.log);
        assert!(cut.text("tracks").lines().count() > 20, "too few tracks outlive full {list}");
        if list == "links" {
            assert!(cut.text("quadruplets").len() < whole.text("quadruplets").len());
            continue;
        }
        let (all, kept) = (whole.text(list), cut.text(list));
        let first =
            |prefix| all.lines().filter(move |line| line.starts_with(prefix)).take(capacity);
        assert!(kept.lines().skip(1).eq(first("1,1,1,").chain(first("1,1,2,"))), "{list}");
        assert_eq!(dropped as usize, all.lines().count() - kept.lines().count(), "{list}");
    }
}

#[test]
fn overflow_is_reported_when_results_stay_on_the_device() {
    let outcome = Job::new(DEVICE, "sim", 3).set(["modules.tracks.max_tracks=30"]).run();
    assert!(outcome.counter("tracks", "dropped_tracks") > 0);
    assert!(outcome.log.contains("tracks in 3 events"), "{}", outcome.log);
}

#[test]
fn a_dead_module_loses_its_own_pixels_and_no_others() {
    let job = || Job::new(DEVICE, "cpu", 1).write(&["clusters"]);
    let (alive, dead) = (job().run(), job().set(["conditions.calibration.dead_modules=[3]"]).run());
    let (all, kept) = (alive.text("clusters"), dead.text("clusters"));
    assert!(kept.lines().eq(all.lines().filter(|line| !line.starts_with("1,1,1,3,"))));
    assert!(kept.len() < all.len());
    assert_eq!(alive.counter("clusters", "ignored_words"), 0);
    assert!(dead.counter("clusters", "ignored_words") > 0);
}

#[test]
fn bad_parameters_are_refused_by_name() {
    for (table, key, value) in [
        ("source", "pileup", "1001"),
        ("conditions.calibration", "dead_modules", "[1184]"),
        ("modules.doublets", "min_pt", "0.0"),
        ("modules.doublets", "max_z0", "-1.0"),
        ("modules.doublets", "max_doublets", "0"),
        ("modules.quadruplets", "max_links", "4000000000"),
        ("modules.tracks", "max_chi2", "nan"),
        ("modules.vertices", "min_tracks", "0"),
    ] {
        let message = Job::new(DEVICE, "cpu", 1).set([format!("{table}.{key}={value}")]).refusal();
        assert!(message.contains(key), "{key}: {message}");
    }
}
