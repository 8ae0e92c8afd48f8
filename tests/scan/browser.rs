//! The pages and plots, as Chromium shows them.

use std::process::Command;

use crate::{Folder, MARKUP, Printed, assert_has, exits, support};

/// The document that the browser made of a file, and what it logged.
fn open(folder: &Folder, file: &str) -> Printed {
    let mut browser = Command::new("timeout");
    browser.args([
        "120",
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--no-first-run",
    ]);
    browser.args([
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--enable-logging=stderr",
        "--window-size=1100,800",
        "--dump-dom",
    ]);
    browser.arg(format!("--user-data-dir={}", folder.path("profile").display()));
    exits(0, browser.arg(format!("file://{}", folder.path(file).display())))
}

#[test]
fn pages_render_without_errors_and_labels_stay_text() {
    if Command::new("chromium").arg("--version").output().is_err() {
        return support::skip("chromium");
    }
    let folder = Folder::with(&format!(
        "source.type = 'Empty'\nmodules.'{MARKUP}' = {{ type = 'Busy', micros = 200, concurrency = 1 }}\n\
         modules.'{MARKUP}2' = {{ type = 'Fail', event = 3, how = 'error' }}"
    ));
    let vary = format!("-t 1,2 --repeat 2 --vary modules.'{MARKUP}2'.event=3,1000");
    exits(0, folder.scan(&vary));
    exits(0, folder.scan(&vary).args(["--out", MARKUP]));
    exits(0, folder.command("compare --out out out").arg(MARKUP));

    for file in ["report.html", "throughput.svg", "compare.html", "compare.svg"] {
        let Printed { out: document, err: log } = open(&folder, &format!("out/{file}"));
        assert!(!log.contains(":CONSOLE"), "{file}: {log}");
        assert_has(&document, "&lt;b&gt;&amp;\"");
        assert_has(&document, "<circle");
        for forbidden in ["<b>", "<parsererror", "<script", "NaN", " src=", "url("] {
            assert!(!document.contains(forbidden), "{file} has {forbidden}");
        }
    }
    // Even a point with many notes needs no scrollbar.
    let probe = "<script>const cell = document.querySelector('.scroll td.text:last-child');\
        cell.textContent = 'failed, skipped, noisy, short, rising, oversubscribed, staggered';\
        const box = cell.closest('.scroll');\
        document.title = `clipped by ${box.scrollWidth - box.clientWidth} px`;</script></main>";
    // The page's policy forbids scripts, so the copy with the probe goes without it.
    let page = folder.read("out/report.html").replace("Content-Security-Policy", "none");
    folder.write("notes.html", &page.replace("</main>", probe));
    assert_has(&open(&folder, "notes.html").out, "<title>clipped by 0 px");

    // The same check does hear a page that asks for another file.
    folder
        .write("bad.html", &folder.read("out/report.html").replace("<main>", "<img src='a.png'>"));
    assert_has(&open(&folder, "bad.html").err, ":CONSOLE");
}
