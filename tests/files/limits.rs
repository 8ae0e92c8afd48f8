use crate::scratch::Scratch;

#[test]
fn too_many_threads_streams_or_nested_includes_are_refused_before_any_work() {
    let job = Scratch::new("source.type = 'Empty'");
    job.fails("run job.toml -n 1 -t 1000000", 2, &["threads"]);
    job.fails("run job.toml -n 1 -s 1000000", 2, &["streams"]);
    job.write("0.toml", "include = ['job.toml']");
    for depth in 1..=40 {
        job.write(&format!("{depth}.toml"), format!("include = ['{}.toml']", depth - 1));
    }
    job.succeeds("run 20.toml -n 1 -t 64 -s 1024");
    job.fails("run 40.toml -n 1", 2, &["32"]);
}
