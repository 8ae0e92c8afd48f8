//! The page of plots, from a job and from `plot`.

use crate::scratch::{Scratch, failed};
use crate::support;

fn job(histograms: &str) -> Scratch {
    let job = Scratch::new(&format!(
        "source = {{ type = 'Csv', files = ['in.csv'] }}
        [outputs.h]\ntype = 'Histogram'\nfile = 'h.json'\npage = 'h.html'
        [outputs.h.histograms]\n{histograms}"
    ));
    job.write(
        "in.csv",
        "event,x,y,weight\n1,-3,0,1\n1,0,1,1\n2,1,0,1\n3,2,0,1\n3,7,1,1\n3,9,1,1\n",
    );
    job
}

const X: &str = "x = { src = 'source', axes = [{ column = 'x', edges = [0, 1, 5] }] }";

/// From the first card on.
fn cards(page: &str) -> &str {
    &page[page.find("<section>").unwrap()..page.find("</main>").unwrap()]
}

#[test]
fn areas_are_contents_and_totals_are_stated() {
    let job = job(X);
    job.succeeds("run job.toml");
    let page = job.text("h.html");
    assert!(page.contains("<tr><td>6</td><td>1</td><td>2</td></tr>"), "{page}");
    let outline = page.split("<g stroke=").nth(1).unwrap().split("d=\"M").nth(1).unwrap();
    let numbers = outline.split('"').next().unwrap().split([' ', 'V', 'H']);
    let numbers = Vec::from_iter(numbers.map(|it| it.parse::<f64>().unwrap()));
    let [x0, zero, y1, x1, y2, x2, _] = numbers[..] else { panic!("{numbers:?}") };
    let ratio = (x2 - x1) * (zero - y2) / ((x1 - x0) * (zero - y1));
    assert!((ratio - 2.0).abs() < 0.01, "the bins hold 1 and 2, and are drawn as 1 to {ratio}");
}

#[test]
fn plot_draws_merged_shards_as_the_single_job_does() {
    let job = job(X);
    (0..2).for_each(|shard| job.succeeds(&format!("run job.toml --shard {shard}/2")));
    assert!(job.names().iter().all(|name| !name.ends_with(".html")));
    job.succeeds("merge --out all.json h.0-of-2.json h.1-of-2.json");
    job.succeeds("plot all.json --out all.html");
    job.succeeds("run job.toml --summary s.json");
    assert_eq!(cards(&job.text("all.html")), cards(&job.text("h.html")));

    let both = job.command("plot all.json h.1-of-2.json --out both.html").output().unwrap();
    failed(&both, 0, &["holds only shard 1 of 2"]);
    let page = job.text("both.html");
    assert!(page.contains("<title>1 to 5: 2; 1</title>") && page.contains("only shard 1 of 2"));
    assert_eq!(page.matches("<section>").count(), 1);

    job.write("cut.json", &job.bytes("all.json")[..200]);
    for (line, status, cause) in [
        ("all.json --out all.html", 2, "--force"),
        ("all.json --out all.json --force", 2, "one of the files"),
        ("s.json --out new.html", 1, "hold no histograms"),
        ("job.toml --out new.html", 2, "not a file of histograms"),
        ("cut.json --out new.html", 1, "truncated or corrupt"),
        ("all.json --out new.html --histogram y*", 2, "no histogram matches `y*`"),
    ] {
        job.fails(&format!("plot {line}"), status, &[cause]);
    }
    job.fails("run job.toml --force --set outputs.h.page=h.json", 2, &["same as `file`"]);
    assert!(!job.path("new.html").exists());
}

fn two_shards() -> Scratch {
    let job = job(X);
    for shard in 0..2 {
        job.succeeds(&format!("run job.toml --shard {shard}/2 --summary s.json"));
    }
    job
}

/// What `merge` and `plot` make of those shards' files.
fn results(job: &Scratch) -> [String; 3] {
    job.succeeds("merge --force --out h.json h.0-of-2.json h.1-of-2.json");
    job.succeeds("merge --force --out s.json s.0-of-2.json s.1-of-2.json");
    job.succeeds("plot --force h.0-of-2.json --out h.html");
    ["h.json", "s.json", "h.html"].map(|name| job.text(name))
}

#[test]
fn histograms_and_summaries_that_an_editor_has_saved_give_the_same() {
    let job = two_shards();
    let expected = results(&job);
    let files = ["h.0-of-2.json", "s.0-of-2.json"];
    let marked = files.map(|name| format!("\u{feff}{}", job.text(name).replace('\n', "\r\n")));
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for encode in [|text: &str| Vec::from(text), utf16] {
        files.iter().zip(&marked).for_each(|(name, text)| job.write(name, encode(text)));
        assert_eq!(results(&job), expected);
    }
}

#[test]
fn compressed_histograms_give_the_same() {
    let job = two_shards();
    let expected = results(&job);
    let packed = zstd::encode_all(job.text("h.0-of-2.json").as_bytes(), 3).unwrap();
    job.write("h.0-of-2.json", &packed);
    assert_eq!(results(&job), expected);
    job.write("cut.json.zst", &packed[..packed.len() / 2]);
    job.fails("plot cut.json.zst --out cut.html", 1, &["cut.json.zst", "incomplete"]);
}

#[test]
fn a_page_is_not_passed_off_as_another_format() {
    let job = job(X);
    job.fails("run job.toml --set outputs.h.page=h.pdf", 2, &["`page`", "with .html"]);
    job.succeeds("run job.toml --set outputs.h.page=h.HTM");
    job.fails("plot h.json --out h.png", 0, &["writes HTML to h.png"]);
}

#[test]
fn a_scan_writes_no_page() {
    let job = job(X);
    job.succeeds("scan job.toml --backend cpu --out out -t 1 -s 1 --repeat 1 --events 3");
    assert_eq!(job.names(), ["in.csv", "job.toml", "out"]);
}

#[test]
fn resume_knows_the_page_of_a_finished_job() {
    let job = job(X);
    job.succeeds("run job.toml");
    let page = job.text("h.html");
    std::fs::remove_file(job.path("h.json")).unwrap();
    job.fails("run job.toml --resume -n 1", 2, &["h.html is from another configuration"]);
    job.succeeds("run job.toml --resume");
    assert!(job.path("h.json").exists() && job.text("h.html") == page);
}

#[test]
fn files_of_the_first_release_are_drawn() {
    let job = Scratch::new("");
    let old = support::root().join("tests/compatibility/v0_1/stored/histograms.0-of-2.json");
    std::fs::copy(old, job.path("old.json")).unwrap();
    job.succeeds("plot old.json --out old.html");
    let page = job.text("old.html");
    let stored = job.json("old.json");
    assert!(
        stored.as_object().unwrap().keys().all(|name| page.contains(&format!("<h2>{name}</h2>")))
    );
}

#[test]
fn any_histogram_gives_a_small_page_in_which_text_stays_text() {
    let job = job(
        r#"'<b>&' = { src = 'source', weight = '-x', axes = [{ value = 'x', edges = [0, 1, 3], label = "</svg><script>\u001b" }, { categories = { '<b>' = 'x < 2' } }] }
        bars = { src = 'source', axes = [{ categories = { '"><b>' = 'x < 2' } }] }
        empty = { where = 'run > 5', axes = [{ value = 'run', bins = 1, range = [0, 1] }] }
        long = { src = 'source', axes = [{ value = 'x', bins = 100003, range = [0, 8] }] }
        wide = { src = 'source', weight = '1e99', axes = [{ value = 'x', edges = [-1e308, 0, 5e-324, 1e308] }] }
        map = { src = 'source', weight = 'x', axes = [{ value = 'x', bins = 300, range = [-4, 8], label = '<b>' }, { value = 'y', edges = [0, 5e-324, 9], label = '<b>' }, { value = 'y > 0', label = '<b>' }] }"#,
    );
    job.succeeds("run job.toml");
    let page = job.text("h.html");
    assert_eq!((page.matches("<section>").count(), page.matches("<svg").count()), (6, 6));
    for text in [
        "&lt;/svg&gt;&lt;script&gt;",
        "The histogram is empty",
        "groups of 251",
        "Summed over all of &lt;b&gt;",
    ] {
        assert!(page.contains(text), "no {text}");
    }
    for forbidden in ["<b>", "<script", "\u{1b}", "NaN", "inf", " src=", "url(", "http:", "https:"]
    {
        assert!(!page.contains(forbidden), "it has {forbidden}");
    }
    assert!(page.len() < 60_000, "{} bytes", page.len());
}
